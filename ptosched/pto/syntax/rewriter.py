"""Changing a module by its ops and values. Text that is not touched stays as it was.

    rewriter = Rewriter(module)
    here = rewriter.before(op)
    loop = here.loop(here.constant(0), count, here.constant(1))
    loop.body.move(op)
    after = module.reread(rewriter.source())

The module itself never changes: all calls speak of the ops as they were read, in any order.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple, TypeVar

from ptosched.ir.ops import Block, Op, Value
from ptosched.ir.source import Copy, Edit, Piece, Source, Span
from ptosched.pto.syntax import editing
from ptosched.pto.syntax.editing import Names
from ptosched.pto.syntax.module import Module

__all__ = ["Builder", "Names", "NewValue", "Operand", "Rewriter", "excerpt"]


class NewValue(NamedTuple):
    name: str
    type: str


Operand = Value | NewValue
Line = list[Piece]
Key = TypeVar("Key", Op, Block)


class _Clone(NamedTuple):
    op: Op
    edits: list[Edit]
    end: int
    """Past the op's own end if the comment on its last line is copied too."""


class _Variant(NamedTuple):
    op: Op
    results: str | None
    changes: "Rewriter"


class _Moved(NamedTuple):
    op: Op


class _Compound(NamedTuple):
    head: str
    body: "Builder"
    tail: str = ""
    otherwise: "Builder | None" = None


class NewChoice(NamedTuple):
    """Each arm ends with `yields(...)`."""

    result: NewValue
    then: "Builder"
    otherwise: "Builder"


class NewLoop(NamedTuple):
    """A loop that carries values ends with `body.yields(...)`."""

    body: "Builder"
    counter: NewValue
    carried: list[NewValue]
    results: list[NewValue]


class Builder:
    """A place in the output. What is added there keeps the order of the calls."""

    def __init__(self, rewriter: "Rewriter") -> None:
        self._rewriter = rewriter
        self.items: list[str | Builder | _Clone | _Variant | _Moved | _Compound] = []

    def op(self, text: str) -> None:
        """An op with no results, as the dialect spells it."""
        self.items.append(text)

    def value(self, stem: str, text: str, result_type: str) -> NewValue:
        """An op with one result, which gets a free name like `stem`."""
        result = NewValue(self._rewriter.names.fresh(stem), result_type)
        self.items.append(f"{result.name} = {text}")
        return result

    def constant(self, number: int, of_type: str = "index", stem: str = "") -> NewValue:
        stem = stem or (f"c{number}" if of_type == "index" else f"c{number}_{of_type}")
        return self.value(stem, f"arith.constant {number} : {of_type}", of_type)

    def arith(
        self, name: str, left: Operand, right: Operand, stem: str = "", nsw: bool = False
    ) -> NewValue:
        """A binary op of `arith`, such as "addi". `nsw` says that it does not wrap."""
        of_type, flag = self._rewriter.type_of(left), " overflow<nsw>" if nsw else ""
        text = f"arith.{name} {left.name}, {right.name}{flag} : {of_type}"
        return self.value(stem or name, text, of_type)

    def compare(self, predicate: str, left: Operand, right: Operand, stem: str = "is") -> NewValue:
        of_type = self._rewriter.type_of(left)
        text = f"arith.cmpi {predicate}, {left.name}, {right.name} : {of_type}"
        return self.value(stem, text, "i1")

    def select(self, test: Operand, then: Operand, otherwise: Operand, stem: str) -> NewValue:
        of_type = self._rewriter.type_of(then)
        text = f"arith.select {test.name}, {then.name}, {otherwise.name} : {of_type}"
        return self.value(stem, text, of_type)

    def clone(
        self,
        op: Op,
        mapping: MutableMapping[Value, Operand],
        suffix: str = "_copy",
        tagged: bool = False,
    ) -> None:
        """A copy of the op as it was read, on the mapped operands. All that it defines gets a new
        name, and is added to the mapping. ptoas does not merge a `tagged` one with its equals."""
        edits = self._rewriter.copying(op, mapping, suffix)
        if tagged:
            edits.append(editing.tag(self._rewriter.module.source, op, next(self._rewriter.tags)))
        self.items.append(_Clone(op, edits, op.end))

    def clone_body(self, loop: Op, mapping: MutableMapping[Value, Operand], suffix: str) -> None:
        """A clone of each op of the loop but its terminator, among the comments that it has."""
        module, cursor = self._rewriter.module, loop.regions[0].start
        for op in loop.blocks()[0].ops:
            if not module.facts(op).terminates:
                self.items += editing.comments(module.source, cursor, op.start)
                cursor = editing.extent(module.source, op).end
                self.items.append(_Clone(op, self._rewriter.copying(op, mapping, suffix), cursor))
        self.items += editing.comments(module.source, cursor, loop.end)

    def variant(self, op: Op, changes: "Rewriter", stem: str = "") -> list[NewValue]:
        """The op once more, as a `fork` has changed it, with the names that it has inside.

        With a `stem`, its results get new names, which are returned. Otherwise it takes over the
        names of the op, which must go.
        """
        if not stem:
            self.items.append(_Variant(op, None, changes))
            return []
        types = self._rewriter.module.result_types(op)
        if not types:
            self.items.append(_Variant(op, "", changes))
            return []
        name = self._rewriter.names.fresh(stem)
        if len(types) == 1:
            self.items.append(_Variant(op, f"{name} = ", changes))
            return [NewValue(name, types[0])]
        self.items.append(_Variant(op, f"{name}:{len(types)} = ", changes))
        return [NewValue(f"{name}#{index}", of_type) for index, of_type in enumerate(types)]

    def splice(self, other: Module, op: Op) -> None:
        """An op of an `excerpt` of this module, as it is written there."""
        self.items.append(other.source.text[op.start : op.end])

    def move(self, op: Op) -> None:
        """The op itself, with its comments and with whatever else is changed in it."""
        self._rewriter.take(op)
        self.items.append(_Moved(op))

    def place(self) -> "Builder":
        """This very place, for ops that will be known only after later ones have been added."""
        self.items.append(later := Builder(self._rewriter))
        return later

    def comments_of(self, op: Op) -> None:
        """All those inside an op that goes."""
        self.items += editing.comments(self._rewriter.module.source, op.start, op.end)

    def region(self, head: str, tail: str = "") -> "Builder":
        """An op such as `pto.vecscope`, with its text around the braces. Returns its body."""
        body = Builder(self._rewriter)
        self.items.append(_Compound(head, body, tail))
        return body

    def choice(self, condition: Operand, result_type: str, stem: str) -> NewChoice:
        """An `scf.if` with one result."""
        result = NewValue(self._rewriter.names.fresh(stem), result_type)
        then, otherwise = Builder(self._rewriter), Builder(self._rewriter)
        head = f"{result.name} = scf.if {condition.name} -> ({result_type})"
        self.items.append(_Compound(head, then, otherwise=otherwise))
        return NewChoice(result, then, otherwise)

    def branch(self, condition: Operand) -> "Builder":
        """An `scf.if` with no `else`. Returns its body."""
        return self.region(f"scf.if {condition.name}")

    def loop(
        self, lower: Operand, upper: Operand, step: Operand, initial: Sequence[Operand] = ()
    ) -> NewLoop:
        fresh, type_of = self._rewriter.names.fresh, self._rewriter.type_of
        counter = NewValue(fresh("i"), type_of(lower))
        carried = [NewValue(fresh("carried"), type_of(value)) for value in initial]
        results = [NewValue(fresh("last"), value.type) for value in carried]
        head = f"scf.for {counter.name} = {lower.name} to {upper.name} step {step.name}"
        if initial:
            bound = (f"{a.name} = {b.name}" for a, b in zip(carried, initial, strict=True))
            types = ", ".join(value.type for value in carried)
            head = f"{_listed(results)} = {head} iter_args({', '.join(bound)}) -> ({types})"
        if counter.type != "index":
            head += f" : {counter.type}"
        return NewLoop(self.region(head), counter, carried, results)

    def yields(self, values: Sequence[Operand]) -> None:
        types = ", ".join(map(self._rewriter.type_of, values))
        self.op(f"scf.yield {_listed(values)} : {types}" if values else "scf.yield")


class Rewriter:
    """`names` may be shared by the rewriters of several functions of one module."""

    def __init__(self, module: Module, names: Names | None = None) -> None:
        self.module = module
        self._names = names
        self._source = module.source
        self._before: dict[Op, Builder] = {}
        self._after: dict[Op, Builder] = {}
        self._instead: dict[Op, Builder] = {}
        self._in_empty: dict[Block, Builder] = {}
        self._otherwise: dict[Op, Builder] = {}
        self._erased: dict[Op, None] = {}
        self._taken: dict[Op, None] = {}
        self._operands: dict[tuple[Op, int], Operand] = {}
        self._replaced: dict[Value, Operand] = {}
        self._renamed: dict[Op, str] = {}
        self._inlined: list[Op] = []

    @cached_property
    def names(self) -> Names:
        return self._names or Names(self._source)

    @cached_property
    def tags(self) -> Iterator[int]:
        return count(editing.highest_tag(self._source) + 1)

    def new_tag(self) -> str:
        """The attributes of a new op that ptoas must not merge with its equals."""
        return f"{{{editing.tag_text(next(self.tags))}}}"

    def can_tag(self, op: Op) -> bool:
        return editing.can_tag(self._source, op)

    def fork(self) -> "Rewriter":
        """For changes that only a `variant` of an op has."""
        return Rewriter(self.module, self.names)

    def type_of(self, value: Operand) -> str:
        return value.type if isinstance(value, NewValue) else self.module.type_of(value)

    def before(self, op: Op) -> Builder:
        """Above the op's comments. The place stays where it is if the op moves or goes."""
        return self._builder(self._before, op)

    def after(self, op: Op) -> Builder:
        return self._builder(self._after, op)

    def at_start(self, block: Block) -> Builder:
        return self.before(block.ops[0]) if block.ops else self._builder(self._in_empty, block)

    def at_end(self, block: Block) -> Builder:
        """Before the terminator, if one is written."""
        if not block.ops:
            return self._builder(self._in_empty, block)
        last = block.ops[-1]
        return self.before(last) if self.module.facts(last).terminates else self.after(last)

    def new_else(self, branch: Op) -> Builder:
        """For an `scf.if` that has none."""
        return self._builder(self._otherwise, branch)

    def replace(self, op: Op) -> Builder:
        """The op goes, and what is built stands in its place, among its comments."""
        return self._builder(self._instead, op)

    def erase(self, op: Op) -> None:
        """Its comments stay."""
        self._erased[op] = None

    def inline(self, op: Op) -> None:
        """The op's one block, with all its comments, takes the op's place. The block holds ops,
        and has no arguments and no terminator."""
        self._inlined.append(op)

    def set_operand(self, op: Op, position: int, value: Operand) -> None:
        self._operands[op, position] = value

    def replace_uses(self, value: Value, replacement: Operand) -> None:
        """Everywhere but in clones, which have their mappings."""
        self._replaced[value] = replacement

    def rename_results(self, op: Op, suffix: str) -> None:
        """For an op that moves to where its names may be taken."""
        self._renamed[op] = suffix

    def permute(self, ops: Sequence[Op], order: Sequence[int]) -> None:
        """Put ops[order[n]] in the place of ops[n]."""
        for place, node in enumerate(order):
            if place != node:
                self.before(ops[place]).move(ops[node])

    def wrap_in_loop(self, ops: Sequence[Op], *bounds: Operand) -> NewLoop:
        """Run neighbouring ops once for each trip: from a lower to an upper bound, by a step."""
        lower, upper, step = bounds
        loop = self.before(ops[0]).loop(lower, upper, step)
        for op in ops:
            loop.body.move(op)
        return loop

    def source(self) -> Source:
        return self._source.rewritten(self.edits())

    def edits(self) -> list[Edit]:
        return _Printer(self).edits_of(None)

    def take(self, op: Op) -> None:
        if op in self._taken:
            raise ValueError(f"{op} is moved twice")
        self._taken[op] = None

    def copying(self, op: Op, mapping: MutableMapping[Value, Operand], suffix: str) -> list[Edit]:
        """What makes the text of an op that of its clone."""
        edits = []
        for inner in (op, *op.walk()):
            defined = [value for block in inner.blocks() for value in block.arguments]
            edits += self._new_names([*inner.results, *defined], mapping, suffix)
        for inner in (op, *op.walk()):
            for position, value in enumerate(inner.operands):
                if value in mapping:
                    edits.append(
                        editing.rename_use(self._source, inner, position, mapping[value].name)
                    )
        return edits

    def _new_names(
        self, values: Iterable[Value], mapping: MutableMapping[Value, Operand], suffix: str
    ) -> list[Edit]:
        edits = []
        stems: dict[int, str] = {}  # `%x:2` defines two values in one place
        for value in values:
            stem, mark, number = value.name.partition("#")
            if value.start not in stems:
                stems[value.start] = self.names.fresh(stem + suffix)
                edits.append(Edit(value.start, value.start + len(stem), [stems[value.start]]))
            mapping[value] = NewValue(stems[value.start] + mark + number, self.type_of(value))
        return edits

    def _builder(self, builders: dict[Key, Builder], key: Key) -> Builder:
        if key not in builders:
            builders[key] = Builder(self)
        return builders[key]


def excerpt(module: Module, scope: Op) -> Source:
    """The scope, the ops around it, and those that its operands come from, at their own lines.

    Trying a rewrite of the scope there costs no more than the scope.
    """
    around = list(scope.ancestors())
    kept = {scope, *around}
    endings = (block.ops[-1] for op in around for block in op.blocks() if block.ops)
    whole = [op for op in endings if module.facts(op).terminates]
    kept.update(whole)
    pending = [*around, *whole, scope, *scope.walk()]
    while pending:
        for value in pending.pop().operands:
            if (op := value.op) and op not in kept and not scope.start <= op.start < scope.end:
                kept.add(op)
                pending += [op, *op.walk()]
    return module.source.rewritten(editing.keep_only(module.source, module.top, around, kept))


class _Printer:
    """Turns what a rewriter has been told into edits. Those inside a moved op travel with it."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._source = rewriter.module.source
        self._gone = {*rewriter._erased, *rewriter._instead, *rewriter._taken}
        self._names: dict[Op | None, list[Edit]] = defaultdict(list)
        replaced = dict(rewriter._replaced)
        for op in rewriter._inlined:
            self._names[self._carrier(op)] += editing.unwrap(self._source, op)
        for op, suffix in rewriter._renamed.items():
            self._names[self._carrier(op)] += rewriter._new_names(op.results, replaced, suffix)
        operands = {
            (user, position): _last(replacement, replaced)
            for value, replacement in replaced.items()
            for user in value.users
            for position, operand in enumerate(user.operands)
            if operand is value
        }
        for (op, position), value in (operands | rewriter._operands).items():
            edit = editing.rename_use(self._source, op, position, _last(value, replaced).name)
            self._names[self._carrier(op)].append(edit)
        self._anchors: dict[Op | None, list[Op]] = defaultdict(list)
        for op in sorted(
            {*self._gone, *rewriter._before, *rewriter._after}, key=lambda op: op.start
        ):
            self._anchors[self._carrier(op.parent)].append(op)

    def edits_of(self, carrier: Op | None) -> list[Edit]:
        """Those in the text of an op that moves, or else in the text that stays."""
        rewriter, edits = self._rewriter, list(self._names[carrier])
        # A new `else` comes before whatever follows its `scf.if`, at the same place.
        for branch, builder in rewriter._otherwise.items():
            if self._carrier(branch) is carrier:
                edits.append(self._else(branch, builder))
        for block, builder in rewriter._in_empty.items():
            if self._carrier(block.parent) is carrier and block.parent:
                step = editing.indent_step(self._source, block.parent)
                lines = self._lines(builder, self._source.indent(block.parent.start) + step)
                edits.append(editing.fill_empty(self._source, block, lines))
        for op in self._anchors[carrier]:
            edits += self._around(op)
        return edits

    def _carrier(self, op: Op | None) -> Op | None:
        """The innermost op that takes this one's text away from its place."""
        around = (op, *op.ancestors()) if op else ()
        return next((outer for outer in around if outer in self._gone), None)

    def _around(self, op: Op) -> Iterator[Edit]:
        rewriter, source = self._rewriter, self._source
        indent = source.indent(op.start)
        before, instead, after = (
            self._lines(builders[op], indent) if op in builders else []
            for builders in (rewriter._before, rewriter._instead, rewriter._after)
        )
        if op not in self._gone:
            yield from [editing.insert_before(source, op, before)] if before else ()
            yield from [editing.insert_after(source, op, after)] if after else ()
        elif op in rewriter._taken:
            yield editing.replace(source, editing.extent(source, op), before + instead + after)
        else:
            yield editing.replace(source, Span(op.start, op.end), before + instead + after)

    def _else(self, branch: Op, builder: Builder) -> Edit:
        source, at = self._source, branch.regions[0].end
        outer = source.indent(branch.start)
        inner = outer + editing.indent_step(source, branch)
        body = editing.joined(self._lines(builder, inner), source.newline + inner)
        return Edit(at, at, [" else {", *body, source.newline + outer + "}"])

    def _lines(self, builder: Builder, indent: str) -> list[Line]:
        """Each is an op, whose further lines are indented for that place."""
        source, lines = self._source, list[Line]()
        for item in builder.items:
            if isinstance(item, str):
                lines.append([item])
            elif isinstance(item, Builder):
                lines += self._lines(item, indent)
            elif isinstance(item, _Clone):
                pieces = editing.spliced(Span(item.op.start, item.end), item.edits)
                copied = [Copy(*piece) if isinstance(piece, Span) else piece for piece in pieces]
                lines.append(self._indented(copied, item.op, indent))
            elif isinstance(item, _Variant):
                start = item.op.start if item.results is None else item.op.name_start
                pieces = editing.spliced(Span(start, item.op.end), item.changes.edits())
                lines.append([item.results or "", *self._indented(pieces, item.op, indent)])
            elif isinstance(item, _Moved):
                pieces = editing.spliced(editing.extent(source, item.op), self.edits_of(item.op))
                lines.append(self._indented(pieces, item.op, indent))
            else:
                lines.append(self._compound(item, indent))
        return lines

    def _compound(self, compound: _Compound, indent: str) -> Line:
        newline, inner = self._source.newline, indent + self._indent_step

        def braces(body: Builder) -> Line:
            lines = editing.joined(self._lines(body, inner), newline + inner)
            return ["{", *lines, newline + indent + "}"]

        head = compound.head if compound.head.endswith("(") else compound.head + " "
        otherwise = [" else ", *braces(compound.otherwise)] if compound.otherwise else []
        return [head, *braces(compound.body), *otherwise, compound.tail]

    @cached_property
    def _indent_step(self) -> str:
        """What the file's first function adds for its body."""
        functions = self._rewriter.module.all_functions
        return editing.indent_step(self._source, next(functions[0].walk())) if functions else "  "

    def _indented(self, pieces: Sequence[Piece], op: Op, indent: str) -> Line:
        old = self._source.indent(op.start)
        if old == indent:
            return list(pieces)
        starts, line = re.compile(f"(?<=\n){re.escape(old)}(?![\r\n])"), list[Piece]()
        for piece in pieces:
            if isinstance(piece, str):
                line.append(starts.sub(indent, piece))
                continue
            cursor = piece.start
            for found in starts.finditer(self._source.text, piece.start, piece.end):
                line += [piece._replace(start=cursor, end=found.start()), indent]
                cursor = found.end()
            line.append(piece._replace(start=cursor))
        return line


def _last(value: Operand, replaced: Mapping[Value, Operand]) -> Operand:
    """What stands for the value, when its replacement may have been replaced too."""
    while isinstance(value, Value) and value in replaced:
        value = replaced[value]
    return value


def _listed(values: Sequence[Operand]) -> str:
    return ", ".join(value.name for value in values)
