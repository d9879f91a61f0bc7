"""From assembly text to statements, by grammar/amdgpu.lark."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput

from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source, Span

MAX_LINES = 250_000
MAX_OPERANDS = 4096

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
        words = (Word(t.rstrip(", \t"), t.start_pos or 0, t.endswith(",")) for t in rest)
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
    grammar = files("ptosched.grammar").joinpath("amdgpu.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_Statements())


def parse(source: Source) -> list[Statement]:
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
