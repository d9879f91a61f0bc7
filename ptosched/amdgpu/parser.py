"""From assembly text to statements, by grammar/amdgpu.lark."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput

from ptosched.ir import grammar
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Location, Source, Span

MAX_WORDS = 600_000
MAX_LINE_LENGTH = 2**20
# A comment or a directive counts as one word, and so does a line end.
_WORD = re.compile(r";.*|//.*|^[ \t]*+\.\w++[ \t].*|[^\s,:;]++|\n", re.MULTILINE)
_LONG_LINE = re.compile(rf"^.{{{MAX_LINE_LENGTH + 1}}}", re.MULTILINE)

Kind = Literal["label", "directive", "assignment", "marker", "instruction"]
_KINDS: dict[str, Kind] = {
    "LABEL": "label",
    "DIRECTIVE": "directive",
    "FOREIGN": "directive",
    "ASSIGNMENT": "assignment",
    "MARKER": "marker",
}


class Word(NamedTuple):
    """An operand, or the `::` and second mnemonic of a dual instruction."""

    text: str
    start: int
    comma: bool


class Statement(NamedTuple):
    """`head` is an instruction's mnemonic, or the whole of any other statement.

    `line` reaches from the end of the line before, or of a label, up to the line's break.
    """

    kind: Kind
    head: str
    start: int
    line: Span
    words: tuple[Word, ...] = ()


class _Statements(Transformer[Token, list[Statement]]):
    def instruction(self, tokens: list[Token]) -> Statement:
        head, *rest = tokens
        words = (Word(t.rstrip(", \t"), t.start_pos or 0, t.rstrip().endswith(",")) for t in rest)
        return Statement("instruction", str(head), head.start_pos or 0, Span(0, 0), tuple(words))

    def start(self, items: list[Token | Statement]) -> list[Statement]:
        return list(_placed(items))


def _placed(items: list[Token | Statement]) -> Iterator[Statement]:
    start, waiting = 0, None
    for item in items:
        if isinstance(item, Statement):
            waiting = item
        elif item.type == "END_OF_LINE":
            if waiting:
                yield waiting._replace(line=Span(start, item.start_pos or 0))
            start, waiting = item.end_pos or 0, None
        else:
            end = item.end_pos or 0
            waiting = Statement(_KINDS[item.type], str(item), item.start_pos or 0, Span(start, end))
            if waiting.kind == "label":
                yield waiting._replace(head=item[:-1].rstrip())
                start, waiting = end, None


@cache
def _lark() -> Lark:
    return grammar.load("amdgpu.lark", transformer=_Statements())


def _refuse_if_too_large(source: Source) -> None:
    if len(source.text) <= MAX_WORDS:
        return
    if _LONG_LINE.search(source.text):
        problem = f"a line is longer than the limit of {MAX_LINE_LENGTH:,} characters"
        raise InputError(Location(source.name), problem)
    if next(islice(_WORD.finditer(source.text), MAX_WORDS, None), None):
        problem = f"more than the limit of {MAX_WORDS:,} words of assembly; split the file"
        raise InputError(Location(source.name), problem)


def parse(source: Source) -> list[Statement]:
    _refuse_if_too_large(source)
    try:
        statements: list[Statement] = _lark().parse(source.text + "\n")  # type: ignore[assignment]
    except UnexpectedInput as error:
        offset = min(error.pos_in_stream or 0, len(source.text))
        raise InputError(source.locate(offset), _complaint(source, offset, error)) from None
    return statements


def _complaint(source: Source, offset: int, error: UnexpectedInput) -> str:
    rest = source.text[offset : offset + 2]
    if rest == "/*":
        return "this comment is never closed"
    if rest[:1] in ("(", "[", '"'):
        return f"this '{rest[0]}' is not closed on its line"
    if rest[:1] == "\r":
        return "a line ends with a lone carriage return; save the file with LF or CRLF line ends"
    if rest[:1] == "\0":
        return "a NUL character; save the file as UTF-8"
    if not rest.strip() and not isinstance(error, UnexpectedCharacters):
        return "the line ends too early"
    return f"unexpected '{rest[:1]}'; this does not read as AMDGPU assembly"
