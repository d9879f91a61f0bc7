"""Writes a schedule: new addresses, the arithmetic that picks slots, the order, and early loads."""

from collections.abc import Iterator
from itertools import groupby

from ptosched.ir.ops import Block, Op, Value
from ptosched.ir.source import Source
from ptosched.passes.tiles.buffers import Buffer
from ptosched.passes.tiles.simulation import Schedule, Simulation
from ptosched.passes.tiles.statements import Statements
from ptosched.pto.semantics.control import Loop, loop_of
from ptosched.pto.syntax.rewriter import Builder, NewValue, Operand, Rewriter


class Addressing:
    """Gives tiles other addresses, through constants at the start of the function."""

    def __init__(self, code: Statements) -> None:
        self.code, self.rewriter = code, Rewriter(code.module)
        self._constants: dict[tuple[int, str], NewValue] = {}
        self._start = Builder(self.rewriter)

    def constant(self, number: int, of_type: str = "i64") -> NewValue:
        if (number, of_type) not in self._constants:
            self._constants[number, of_type] = self._start.constant(number, of_type)
        return self._constants[number, of_type]

    def move(self, buffer: Buffer, start: int) -> None:
        for tile in buffer.tiles if start != buffer.start else ():
            anchor = self.code.anchor(tile)
            assert anchor
            address = self.constant(anchor.address + start - buffer.start)
            self.rewriter.set_operand(anchor.op, anchor.position, address)

    def trip(self, here: Builder, loop: Loop, counter: Operand) -> Operand:
        """Counted from 0, for a loop whose step is a constant."""
        lower, step = (self.code.integers.constant(v) for v in (loop.lower, loop.step))
        if lower != 0:
            start = loop.lower if lower is None else self.constant(lower, "index")
            counter = here.arith("subi", counter, start, "elapsed")
        if step and step != 1:
            counter = here.arith("divsi", counter, self.constant(step, "index"), "trip")
        return counter

    def as_i64(self, here: Builder, index: Operand) -> Operand:
        return here.value(
            f"{index.name}_i64", f"arith.index_cast {index.name} : index to i64", "i64"
        )

    def if_it_runs(self, here: Builder, loop: Loop) -> Builder:
        """A place for what only a loop that makes some trip may do."""
        if self.code.integers.trip_count(loop):
            return here
        return here.branch(here.compare("slt", loop.lower, loop.upper, "runs"))

    def clone_load(
        self,
        here: Builder,
        load: Op,
        computation: list[Op],
        mapping: dict[Value, Operand],
        address: Operand,
    ) -> None:
        """With the ops that make its operands, and into a tile at that address."""
        tile = self.code.touches[load][0].tile
        assert tile.op
        for op in computation:
            if op is not tile.op:
                here.clone(op, mapping, "_early")
        own = {**mapping, tile.op.operands[0]: address}
        here.clone(tile.op, own, "_early")
        here.clone(load, {**mapping, tile: own[tile]})

    def source(self) -> Source:
        self.rewriter.at_start(self.code.body).items[:0] = self._start.items
        return self.rewriter.source()


def emit(simulation: Simulation, schedule: Schedule) -> Source:
    return _Emitter(simulation, schedule).source()


class _Emitter:
    def __init__(self, simulation: Simulation, schedule: Schedule) -> None:
        self._simulation, self._code, self._schedule = simulation, simulation.code, schedule
        self._addressing = Addressing(self._code)
        self._rewriter, self._constant = self._addressing.rewriter, self._addressing.constant
        self._slots: dict[tuple[Operand, int], Operand] = {}
        self._first_loads: dict[Op, list[Op]] = {}
        for load in sorted(schedule.prefetched, key=lambda load: load.start):
            self._first_loads.setdefault(load.parent or load, []).append(load)

    def source(self) -> Source:
        schedule = self._schedule
        for buffer, start in schedule.addresses.items():
            if buffer in schedule.slots:
                self._rotate(buffer)
            else:
                self._addressing.move(buffer, start)
        early = {load.block for load in schedule.prefetched}
        for block in self._code.of_block:
            if block in schedule.order or block in early:
                self._reorder(block)
        for loop in list(self._first_loads):
            self._load_for_first_trip(loop, self._rewriter.before(loop))
        return self._addressing.source()

    def _slot_start(self, here: Builder, buffer: Buffer, counter: Operand) -> Operand:
        """Where the buffer starts in the trip that has this counter."""
        loop, count = self._simulation.rotations[buffer], self._schedule.slots[buffer]
        if (counter, count) not in self._slots:
            trip = self._addressing.trip(here, loop, counter)
            slot = here.arith("remui", trip, self._constant(count, "index"), "slot")
            self._slots[counter, count] = self._addressing.as_i64(here, slot)
        offset = here.arith(
            "muli", self._slots[counter, count], self._constant(buffer.size), "offset"
        )
        return here.arith("addi", self._constant(self._schedule.addresses[buffer]), offset, "addr")

    def _inside(self, here: Builder, start: Operand, distance: int) -> Operand:
        return here.arith("addi", start, self._constant(distance), "addr") if distance else start

    def _rotate(self, buffer: Buffer) -> None:
        loop = self._simulation.rotations[buffer]
        here = self._rewriter.at_start(loop.body)
        addresses = {0: self._slot_start(here, buffer, loop.counter)}
        for tile in buffer.tiles:
            anchor = self._code.anchor(tile)
            assert anchor
            distance = anchor.address - buffer.start
            if distance not in addresses:
                addresses[distance] = self._inside(here, addresses[0], distance)
            if loop.op.start < anchor.op.start < loop.op.end:
                self._rewriter.set_operand(anchor.op, anchor.position, addresses[distance])
            else:
                mapping = {anchor.op.operands[0]: addresses[distance]}
                here.clone(anchor.op, mapping, "_slot")
                self._rewriter.replace_uses(tile, mapping[tile])

    def _reorder(self, block: Block) -> None:
        """What only names something goes just before the first statement that needs it."""
        code, order = self._code, self._simulation.statements(block, self._schedule)
        rank = {op: place for place, op in enumerate(order)}
        inner_names = {v.name.partition("#")[0] for op in order for v in _defined_inside(op)}
        for is_fixed, group in groupby(block.ops, self._is_fixed):
            ops = list(group)
            written = [op for op in ops if code.is_statement(op)]
            wanted = sorted(written, key=rank.__getitem__)
            changed = [
                old
                for old, new in zip(written, wanted, strict=True)
                if old is not new or old in self._schedule.prefetched
            ]
            if is_fixed or not changed:
                continue
            moving = ops[ops.index(changed[0]) : ops.index(changed[-1]) + 1]
            here, first, last = self._rewriter.before(moving[0]), moving[0].start, moving[-1].start
            for op in _with_operands(moving, [op for op in wanted if first <= op.start <= last]):
                if op in self._schedule.prefetched:
                    self._prefetch(op, here)
                    continue
                self._load_for_first_trip(op, here)
                here.move(op)
                if any(value.name.partition("#")[0] in inner_names for value in op.results):
                    self._rewriter.rename_results(op, "_moved")

    def _is_fixed(self, op: Op) -> bool:
        return op in self._code.fences or self._code.module.facts(op).terminates

    def _load_for_first_trip(self, op: Op, here: Builder) -> None:
        loop, loads = loop_of(op), self._first_loads.pop(op, [])
        if loop and loads:
            here = self._addressing.if_it_runs(here, loop)
            for load in loads:
                self._load_for(here, load, loop, None)

    def _prefetch(self, load: Op, here: Builder) -> None:
        """Each trip loads for the next, if there is one."""
        loop = loop_of(load.parent)
        assert loop
        self._rewriter.erase(load)
        following = here.arith("addi", loop.counter, loop.step, "next")
        goes_on = here.compare("slt", following, loop.upper, "goes_on")
        self._load_for(here.branch(goes_on), load, loop, following)

    def _load_for(self, here: Builder, load: Op, loop: Loop, counter: Operand | None) -> None:
        tile = self._code.touches[load][0].tile
        buffer, anchor = self._simulation.flow.buffers[tile], self._code.anchor(tile)
        assert anchor
        start: Operand = self._constant(self._schedule.addresses[buffer])
        if counter:
            start = self._slot_start(here, buffer, counter)
        address = self._inside(here, start, anchor.address - buffer.start)
        computation = self._code.computation_of(load, loop, loop.counter) or []
        mapping: dict[Value, Operand] = {loop.counter: counter or loop.lower}
        self._addressing.clone_load(here, load, computation, mapping, address)


def _defined_inside(op: Op) -> Iterator[Value]:
    for holder in (op, *op.walk()):
        yield from (value for block in holder.blocks() for value in block.arguments)
        if holder is not op:
            yield from holder.results


def _with_operands(ops: list[Op], statements: list[Op]) -> Iterator[Op]:
    """All the ops: the statements in the order given, each after the ops that it needs."""
    waiting = set(ops)
    for statement in statements:
        needed = [statement]
        waiting.discard(statement)
        for op in needed:
            for value in (value for inner in (op, *op.walk()) for value in inner.operands):
                if value.op in waiting and value.op:
                    waiting.remove(value.op)
                    needed.append(value.op)
        yield from sorted(needed[1:], key=lambda op: op.start)
        yield statement
    yield from (op for op in ops if op in waiting)
