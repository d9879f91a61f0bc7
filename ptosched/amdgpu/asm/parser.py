"""From assembly text to statements, by grammar/amdgpu.lark."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput

from ptosched.amdgpu.asm import preprocessor
from ptosched.amdgpu.isa.operands import Word, continues, symbols_in
from ptosched.ir import grammar
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Location, Source, Span

MAX_WORDS = 600_000
MAX_LINE_LENGTH = 2**20
# A comment or a directive counts as one word, and so does a line end.
_WORD = re.compile(r";.*|//.*|^[ \t]*+\.\w++[ \t].*|[^\s,:;]++|\n", re.MULTILINE)
_LONG_LINE = re.compile(rf"^.{{{MAX_LINE_LENGTH + 1}}}", re.MULTILINE)
_C_NAME = re.compile(r"\b[^\W\d]\w*")
_TAKES_LABELS = re.compile(r"(?i)branch|call|swappc|^pseudo_")

Kind = Literal["label", "directive", "assignment", "marker", "instruction"]
_KINDS: dict[str, Kind] = {
    "LABEL": "label",
    "DIRECTIVE": "directive",
    "FOREIGN": "directive",
    "ASSIGNMENT": "assignment",
    "MARKER": "marker",
}


class Statement(NamedTuple):
    """`head` is an instruction's mnemonic, or the whole of any other statement.

    `line` reaches from the end of the line before, or of a label, up to the line's break.
    `hidden` says why the assembler may get other code than is written here.
    """

    kind: Kind
    head: str
    start: int
    line: Span
    words: tuple[Word, ...] = ()
    hidden: str = ""


def directive(statement: Statement) -> tuple[str, str]:
    """A directive's name and arguments; `x = 1` reads as `.set x, 1`."""
    if statement.kind == "assignment":
        return ".set", statement.head.replace("=", ",", 1)
    if statement.kind != "directive":
        return "", ""
    name, *rest = statement.head.split(maxsplit=1)
    return name.lower(), "".join(rest).strip()


def assigned(statement: Statement) -> str:
    """The symbol that the statement gives a value, if any."""
    name, arguments = directive(statement)
    return arguments.partition(",")[0].strip(' \t"') if name in (".set", ".equ", ".equiv") else ""


class _Statements(Transformer[Token, list[Statement]]):
    def instruction(self, tokens: list[Token]) -> Statement:
        head, *rest = tokens
        words = (Word(t.rstrip(", \t"), t.start_pos or 0, t.rstrip().endswith(",")) for t in rest)
        return Statement("instruction", str(head), head.start_pos or 0, Span(0, 0), _joined(words))

    def start(self, items: list[Token | Statement]) -> list[Statement]:
        return list(_placed(items))


def _joined(words: Iterable[Word]) -> tuple[Word, ...]:
    """An expression goes on over a space, so `offset:8 -4` is one operand."""
    joined: list[Word] = []
    for word in words:
        if joined and not joined[-1].comma and continues(joined[-1].text, word.text):
            first = joined.pop()
            joined.append(Word(f"{first.text} {word.text}", first.start, word.comma))
        else:
            joined.append(word)
    return tuple(joined)


def _placed(items: list[Token | Statement]) -> Iterator[Statement]:
    start, waiting = 0, None
    for item in items:
        if isinstance(item, Statement):
            waiting = item
        elif item.type == "END_OF_LINE":
            if waiting:
                yield waiting._replace(line=Span(start, item.start_pos or 0))
            start, waiting = item.end_pos or 0, None
        elif item.type == "NOTE":
            head, *counts = re.findall(r"\w+", item)
            place = item.start_pos or 0
            words = tuple(Word(count, place, comma=False) for count in counts)
            waiting = Statement("instruction", head, place, Span(0, 0), words)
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
    """A line that belongs to the C preprocessor comes as a directive."""
    _refuse_if_too_large(source)
    preprocessing = preprocessor.scan(source)
    text = preprocessing.blanked(source.text) + "\n"
    try:
        statements: list[Statement] = _lark().parse(text)  # type: ignore[assignment]
    except UnexpectedInput as error:
        offset = min(error.pos_in_stream or 0, len(source.text))
        raise InputError(source.locate(offset), _complaint(source, offset, error)) from None
    if preprocessing.may_run:
        statements = list(_with_macros_marked(statements, preprocessing.macros))
        statements += map(_preprocessor_statement, preprocessing.lines)
        statements.sort(key=lambda statement: statement.start)
    return statements


def _preprocessor_statement(line: preprocessor.Line) -> Statement:
    if line.kind == "directive":
        return Statement("directive", line.text, line.span.start, line.span)
    if line.kind == "macro":
        hidden = f"it uses the macro '{_C_NAME.findall(line.text)[0]}'"
    else:
        hidden = "the C preprocessor would join this line with the next"
    return Statement("directive", f"#line {line.text}", line.span.start, line.span, hidden=hidden)


def _with_macros_marked(statements: list[Statement], macros: frozenset[str]) -> Iterator[Statement]:
    """A name that the file does not define may come from -D or a header, and be a register."""
    defined = {s.head for s in statements if s.kind == "label"}
    defined.update(map(assigned, statements))
    for statement in statements:
        hidden = ""
        if statement.kind == "instruction":
            operands = [word.text for word in statement.words]
            names = _C_NAME.findall(" ".join([statement.head, *operands])) if macros else ()
            if used := [name for name in names if name in macros]:
                hidden = f"it uses the macro '{used[0]}'"
            elif not _TAKES_LABELS.search(statement.head):
                symbols = (name for text in operands for name in symbols_in(text))
                if unknown := [name for name in symbols if name not in defined]:
                    hidden = f"'{unknown[0]}' is not defined here, and may be a macro"
        yield statement._replace(hidden=hidden) if hidden else statement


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
