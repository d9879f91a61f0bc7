"""Keeps the tiles that a loop loads, one slot for each trip, where they would be loaded again.

Later code may read them again, as the second pass of a norm does:

    for i: tload x[i] -> %a; sum %a         for i: tload x[i] -> %a[i]; sum %a[i]
    for j: tload x[j] -> %b; scale %b       for j: scale %a[j]

Or a loop around it may, as a matrix product does with its left operand:

    for n:                                  for k: tload x[k] -> %a[k]
      for k: tload x[k] -> %a; mul %a       for n:
                                              for k: mul %a[k]
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op, Value
from ptosched.ir.source import Source
from ptosched.passes.sync.costs import Costs
from ptosched.passes.sync.section import Change
from ptosched.passes.tiles.buffers import Buffer, Dataflow
from ptosched.passes.tiles.emit import Addressing
from ptosched.passes.tiles.tile_values import TileValues
from ptosched.pto.semantics.control import Loop, loop_of
from ptosched.pto.syntax.rewriter import Builder, Operand

_MOST_RIVALS = 16


class _Load(NamedTuple):
    """`loop` is the one that it is directly in, if that has a constant count of trips."""

    op: Op
    buffer: Buffer
    offset: Affine
    loop: Loop | None
    trips: int


class _Slot(NamedTuple):
    """`first`, plus `step` for each trip of the loop."""

    loop: Loop | None
    first: int
    step: int


def keep_resident(flow: Dataflow, costs: Costs) -> tuple[Source, list[Change]]:
    keeper = _Keeper(flow, costs)
    keeper.run()
    return keeper.addressing.source(), keeper.changes


class _Keeper:
    def __init__(self, flow: Dataflow, costs: Costs) -> None:
        self._costs = costs
        self._code, self._values = flow.code, TileValues(flow)
        self.addressing = Addressing(flow.code)
        self._rewriter = self.addressing.rewriter
        self.changes: list[Change] = []

    def run(self) -> None:
        line, earlier = self._code.module.line, defaultdict[Hashable, list[_Load]](list)
        for op in self._values.statements:
            if op.name != "pto.tload" or not (load := self._load(op)):
                continue
            alike = earlier[self._kind(load)]
            if first := next(
                (one for one in alike[-_MOST_RIVALS:] if self._reuse(one, load)), None
            ):
                self.changes.append(Change("reuse", op.name, line(op), line(first.op)))
            elif self._hoist(load):
                self.changes.append(Change("hoist", op.name, line(op)))
            elif load.loop:
                alike.append(load)

    def _load(self, op: Op) -> _Load | None:
        code, buffer, loop = self._code, self._values.result(op), loop_of(op.parent)
        if (
            not (buffer and self._values.is_self_contained(op))
            or len(code.global_accesses[op]) != 1
        ):
            return None
        place = code.global_accesses[op][0].place
        if place.certain != "all" or code.touches[op][0].part is not None or buffer.is_set_apart:
            return None
        for tile in buffer.tiles:
            anchor = code.anchor(tile)
            if not anchor or anchor.op is not tile.op:
                return None
            if loop and not loop.op.start < anchor.op.start < loop.op.end:
                return None
        trips = code.integers.trip_count(loop) if loop else None
        is_counted = loop and (trips or 0) > 1 and code.module.type_of(loop.counter) == "index"
        return _Load(op, buffer, place.offset, loop if is_counted else None, trips or 1)

    def _kind(self, load: _Load) -> Hashable:
        """The same for loads that differ only in where they start."""
        code, (touch,) = self._code, self._code.touches[load.op]
        place = code.global_accesses[load.op][0].place._replace(offset=Affine())
        spans = tuple((a - load.buffer.start, b - load.buffer.start) for a, b in touch.spans)
        valid = code.valid(load.op, touch.operand)
        return code.wording(load.op), place, spans, valid, load.buffer.size

    def _reuse(self, first: _Load, load: _Load) -> bool:
        assert first.loop
        values, filler = self._values, first.loop.op
        has_run = filler.end < load.op.start < filler.block.ops[-1].end
        slot = self._slot_read(first, load) if has_run else None
        if slot is None:
            return False
        life = values.life([*first.buffer.touches[:1], *load.buffer.touches])
        life = range(values.place[filler], life.stop)
        is_first_reuse = first.buffer not in values.set_apart
        if not (
            self._is_unchanged(load, life) and values.keep_alive(first.buffer, life, first.trips)
        ):
            return False
        start = values.set_apart[first.buffer]
        if is_first_reuse:
            self._address(first.buffer, start, _Slot(first.loop, 0, 1))
        self._address(load.buffer, start, slot)
        self._rewriter.erase(load.op)
        return True

    def _slot_read(self, first: _Load, load: _Load) -> _Slot | None:
        """The trip in which the first load has fetched what this one does."""
        assert first.loop
        apart = load.offset.minus(first.offset)
        factors = {unknown.identity: factor for unknown, factor in apart.terms}
        stride = -factors.pop((first.loop.counter, "trip"), 0)
        step = factors.pop((load.loop.counter, "trip"), 0) if load.loop else 0
        if factors or not stride or step % stride or apart.constant % stride:
            return None
        slot = _Slot(load.loop if step else None, apart.constant // stride, step // stride)
        last = slot.first + slot.step * (load.trips - 1)
        return slot if 0 <= slot.first <= last < first.trips else None

    def _is_unchanged(self, load: _Load, life: range) -> bool:
        """Nothing in that time writes the load's buffer, or lets another core do so."""
        code, between = self._code, self._values.statements[life.start : life.stop]
        return not any(op in code.fences or code.writes_buffer_of(op, load.op) for op in between)

    def _hoist(self, load: _Load) -> bool:
        code, values, inner = self._code, self._values, load.loop
        outer = loop_of(inner.op.parent) if inner else None
        # The first trip then starts later, so there have to be more.
        if not (inner and outer) or (self._costs.trip_count(outer) or 0) < 2:
            return False
        computation = code.computation_of(load.op, outer, inner.counter)
        anchor, life = code.anchor(code.touches[load.op][0].operand), values.span(outer.op)
        if computation is None or not anchor or anchor.op.name != "pto.alloc_tile":
            return False
        if code.integers.is_unsigned(outer) or not self._is_unchanged(load, life):
            return False
        if not values.keep_alive(load.buffer, life, load.trips):
            return False
        start, constant = values.set_apart[load.buffer], self.addressing.constant
        here = self.addressing.if_it_runs(self._rewriter.before(outer.op), outer)
        bounds = (code.integers.constant(v) or 0 for v in (inner.lower, inner.upper, inner.step))
        lower, upper, step = (constant(number, "index") for number in bounds)
        filler = here.loop(lower, upper, step)
        offset = self._offset(filler.body, load.buffer, _Slot(inner, 0, 1), filler.counter)
        base = constant(start + anchor.address - load.buffer.start)
        mapping: dict[Value, Operand] = {inner.counter: filler.counter}
        address = filler.body.arith("addi", base, offset, "addr")
        self.addressing.clone_load(filler.body, load.op, computation, mapping, address)
        self._address(load.buffer, start, _Slot(inner, 0, 1))
        self._rewriter.erase(load.op)
        return True

    def _offset(self, here: Builder, buffer: Buffer, slot: _Slot, counter: Operand) -> Operand:
        assert slot.loop
        trip = self.addressing.as_i64(here, self.addressing.trip(here, slot.loop, counter))
        return here.arith("muli", trip, self.addressing.constant(slot.step * buffer.size), "offset")

    def _address(self, buffer: Buffer, start: int, slot: _Slot) -> None:
        start += slot.first * buffer.size
        if slot.loop is None:
            self.addressing.move(buffer, start)
            return
        here = self._rewriter.at_start(slot.loop.body)
        offset = self._offset(here, buffer, slot, slot.loop.counter)
        for anchor in filter(None, map(self._code.anchor, buffer.tiles)):
            base = self.addressing.constant(start + anchor.address - buffer.start)
            address = here.arith("addi", base, offset, "addr")
            self._rewriter.set_operand(anchor.op, anchor.position, address)
