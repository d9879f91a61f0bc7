"""Telling which language an input is in, and reading it."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, Protocol

from ptosched.driver.options import Format, Options
from ptosched.ir.diagnostics import InputError, Log
from ptosched.ir.source import BYTE_ORDER_MARK, Location, Source

NAMES: dict[Format, str] = {"pto": "PTO", "amdgpu": "AMDGPU assembly", "mir": "LLVM MIR"}
FORMAT_BY_ENDING: dict[str, Format] = {
    ".pto": "pto",
    ".mlir": "pto",
    ".s": "amdgpu",
    ".asm": "amdgpu",
    ".mir": "mir",
}
# How lines start in each language. The first line that any of them explains decides.
_LINE_STARTS = {
    "mir": r"---(?: \||\s*$)|name:\s|body:\s",
    "pto": r'"?(?:builtin\.)?module\b|"?(?:func|pto|arith|scf)\.\w|[#!][a-z_][\w.]* =',
    "amdgpu": r"(?i:\.amd(?:gcn|hsa)_|(?:[sv]|ds|global|flat|buffer|scratch)_[a-z]\w*(?:\s|$))",
    "LLVM IR; llc -stop-before=machine-scheduler makes MIR of it": (
        r"(?:define|declare) .*@|target triple|source_filename"
    ),
    "C, C++ or OpenCL source; compile it first": r"#include\b|(?:__)?kernel void|__global__",
    "Python source": r"import \w|from [\w.]+ import |def \w+\(",
    "JSON; ptosched-dispatch reads dispatch graphs and recordings": r'[{\[]*\s*"[^"\n]+"\s*:',
    "PTX": r"\.version \d|\.target sm_",
    "assembly for another processor": r"(?:movq|pushq|retq|stp|ldp)\b",
}
_LONE_CARRIAGE_RETURN = re.compile(r"\r[^\r\n]")
_SNIFFED_CHARACTERS = 1 << 16


class Program(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def function_names(self) -> Sequence[str]: ...


def format_of(source: Source) -> Format:
    """By the file's ending, and else by its content."""
    if known := FORMAT_BY_ENDING.get(PurePath(source.name).suffix.lower()):
        return known
    language = _language(source) or "pto"
    for known in NAMES:
        if language == known:
            return known
    raise _foreign(source, language)


def read(source: Source, input_format: Format, options: Options, log: Log) -> Program:
    if lone := _LONE_CARRIAGE_RETURN.search(source.text):
        problem = "a line ends with CR alone; save the file with LF or CRLF line ends"
        raise InputError(source.locate(lone.start()), problem)
    try:
        return _read(source, input_format, options, log)
    except InputError as error:
        language = _language(source)
        if language in (None, input_format):
            raise _with_unseen_cause(error) from None
        for known, name in NAMES.items():
            if language == known:
                language = f"{name}, not {NAMES[input_format]}; pass --input-format={known}"
        raise _foreign(source, language) from None


def function_starts(program: Any, input_format: Format) -> list[tuple[int, str]]:
    """The first line and the name of each function."""
    if input_format == "pto":
        return [(program.line(op), program.symbol(op)) for op in program.all_functions]
    return [(program.source.line(function.start), function.name) for function in program.functions]


def _read(source: Source, input_format: Format, options: Options, log: Log) -> Program:
    if input_format == "amdgpu":
        from ptosched.amdgpu.asm import reader as assembly

        return assembly.read(source, options.mcpu, options.function)
    if input_format == "mir":
        from ptosched.amdgpu.mir import reader

        return reader.read(source, options.mcpu, options.function)
    from ptosched.pto.semantics.verifier import verify
    from ptosched.pto.syntax.module import read_module

    module = read_module(source, options.pto_arch, options.function)
    verify(module, log)
    return module


def _with_unseen_cause(error: InputError) -> InputError:
    """Text copied from a terminal or a web page can fail at a character that does not show."""
    place = error.diagnostic.location
    if "\x1b[" in place.line_text:
        return InputError(place, "this line has a terminal's colour codes; save it without them")
    for character in place.line_text[max(place.column - 1, 0) :][:1]:
        if not character.isascii() and unicodedata.category(character) in ("Zs", "Cf"):
            name = unicodedata.name(character).lower()
            return InputError(place, f"a {name} (U+{ord(character):04X}); retype the line")
    return error


def _language(source: Source) -> str | None:
    starts = "|".join(f"({pattern})" for pattern in _LINE_STARTS.values())
    text = source.text[:_SNIFFED_CHARACTERS].removeprefix(BYTE_ORDER_MARK)
    found = re.search(rf"^[ \t]*+(?:{starts})", text, re.MULTILINE)
    return list(_LINE_STARTS)[found.lastindex - 1] if found and found.lastindex else None


def _foreign(source: Source, language: str | None) -> InputError:
    return InputError(Location(source.name), f"this looks like {language}")
