"""From PTO text to a tree of tokens, by grammar/pto.lark."""

from functools import cache
from typing import NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from ptosched.ir import grammar
from ptosched.ir.diagnostics import InputError, note
from ptosched.ir.limits import MAX_NESTING
from ptosched.ir.source import Location, Source

_CLOSER_OF = {"(": ")", "[": "]", "<": ">", "{": "}"}
_OPENERS = {"LPAR", "LSQB", "LESSTHAN", "DICTIONARY_OPEN", "REGION_OPEN"}
_CLOSERS = {"RPAR", "RSQB", "MORETHAN", "BRACE_CLOSE"}


class Tree(NamedTuple):
    """An op, alias, group or region. The first item is its head or its opening bracket."""

    rule: str
    items: list["Token | Tree"]


class _Trees(Transformer[Token, list[Tree]]):
    def start(self, items: list[Tree]) -> list[Tree]:
        return items

    def op(self, items: list[Token | Tree]) -> Tree:
        return Tree("op", items)

    def alias(self, items: list[Token | Tree]) -> Tree:
        return Tree("alias", items)

    def group(self, items: list[Token | Tree]) -> Tree:
        return Tree("group", items)

    def region(self, items: list[Token | Tree]) -> Tree:
        return Tree("region", items)


def start_of(item: Token | Tree) -> int:
    while isinstance(item, Tree):
        item = item.items[0]
    return item.start_pos or 0


def end_of(item: Token | Tree) -> int:
    while isinstance(item, Tree):
        item = item.items[-1]
    return item.end_pos or 0


@cache
def _lark() -> Lark:
    return grammar.load("pto.lark", lexer="basic", transformer=_Trees(), keep_all_tokens=True)


def parse(source: Source) -> list[Tree]:
    """The ops and alias definitions at the top level."""
    parser = _lark().parse_interactive(source.text)
    brackets = _Brackets(source)
    feed = parser.parser_state.feed_token
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):  # type: ignore[no-untyped-call]
            if token.type in _OPENERS:
                brackets.open(token)
            elif token.type in _CLOSERS:
                brackets.close(token)
            feed(token)
        brackets.finish()
        trees: list[Tree] = parser.feed_eof()  # type: ignore[no-untyped-call]
    except UnexpectedCharacters as error:
        problem = "this string is never closed"
        if error.char != '"':
            problem = f"unexpected character {error.char!r}"
        raise InputError(source.locate(error.pos_in_stream or 0), problem) from None
    except UnexpectedToken as error:
        problem = f"expected an op such as 'func.func', found '{error.token.split()[0][:40]}'"
        raise InputError(source.locate(start_of(error.token)), problem) from None
    return trees


class _Brackets:
    """Follows the nesting, so that an error can point at the opener and not at the file's end."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._open: list[int] = []
        self._regions: list[tuple[int, int]] = []

    def open(self, token: Token) -> None:
        self._open.append(end_of(token) - 1)
        if len(self._open) > MAX_NESTING:
            place = self._source.locate(self._open[-1])
            raise InputError(place, f"nested deeper than the limit of {MAX_NESTING} levels")

    def close(self, token: Token) -> None:
        at = start_of(token)
        awaited = [_CLOSER_OF[self._source.text[opener]] for opener in self._open[-1:]]
        if awaited == [token]:
            opener = self._open.pop()
            if token == "}":
                self._regions.append((opener, at))
        elif awaited and (awaited != ["}"] or self._is_open(token)):
            instead = note(self._source.locate(at), f"found '{token}' instead")
            raise InputError(*self._unclosed(self._open[-1]), instead)
        else:
            raise InputError(self._source.locate(at), f"'{token}' closes nothing")

    def finish(self) -> None:
        if not self._open:
            return
        culprit = self._open[-1]
        if self._source.text[culprit] == "{":
            # A later `}` took the place of the missing one; its indentation gives it away.
            out_of_line = (
                opener
                for opener, closer in self._regions
                if opener > culprit and self._outdented(opener, closer)
            )
            culprit = next(out_of_line, culprit)
        raise InputError(*self._unclosed(culprit))

    def _is_open(self, closer: str) -> bool:
        return any(_CLOSER_OF[self._source.text[opener]] == closer for opener in self._open)

    def _outdented(self, opener: int, closer: int) -> bool:
        line = self._source.text[self._source.line_start(opener) : opener].lstrip()
        starts_op = line.startswith(("%", "}")) or "." in line.partition(" ")[0]
        is_left = len(self._source.indent(closer)) < len(self._source.indent(opener))
        return starts_op and is_left

    def _unclosed(self, opener: int) -> tuple[Location, str]:
        return self._source.locate(opener), f"this '{self._source.text[opener]}' is never closed"
