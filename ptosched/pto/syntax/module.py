"""A PTO file that has been read: its ops, and the questions that passes ask of their text."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

from ptosched.ir.diagnostics import InputError
from ptosched.ir.ops import Block, Op, Value, walk
from ptosched.ir.source import Location, Source
from ptosched.pto.dialect.optable import UNKNOWN_OP, OpFacts, op_table
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.reader import read_file

_ALIAS_USE = re.compile(r'"(?:[^"\\\n]|\\.)*"|[#!][\w$.-]+')
_VALUE_NAME = re.compile(r'("(?:[^"\\\n]|\\.)*")|%[\w$.-]+(?:#\d+)?')
_SYMBOL = re.compile(r'@("[^"]*"|[\w$.-]+)')
_DECLARED_TYPE = re.compile(r"%[\w$.-]+\s*:")
_MAX_ALIAS_LENGTH = 4096
_MAX_TYPE_LENGTH = 1024


class OpId(NamedTuple):
    """Where an op was first written."""

    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.line(self.offset)


class Module:
    """`arch` and `only_function` are the user's --pto-arch and --function."""

    def __init__(
        self, source: Source, arch: str | None = None, only_function: str | None = None
    ) -> None:
        self.source = source
        self.arch = arch
        self.only_function = only_function
        self.top, aliases = read_file(source)
        self._table = op_table()
        self._types: dict[Value, str] = {}
        self._headers: dict[Op, str] = {}
        self._aliases: dict[str, str] = {}
        for name, meaning in aliases.items():
            # The cap keeps aliases of aliases from growing exponentially.
            if len(expanded := self._expand(meaning)) <= _MAX_ALIAS_LENGTH:
                self._aliases[name] = expanded

    def reread(self, source: Source) -> "Module":
        """What a pass has made of this module, read with the same options."""
        return read_module(source, self.arch, self.only_function)

    @cached_property
    def all_functions(self) -> list[Op]:
        """Every function that has a body."""
        found: list[Op] = []
        pending = self.top.ops[::-1]
        while pending:
            op = pending.pop()
            if op.name != "func.func":
                pending += [inner for block in op.blocks() for inner in block.ops][::-1]
            elif any(block.ops for block in op.blocks()):
                found.append(op)
        return found

    @property
    def function_names(self) -> list[str]:
        return [self.symbol(function) for function in self.all_functions]

    @property
    def functions(self) -> list[Op]:
        """The functions that passes work on."""
        wanted = self.only_function
        return [op for op in self.all_functions if wanted is None or self.symbol(op) == wanted]

    def ops(self) -> list[Op]:
        return list(walk(self.top.ops))

    def facts(self, op: Op) -> OpFacts:
        return self._table.get(op.name, UNKNOWN_OP)

    def locate(self, op: Op) -> Location:
        return self.source.locate(op.name_start)

    def line(self, op: Op) -> int:
        return self.source.line(op.name_start)

    def id(self, op: Op) -> OpId:
        """The same for an op in every rewrite of the module. A clone has a new one."""
        return OpId(*self.source.identity(op.name_start))

    def counterpart(self, op: Op, earlier: "Module") -> Op | None:
        """What an op of an earlier version has become; None if it is gone."""
        return self._by_id.get(earlier.id(op))

    @cached_property
    def _by_id(self) -> dict[OpId, Op]:
        return {self.id(op): op for op in self.ops()}

    def error(self, op: Op, message: str) -> InputError:
        return InputError(self.locate(op), message)

    def header(self, op: Op) -> str:
        """The text after the op's name: no comments, aliases expanded, each region as `{}`."""
        if (header := self._headers.get(op)) is None:
            starts = [op.name_end, *(region.end for region in op.regions)]
            ends = [*(region.start for region in op.regions), op.end]
            parts = (self.source.text[start:end] for start, end in zip(starts, ends, strict=True))
            header = self._headers[op] = self._expand(spelling.without_comments("{}".join(parts)))
        return header

    def shape(self, op: Op) -> str:
        """The header with `%` for each value: the same for ops that differ only in operands."""
        return _VALUE_NAME.sub(lambda found: found[1] or "%", self.header(op))

    def attribute(self, op: Op, key: str) -> str | None:
        return spelling.attribute(self.header(op), key)

    def has_attributes(self, op: Op) -> bool:
        return bool(re.search(r"\{\s*[^\s}]", self.shape(op)))

    def inherited_attribute(self, op: Op, key: str) -> str | None:
        """The attribute of this op, or of the nearest op around it that has one."""
        values = (self.attribute(holder, key) for holder in (op, *op.ancestors()))
        return next((value for value in values if value is not None), None)

    def symbol(self, op: Op) -> str:
        """The name of a function, or of the one that a call calls."""
        found = _SYMBOL.search(self.header(op))
        return self.attribute(op, "sym_name") or (found[1].strip('"') if found else "")

    def target(self, op: Op) -> str | None:
        """The architecture that the op is for: a5, a3, a2 or a2a3, if anything says so."""
        return self.arch or self.inherited_attribute(op, "pto.target_arch")

    def result_types(self, op: Op) -> tuple[str, ...]:
        """One type for each result, as far as the text says; unnamed results count too."""
        if fixed := self.facts(op).result_type:
            return (fixed,) * max(1, len(op.results))
        shape = self.shape(op)
        if op.results:
            return spelling.result_types(shape)[-len(op.results) :]
        return spelling.result_types(shape) if spelling.has_arrow(shape) else ()

    def type_of(self, value: Value) -> str:
        """The value's type as written, or "" where the text does not say."""
        if (written := self._types.get(value)) is None:
            written = self._types[value] = self._read_type(value)
        return written

    def _read_type(self, value: Value) -> str:
        if value.op:
            types = self.result_types(value.op)
            return types[min(value.index, len(types) - 1)] if types else ""
        if declared := _DECLARED_TYPE.match(self.source.text, value.start):
            rest = self.source.text[declared.end() : declared.end() + _MAX_TYPE_LENGTH]
            listed = spelling.enclosed("(" + spelling.without_comments(rest), 0)
            return self._expand(spelling.bare_type("".join(spelling.split_list(listed + ",")[:1])))
        return self._type_of_bound(value)

    def has_implicit_terminator(self, block: Block) -> bool:
        """Whether MLIR ends the block with an `scf.yield` that the text leaves out."""
        ends_itself = block.ops and self.facts(block.ops[-1]).terminates
        parent = block.parent
        return bool(parent and self.facts(parent).implicit_terminator and not ends_itself)

    def _type_of_bound(self, value: Value) -> str:
        """An argument written `%x = %initial` takes its type from the loop."""
        loop = value.block.parent
        if loop is None:
            return ""
        if loop.name == "scf.for" and value.index == 0:
            counter = re.search(r":\s*(\w+)\s*\{\}", self.header(loop))
            return counter[1] if counter else "index"
        position = value.index - len(value.block.arguments) + len(loop.operands)
        return self.type_of(loop.operands[position]) if position >= 0 else ""

    def _expand(self, text: str) -> str:
        if not self._aliases:
            return text
        return _ALIAS_USE.sub(lambda found: self._aliases.get(found[0], found[0]), text)


@lru_cache(maxsize=1)
def read_module(source: Source, arch: str | None, only_function: str | None) -> Module:
    """A pass reads its output to check it, and the next pass starts from the same reading."""
    return Module(source, arch, only_function)
