"""Writes a nest out as one scope. A pure op goes to the outermost place that has its operands."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ptosched.ir.affine import Affine
from ptosched.ir.ops import Value
from ptosched.passes.vector.fusion.barriers import Barrier, Looped, Part
from ptosched.passes.vector.fusion.nest import (
    Carried,
    Load,
    Mask,
    Nest,
    Number,
    Operand,
    Pure,
    Result,
    RunTimeCount,
    Store,
    Tail,
    Trip,
)
from ptosched.pto.memory.lanes import REDUCTIONS
from ptosched.pto.pipes.mem_bars import mem_bar_text
from ptosched.pto.semantics.ops import access_of
from ptosched.pto.syntax import rewriter as written
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.rewriter import Builder, NewValue, Rewriter

_MOST_HARDWARE_TRIPS = 1 << 15
_Placed = tuple[written.Operand, int]
"""A value of the output, and the depth of the block that defines it."""


@dataclass
class _Block:
    here: Builder
    values: dict[Hashable, written.Operand] = field(default_factory=dict)


def broadcasts(load: Load) -> bool:
    """Whether only its first element is used, which the load can then spread by itself."""
    return load.dist in ("-", "NORM") and load.used == spelling.lane_bytes(load.type) != 8


def _adds_reduction(node: Pure) -> bool:
    names = (operand.node.op.name for operand in node.operands if isinstance(operand, Result))
    return any(name in REDUCTIONS.get(node.op.name, ()) for name in names)


class Emitter:
    def __init__(self, rewriter: Rewriter, scope: Builder) -> None:
        self._rewriter, self._module = rewriter, rewriter.module
        self._constants = scope.place()
        self._blocks = [_Block(scope)]
        self._with_twins: set[Pure] = set()

    def emit(self, parts: Sequence[Part]) -> None:
        for part in parts:
            if isinstance(part, Barrier):
                self._blocks[-1].here.op(mem_bar_text(part.kind))
            elif isinstance(part, Looped):
                self._loop(part.nest, part.parts)
            else:
                self._access(part)

    def _access(self, statement: Load | Store) -> None:
        op, block = statement.op, self._blocks[-1]
        access = access_of(self._module, op)
        assert access
        pointer = self._value(statement.address.pointer)[0]
        offset = self._index(statement.address.offset, access.unit or 1)[0]
        mapping: dict[Value, written.Operand] = {access.pointer: pointer, access.offset: offset}
        if isinstance(statement, Store):
            assert access.mask
            mapping[access.stored[0]] = self._value(statement.data)[0]
            mapping[access.mask] = self._value(statement.mask)[0]
            block.here.clone(op, mapping, "")
        elif broadcasts(statement):
            bits = 8 * (spelling.lane_bytes(statement.type) or 0)
            text = f'pto.vlds {pointer.name}[{offset.name}] {{dist = "BRC_B{bits}"}}'
            types = f"{self._module.type_of(access.pointer)} -> {statement.type}"
            block.values[statement] = block.here.value(
                "spread", f"{text} : {types}", statement.type
            )
        else:
            block.here.clone(op, mapping, "")
            block.values[statement] = mapping[op.results[0]]

    def _loop(self, nest: Nest, parts: Sequence[Part]) -> None:
        tails = [x for x in nest.leaves if isinstance(x, Tail) and x.trip == nest.index]
        totals = [self._cast(self._value(tail.total), "i32")[0] for tail in tails]
        # A set has no order that would be the same on every run.
        counts = sorted(zip(tails, totals, strict=True), key=lambda x: (x[1].name, x[0].lane_bytes))
        initial = [self._value(operand)[0] for operand in nest.initial]
        bounds, outer = self._bounds(nest.trip.trips), self._blocks[-1]
        here, outer.here = outer.here, outer.here.place()
        loop = here.loop(*bounds, [*initial, *(total for _, total in counts)])
        block = _Block(loop.body, {nest.trip: loop.counter})
        block.values.update(zip(nest.carried, loop.carried, strict=False))
        self._blocks.append(block)
        rests = []
        for (tail, _), left in zip(counts, loop.carried[len(initial) :], strict=True):
            block.values[tail], rest = self._counted_mask(block.here, left, tail.lane_bytes)
            rests.append(rest)
        self.emit(parts)
        if loop.carried:
            loop.body.yields([*(self._value(operand)[0] for operand in nest.yielded), *rests])
        self._blocks.pop()
        outer.here = here
        outer.values.update(zip(nest.results, loop.results, strict=False))

    def _bounds(
        self, trips: int | RunTimeCount
    ) -> tuple[written.Operand, written.Operand, written.Operand]:
        if isinstance(trips, RunTimeCount):
            upper = self._value(trips.upper)[0]
            return self._constant(0, trips.type), upper, self._constant(trips.step, trips.type)
        # As in the loops that ptoas makes, a counter of 16 bits is one that the hardware can keep.
        of_type = "i16" if trips < _MOST_HARDWARE_TRIPS else "index"
        return (
            self._constant(0, of_type),
            self._constant(trips, of_type),
            self._constant(1, of_type),
        )

    def _found(self, key: Hashable) -> _Placed | None:
        blocks = enumerate(self._blocks)
        return next(
            ((block.values[key], depth) for depth, block in blocks if key in block.values), None
        )

    def _value(self, operand: Operand) -> _Placed:
        if isinstance(operand, Value):
            return operand, 0
        if isinstance(operand, Number):
            if operand.form.terms:
                return self._cast(self._index(operand.form, 1), operand.type)
            return self._constant(operand.form.constant, operand.type), 0
        if not self._found(operand):
            assert not isinstance(operand, Load | Carried | Tail)
            if isinstance(operand, Mask):
                self._blocks[0].values[operand] = self._mask(operand)
            else:
                self._pure(operand.node)
        found = self._found(operand)
        assert found
        return found

    def _pure(self, node: Pure) -> None:
        op, operands = node.op, [self._value(operand) for operand in node.operands]
        mask = node.operands[-1] if node.operands else None
        if isinstance(mask, Mask) and self._needs_twin_mask(node):
            self._with_twins.add(node)
            operands[-1] = self._twin(mask), 0
        block = self._blocks[max((depth for _, depth in operands), default=0)]
        if op.name == "pto.vdup" and self._is_spread_already(node):
            block.values[Result(node, 0)] = operands[0][0]
            return
        mapping = dict(zip(op.operands, (value for value, _ in operands), strict=True))
        block.here.clone(op, mapping, "")
        block.values.update((Result(node, value.index), mapping[value]) for value in op.results)

    def _needs_twin_mask(self, node: Pure) -> bool:
        """Every other step of a sum of reductions gets one, so that ptoas does not regroup it."""
        sources = [operand.node for operand in node.operands if isinstance(operand, Result)]
        return any(
            source.op.name == node.op.name
            and _adds_reduction(source)
            and source not in self._with_twins
            for source in sources
        )

    def _twin(self, mask: Mask) -> written.Operand:
        """The same lanes, in a form that ptoas does not take for the same."""
        block, bits = self._blocks[0], 8 * mask.lane_bytes
        if ("twin", mask) not in block.values:
            of_type = f"!pto.mask<b{bits}>"
            if mask.is_full:
                twin = block.here.value("all", f'pto.pge_b{bits} "PAT_ALL" : {of_type}', of_type)
            else:
                count, tag = self._constant(mask.lanes, "i32"), f" {self._rewriter.new_tag()}"
                twin = self._counted_mask(block.here, count, mask.lane_bytes, tag)[0]
            block.values["twin", mask] = twin
        return block.values["twin", mask]

    def _is_spread_already(self, dup: Pure) -> bool:
        source, mask = dup.operands[0], dup.operands[-1]
        return (
            isinstance(source, Load)
            and broadcasts(source)
            and isinstance(mask, Mask)
            and mask.is_full
        )

    def _mask(self, mask: Mask) -> NewValue:
        here, bits = self._blocks[0].here, 8 * mask.lane_bytes
        if mask.is_full:
            of_type = f"!pto.mask<b{bits}>"
            return here.value("all", f'pto.pset_b{bits} "PAT_ALL" : {of_type}', of_type)
        return self._counted_mask(here, self._constant(mask.lanes, "i32"), mask.lane_bytes)[0]

    def _counted_mask(
        self, here: Builder, count: written.Operand, lane_bytes: int, attributes: str = ""
    ) -> tuple[NewValue, NewValue]:
        fresh, bits = self._rewriter.names.fresh, 8 * lane_bytes
        mask, rest = NewValue(fresh("lanes"), f"!pto.mask<b{bits}>"), NewValue(fresh("left"), "i32")
        here.op(
            f"{mask.name}, {rest.name} = pto.plt_b{bits} {count.name}{attributes} "
            f": i32 -> {mask.type}, i32"
        )
        return mask, rest

    def _index(self, form: Affine, unit: int) -> _Placed:
        """The form over `unit`, summed from the outermost term in, which trips then share."""
        terms = []
        for (identity, _), factor in form.terms:
            source = (identity, 0) if isinstance(identity, Value) else self._found(identity)
            assert source
            if isinstance(identity, Trip) and isinstance(identity.trips, RunTimeCount):
                factor //= identity.trips.step
            terms.append((source, factor // unit))
        parts = []
        for source, factor in sorted(terms, key=lambda term: (term[0][1], term[0][0].name)):
            part = self._cast(source, "index")
            parts.append(
                part if factor == 1 else self._arith("muli", part, (self._constant(factor), 0))
            )
        if form.constant or not parts:
            parts.append((self._constant(form.constant // unit), 0))
        total = parts[0]
        for part in parts[1:]:
            total = self._arith("addi", total, part)
        return total

    def _arith(self, name: str, left: _Placed, right: _Placed) -> _Placed:
        depth, key = max(left[1], right[1]), (name, left[0], right[0])
        block = self._blocks[depth]
        if key not in block.values:
            block.values[key] = block.here.arith(name, left[0], right[0], "at")
        return block.values[key], depth

    def _cast(self, source: _Placed, to_type: str) -> _Placed:
        value, depth = source
        block, from_type = self._blocks[depth], self._rewriter.type_of(value)
        if from_type == to_type:
            return source
        if (to_type, value) not in block.values:
            name = "index_cast" if "index" in (from_type, to_type) else "trunci"
            text = f"arith.{name} {value.name} : {from_type} to {to_type}"
            block.values[to_type, value] = block.here.value("n", text, to_type)
        return block.values[to_type, value], depth

    def _constant(self, number: int, of_type: str = "index") -> written.Operand:
        values, key = self._blocks[0].values, ("constant", number, of_type)
        if key not in values:
            values[key] = self._constants.constant(number, of_type)
        return values[key]
