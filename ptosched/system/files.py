"""Reading inputs within the size limit, and writing outputs whole or not at all."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ptosched.ir.diagnostics import InputError
from ptosched.ir.limits import MAX_FILE_BYTES
from ptosched.ir.source import Location, Source
from ptosched.system import streams

STANDARD_STREAM = "-"
_OPEN_STREAM = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")
_MOST_LINKS = 40
_MLIR_BYTECODE = b"ML\xefR"


def read_source(path: str | Path, limit: int = MAX_FILE_BYTES) -> Source:
    """Read a file, or standard input for `-`. Line ends and a byte-order mark stay in the text."""
    name = "<stdin>" if path == STANDARD_STREAM else str(path)
    try:
        if path == STANDARD_STREAM:
            data = streams.read_stream(streams.INPUT, limit + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise InputError(Location(name), f"cannot read it: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(Location(name), f"larger than the limit of {limit >> 20} MiB")
    if data.startswith(_MLIR_BYTECODE):
        raise InputError(Location(name), "this is MLIR bytecode; ptosched reads the text form")
    if b"\0" in data[:4096]:
        raise InputError(Location(name), "this is binary or UTF-16, not UTF-8 text")
    try:
        return Source(name, data.decode())
    except UnicodeDecodeError as error:
        before = data[: error.start]
        place = Location(name, before.count(b"\n") + 1, len(before) - before.rfind(b"\n"))
        message = f"not UTF-8 text (byte 0x{data[error.start]:02x}); save the file as UTF-8"
        raise InputError(place, message) from None


def write_standard_output(text: str) -> None:
    with _writing("<stdout>"):
        streams.write_stream(streams.OUTPUT, text.encode(errors="surrogateescape"))


def write_output(path: str, text: str) -> None:
    """To a file, or to standard output for `-`."""
    if path == STANDARD_STREAM:
        write_standard_output(text)
    else:
        write_whole(path, text)


def write_report(text: str) -> None:
    """To standard error. Unlike a message, it was asked for, so a full disk is an error."""
    with _writing("<stderr>"):
        streams.write_standard_error(text)


def write_whole(path: str | Path, text: str) -> None:
    """Replace a file in one step, so that an interrupt or a full disk leaves the old one.

    What is not a regular file, or names an open stream, is written to and never replaced.
    """
    data = text.encode(errors="surrogateescape")
    with _writing(str(path)):
        stream = _stream_named(path)
        if stream and stream["process"] in (None, _own_process()):
            streams.write_stream(int(stream["number"]), data)
        elif replaced := file_replaced_by(path):
            _replace(replaced, data)
        else:
            number = os.open(path, os.O_WRONLY | os.O_APPEND)
            try:
                streams.write_stream(number, data)
            finally:
                os.close(number)


def file_replaced_by(output: str | Path) -> Path | None:
    """The regular file, perhaps a new one, that `write_whole` would put in place."""
    if _stream_named(output):
        return None
    try:
        is_regular = stat.S_ISREG(Path(output).stat().st_mode)
    except FileNotFoundError:
        is_regular = True
    except OSError:  # such as a loop of links, which opening it will report
        is_regular = False
    return real_path(output) if is_regular else None


def real_path(path: str | Path) -> Path:
    """Unlike `Path.resolve`, this takes a loop of links."""
    return Path(os.path.realpath(path))


def _stream_named(path: str | Path) -> re.Match[str] | None:
    """/dev/stdout leads through /proc/self/fd/1, and from there to whatever file is open."""
    step = Path(path)
    for _ in range(_MOST_LINKS):
        step = real_path(step.parent) / step.name
        if found := _OPEN_STREAM.fullmatch(str(step)):
            return found
        try:
            step = step.parent / step.readlink()
        except OSError:
            break
    return None


def _own_process() -> str:
    """As /proc numbers it, which in a container may differ from `os.getpid`."""
    return real_path("/proc/self").name


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(Location(name), f"cannot write it: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".ptosched-{os.urandom(8).hex()}.tmp")
    try:
        is_new = not target.exists()
        draft.touch(0o666 if is_new else 0o600, exist_ok=False)
        draft.write_bytes(data)
        if not is_new:
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
