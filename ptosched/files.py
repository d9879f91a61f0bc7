"""Reading inputs within the size limit, and writing outputs whole or not at all."""

import os
import shutil
import sys
from pathlib import Path

from ptosched.ir.diagnostics import InputError
from ptosched.ir.limits import MAX_FILE_BYTES
from ptosched.ir.source import Location, Source

STANDARD_STREAM = "-"
_STANDARD_OUTPUT = 1
_MLIR_BYTECODE = b"ML\xefR"


def read_source(path: str | Path) -> Source:
    """Read a file, or standard input for `-`. Line ends and a byte-order mark stay in the text."""
    name = "<stdin>" if path == STANDARD_STREAM else str(path)
    try:
        if path == STANDARD_STREAM:
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(Location(name), f"cannot read it: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(Location(name), f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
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
    """When the reader has gone, as `head` does, the run ends quietly."""
    data = memoryview(text.encode(errors="surrogateescape"))
    try:
        while data:  # unbuffered, so that nothing is left to fail again at exit
            data = data[os.write(_STANDARD_OUTPUT, data) :]
    except BrokenPipeError:
        return
    except OSError as error:
        raise InputError(Location("<stdout>"), f"cannot write it: {error.strerror}") from None


def write_whole(path: str | Path, text: str) -> None:
    """Replace a file in one step, so that an interrupt or a full disk leaves the old one."""
    given, data = Path(path), text.encode(errors="surrogateescape")
    try:
        if given.exists() and not given.is_file():  # /dev/null or a pipe: nothing to replace
            given.write_bytes(data)
        else:
            _replace(given.resolve(), data)
    except OSError as error:
        raise InputError(Location(str(path)), f"cannot write it: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".ptosched-{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
