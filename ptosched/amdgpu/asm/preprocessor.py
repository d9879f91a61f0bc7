"""The lines of an assembly file that the C preprocessor acts on, as clang runs it over a .S file.

Nothing is expanded, since -D and the included files are not in sight. The lines are only found, so
that the grammar need not read them and the functions that depend on them can be left alone.
"""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Literal, NamedTuple

from ptosched.ir.source import Source, Span

_NEVER_PREPROCESSED = (".s", ".asm")
_ALWAYS_PREPROCESSED = (".S", ".sx")
_SPLICE = r"\\[ \t]*+\r?\n"
_BLOCK_COMMENT = r"/\*(?s:.*?)(?:\*/|\Z)"
_STRING = rf'"(?:[^"\\\n]|{_SPLICE}|\\.)*+"?'
# C's comments count here, and the assembler's `;` does not.
_LOGICAL_LINE = re.compile(
    rf'(?:[^\n\\/"]++|{_SPLICE}|{_STRING}|//(?:{_SPLICE}|.)*+|{_BLOCK_COMMENT}|.)++'
)
_SPLICE_OR_COMMENT = re.compile(rf"({_SPLICE})|{_BLOCK_COMMENT}|//(?:{_SPLICE}|.)*+")
_CHANGES_LINES = re.compile(rf"{_SPLICE}|^[^;\n]*+;.*/\*", re.MULTILINE)
_DIRECTIVE = re.compile(
    r"[\s\ufeff]*+(?:#|%:)\s*+((?:if(?:n?def)?|elif(?:n?def)?|else|endif|define|undef|pragma"
    r'|error|warning)\b|(?:include(?:_next)?|import)\b(?=\s*(?:["<]|\w+\s*(?:\(|$))))(.*)',
    re.DOTALL,
)
_MAY_BE_DIRECTIVE = re.compile(r"#|%:")
_FIRST_WORD = re.compile(r"\s*(\w*)")


class Line(NamedTuple):
    """`text` has its pieces joined, and no C comment. A directive's starts as `#name `.

    A `joined` line is one line to the preprocessor and several to the assembler alone.
    """

    kind: Literal["directive", "macro", "joined"]
    span: Span
    text: str


class Preprocessing(NamedTuple):
    """`may_run` is false only where the file's name and text both speak against it."""

    may_run: bool
    lines: list[Line]
    macros: frozenset[str]

    def blanked(self, text: str) -> str:
        """The text with spaces in place of those lines, so that offsets stay."""
        pieces, cursor = list[str](), 0
        for _, (start, end), _ in self.lines:
            pieces += text[cursor:start], re.sub(r"[^\n]", " ", text[start:end])
            cursor = end
        return "".join([*pieces, text[cursor:]])


def scan(source: Source) -> Preprocessing:
    ending, text = PurePath(source.name).suffix, _without_open_comments(source.text)
    directives = list(_directives(text)) if _MAY_BE_DIRECTIVE.search(text) else []
    if ending not in _ALWAYS_PREPROCESSED and not _has_endif(directives):
        # Comments such as `# if the count is 0`.
        directives = [line for line in directives if not line.text.startswith(("#if", "#el"))]
    if ending in _NEVER_PREPROCESSED and not directives:
        return Preprocessing(False, [], frozenset())
    defines = (line.text for line in directives if line.text.startswith("#define "))
    macros = frozenset(_first_word(text.removeprefix("#define ")) for text in defines) - {""}
    taken = {line.span for line in directives}
    others = _other_lines(text, macros) if macros or _CHANGES_LINES.search(text) else ()
    lines = [*directives, *(line for line in others if line.span not in taken)]
    return Preprocessing(True, sorted(lines, key=lambda line: line.span), macros)


def _without_open_comments(text: str) -> str:
    """The preprocessor rejects a `/*` that never ends, so that is mere text, as in `; a/*.h`."""
    closed, end, rest = text.rpartition("*/")
    return closed + end + rest.replace("/*", "  ")


def _logical_lines(text: str) -> Iterator[tuple[Span, str]]:
    for found in _LOGICAL_LINE.finditer(text):
        joined = _SPLICE_OR_COMMENT.sub(lambda piece: "" if piece[1] else " ", found[0])
        yield Span(*found.span()), joined


def _directives(text: str) -> Iterator[Line]:
    for span, joined in _logical_lines(text):
        if found := _DIRECTIVE.match(joined):
            yield Line("directive", span, f"#{found[1]} {found[2].strip()}")


def _other_lines(text: str, macros: frozenset[str]) -> Iterator[Line]:
    for span, joined in _logical_lines(text):
        if _first_word(joined) in macros and not re.match(r"\s*\w+:", joined):
            yield Line("macro", span, joined.strip())
        elif _is_joined(text[span.start : span.end]):
            yield Line("joined", span, joined.strip())


def _is_joined(line: str) -> bool:
    """Whether it has a continuation, or a C comment that opens within a `;` comment."""
    for piece in _SPLICE_OR_COMMENT.finditer(line):
        if "\n" in piece[0]:
            before = line[line.rfind("\n", 0, piece.start()) + 1 : piece.start()]
            if not piece[0].startswith("/*") or ";" in before:
                return True
    return False


def _first_word(text: str) -> str:
    found = _FIRST_WORD.match(text)
    return found[1] if found else ""


def _has_endif(directives: list[Line]) -> bool:
    return any(line.text.startswith("#endif") for line in directives)
