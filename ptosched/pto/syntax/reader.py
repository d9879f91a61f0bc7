"""From a tree of tokens to ops, with every use resolved to its definition."""

import re
from typing import NamedTuple

from lark import Token

from ptosched.ir.diagnostics import InputError, note
from ptosched.ir.ops import Block, Op, Region, Value
from ptosched.ir.source import Source
from ptosched.pto.dialect.optable import op_table
from ptosched.pto.syntax.parser import Tree, end_of, parse, start_of
from ptosched.pto.syntax.spelling import without_comments

_USE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_DEFINITION = re.compile(r"(%[\w$.-]+)(?:\s*:\s*(\d+))?")
_OP_NAME = re.compile(r'"[^"]*"$|[\w$.]+$')
_LONE_WORD = re.compile(r"\{[ \t]*([\w$.]+)[ \t]*\}|\{\s*\}")
_DIALECT_OF_BARE = {
    "module": "builtin",
    "unrealized_conversion_cast": "builtin",
    "return": "func",
    "call": "func",
    "call_indirect": "func",
}
# A word that starts a line, and is not shaped like a clause of the op before it.
_STRAY_WORD = re.compile(
    r"(?!(?:to|step|else|do|ins|outs|iter_args|attributes|loc|in|into|private|case|default)\b)"
    r"[^\W\d]\w*+(?![ \t]*[(\[<=,:])"
)
_MAX_RESULTS = 4096


class File(NamedTuple):
    top: Block
    aliases: dict[str, str]


class _Name(NamedTuple):
    text: str
    start: int


class _Use(NamedTuple):
    """A use that no earlier definition explains. A later block may still define it."""

    name: _Name
    op: Op
    position: int


def read_file(source: Source) -> File:
    reader, file = _Reader(source), File(Block(None), {})
    for tree in parse(source):
        if tree.rule == "op":
            reader.add_op(tree, file.top)
        else:
            head = tree.items[0]
            meaning = without_comments(source.text[end_of(head) : end_of(tree)]).strip()
            file.aliases[str(head).rstrip("= \t")] = meaning
    reader.reject_undefined()
    return file


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._table = op_table()
        self._visible: dict[str, list[Value]] = {}
        self._defined_here: list[str] = []
        self._unresolved: list[_Use] = []

    def add_op(self, tree: Tree, block: Block) -> None:
        head, start = str(tree.items[0]), start_of(tree)
        results, name_offset = "", 0
        if head[0] == "%" and (found := _OP_NAME.search(head, head.index("="))):
            results, name_offset = head.partition("=")[0], found.start()
        name = head[name_offset:].strip('"')
        if name in _DIALECT_OF_BARE:
            name = f"{_DIALECT_OF_BARE[name]}.{name}"
        op = Op(name, start, start + name_offset, start + len(head), end_of(tree), block)
        op.generic = head[-1] == '"'
        block.ops.append(op)

        mentions: list[_Name] = []
        binders: list[_Name] = []
        regions: list[Tree] = []
        self._gather(op, tree.items[1:], mentions, binders, regions)
        if self._source.text.find("\n", op.name_end, op.end) >= 0:
            self._reject_stray_words(op, tree)
        if regions or binders or name.endswith(".func"):
            mentions = self._split_off_arguments(op, mentions, binders, bool(regions))
        for mention in mentions:
            self._use(op, mention)
        for region in regions:
            self._add_region(op, region, binders if region is regions[0] else [])
        for result in _DEFINITION.finditer(results):
            count = self._result_count(result[2], start) if result[2] else 1
            op.results += self._define(_Name(result[1], start + result.start()), count, block, op)

    def reject_undefined(self) -> None:
        if self._unresolved:
            name = self._unresolved[0].name
            raise InputError(self._source.locate(name.start), f"use of undefined value {name.text}")

    def _result_count(self, digits: str, at: int) -> int:
        if len(digits) > 4 or not 0 < int(digits) <= _MAX_RESULTS:
            raise InputError(self._source.locate(at), f"an op has 1 to {_MAX_RESULTS} results")
        return int(digits)

    def _gather(
        self,
        op: Op,
        items: list[Token | Tree],
        mentions: list[_Name],
        binders: list[_Name],
        regions: list[Tree],
    ) -> None:
        for item in items:
            if isinstance(item, Tree):
                if item.rule == "group":
                    self._gather(op, item.items, mentions, binders, regions)
                elif not self._is_dictionary(op, item):
                    regions.append(item)
            elif item.type == "VALUES":
                mentions += _names_in(item)
            elif item.type == "BINDER":
                binders += _names_in(item)
            elif item.type in ("HEAD", "LABEL") and "%" in item and item[0] != '"':
                place = self._source.locate(start_of(item))
                raise InputError(place, f"a value is defined inside the brackets of '{op.name}'")

    def _is_dictionary(self, op: Op, region: Tree) -> bool:
        lone = _LONE_WORD.fullmatch(self._source.text, start_of(region), end_of(region))
        if not lone:
            return False
        if lone[1]:
            return lone[1] not in self._table and lone[1] not in _DIALECT_OF_BARE
        return not (op.name in self._table and self._table[op.name].regions)

    def _reject_stray_words(self, op: Op, tree: Tree) -> None:
        """An op with no dialect in its name would otherwise merge into the op before it."""
        text, indent = self._source.text, len(self._source.indent(op.start))
        for before, item in zip(tree.items, tree.items[1:], strict=False):
            at = start_of(item)
            gap = text[end_of(before) : at]
            word = _STRAY_WORD.match(text, at) if "\n" in gap else None
            continues = "," in without_comments(gap) or str(before).endswith((",", ":", "=", "->"))
            if word and not continues and len(self._source.indent(at)) <= indent:
                problem = f"'{word[0]}' is not an op; op names have a dialect, as in 'scf.yield'"
                raise InputError(self._source.locate(at), problem)

    def _split_off_arguments(
        self, op: Op, mentions: list[_Name], binders: list[_Name], has_region: bool
    ) -> list[_Name]:
        """Move the names that the op's header defines into `binders`; the rest are uses."""
        if op.name.endswith(".func"):
            binders += mentions
            return []
        if not has_region:
            problem = f"expected an op name with a dialect after '{binders[0].text} ='"
            raise InputError(self._source.locate(binders[0].start), problem)
        if op.generic or op.name in self._table:
            return mentions
        # As in `scf.forall (%i, %j) in`: a name that is new here can only be an argument.
        known = [name for name in mentions if name.text.partition("#")[0] in self._visible]
        binders[:] = sorted({*binders, *mentions} - {*known}, key=lambda name: name.start)
        return known

    def _use(self, op: Op, name: _Name) -> None:
        value = self._look_up(name)
        if value is None:
            self._unresolved.append(_Use(name, op, len(op.operands)))
            value = Value(name.text, name.start, 0, op.block, None)
        value.users.append(op)
        op.operands.append(value)
        op.operand_starts.append(name.start)

    def _look_up(self, name: _Name) -> Value | None:
        if values := self._visible.get(name.text):
            return values[0]
        stem, _, number = name.text.partition("#")
        if not (values := self._visible.get(stem)):
            return None
        if len(number) > 4 or int(number) >= len(values):
            problem = f"{stem} has {len(values)} result(s), so there is no {name.text}"
            raise InputError(self._source.locate(name.start), problem)
        return values[int(number)]

    def _define(self, name: _Name, count: int, block: Block, op: Op | None) -> list[Value]:
        if earlier := self._visible.get(name.text):
            first = note(self._source.locate(earlier[0].start), "first defined here")
            raise InputError(self._source.locate(name.start), f"redefinition of {name.text}", first)
        index = len(op.results if op else block.arguments)
        spellings = [name.text] if count == 1 else [f"{name.text}#{n}" for n in range(count)]
        values = [Value(text, name.start, index + n, block, op) for n, text in enumerate(spellings)]
        self._visible[name.text] = values
        self._defined_here.append(name.text)
        return values

    def _add_region(self, op: Op, tree: Tree, arguments: list[_Name]) -> None:
        region = Region(start_of(tree), end_of(tree))
        op.regions.append(region)
        outer = self._visible, self._defined_here, self._unresolved
        isolated = op.name in self._table and self._table[op.name].isolated
        self._visible = {} if isolated else self._visible
        self._defined_here, self._unresolved = [], []

        items = tree.items[1:-1]
        if arguments or not items or isinstance(items[0], Tree):
            self._add_block(op, region, "", arguments)
        for item in items:
            if isinstance(item, Tree):
                self.add_op(item, region.blocks[-1])
            else:
                label = re.split(r"[\s(:]", item, maxsplit=1)[0]
                self._add_block(op, region, label, _names_in(item))

        still_unresolved = [use for use in self._unresolved if not self._resolve_late(use)]
        if isolated and still_unresolved:
            self._unresolved = still_unresolved
            self.reject_undefined()
        for name in self._defined_here:
            del self._visible[name]
        self._visible, self._defined_here, self._unresolved = outer
        self._unresolved += still_unresolved

    def _add_block(self, op: Op, region: Region, label: str, arguments: list[_Name]) -> None:
        block = Block(op, label)
        region.blocks.append(block)
        for name in arguments:
            block.arguments += self._define(name, 1, block, None)

    def _resolve_late(self, use: _Use) -> bool:
        value = self._look_up(use.name)
        if value is None:
            return False
        if any(op.block is value.block for op in (use.op, *use.op.ancestors())):
            place = self._source.locate(use.name.start)
            definition = note(self._source.locate(value.start), "defined here")
            raise InputError(place, f"{use.name.text} is used before it is defined", definition)
        use.op.operands[use.position] = value
        value.users.append(use.op)
        return True


def _names_in(token: Token) -> list[_Name]:
    start = token.start_pos or 0
    return [_Name(found[0], start + found.start()) for found in _USE.finditer(token)]
