"""Open streams, which may be closed, full, not blocking, or have lost their reader."""

import os
import select
import sys
from contextlib import suppress

INPUT, OUTPUT, ERROR = 0, 1, 2


def hold_closed_streams() -> None:
    """A file that is opened later must not take the number of a closed standard stream.

    Input and output are held the wrong way round, so that their use still fails.
    """
    for number, mode in ((INPUT, os.O_WRONLY), (OUTPUT, os.O_RDONLY), (ERROR, os.O_WRONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.open(os.devnull, mode)  # It gets the lowest free number.
    if sys.stderr is None:
        sys.stderr = os.fdopen(ERROR, "w", errors="backslashreplace", closefd=False)


def read_stream(number: int, limit: int) -> bytes:
    """Up to the end, or to `limit` bytes."""
    data = bytearray()
    while len(data) < limit:
        try:
            piece = os.read(number, min(limit - len(data), 1 << 20))
        except BlockingIOError:
            select.select([number], [], [])
            continue
        if not piece:
            break
        data += piece
    return bytes(data)


def write_stream(number: int, data: bytes) -> None:
    """Unbuffered, so that nothing is left to fail at exit. The reader may leave, as `head` does."""
    rest = memoryview(data)
    with suppress(BrokenPipeError):
        while rest:
            try:
                rest = rest[os.write(number, rest) :]
            except BlockingIOError:
                select.select([], [number], [])


def write_standard_error(text: str) -> None:
    if os.isatty(ERROR):  # A progress bar may have taken it over.
        sys.stderr.write(text)
    else:
        write_stream(ERROR, text.encode(sys.stderr.encoding, "backslashreplace"))


def say(text: str) -> None:
    """Write messages. If they cannot be written there is nowhere to say so, and the run goes on."""
    with suppress(OSError):
        write_standard_error(text)
