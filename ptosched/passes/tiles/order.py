"""A better order for the statements of each block, from the scheduler that all targets share.

    tload -> %a                 tload -> %a
    tci -> %i    (on S)         tload -> %b
    tload -> %b                 tci -> %i

Buffers stand for its registers, so an order is free of the addresses that the tiles had.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ptosched.ir.ops import Block, Op, Value
from ptosched.passes.tiles.buffers import Buffer
from ptosched.passes.tiles.simulation import Schedule, Simulation, Visit, on_a_busy_chip
from ptosched.passes.tiles.statements import SPACES
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.pipetable import PIPES
from ptosched.pto.semantics.control import loop_of
from ptosched.pto.semantics.valid_shapes import SETS_VALID_SHAPE
from ptosched.sched import search
from ptosched.sched.graph import Edge
from ptosched.sched.instr import Instr, Reg
from ptosched.sched.model import Model, Reservation, SchedClass
from ptosched.sched.regions import Region
from ptosched.sched.search.problem import Problem
from ptosched.sched.timing import Bound, Step

_WINDOW = 64
_TRIPS = 3
# The list scheduler keeps a table of cycles, so it gets a coarse clock: the longest is this long.
_TICKS = 24
_BUDGET_PER_VISIT = 0.014
_WORTH_MOVING = 1.002
_MODEL = Model("pipes", "", len(PIPES), dict.fromkeys(PIPES, 1), {}, {}, {}, SchedClass("unknown"))


def choose_order(simulation: Simulation, slots: dict[Buffer, int], effort: int) -> Schedule:
    """Inner blocks first, since the time of a loop depends on their order."""
    schedule, code = Schedule(slots=slots), simulation.code
    for block, statements in reversed(code.of_block.items()):
        order: list[Op] = []
        for is_fence, group in groupby(statements, code.fences.__contains__):
            ops = list(group)
            for first in range(0, len(ops), _WINDOW):
                window = ops[first : first + _WINDOW]
                is_fixed = is_fence or len(window) < 2
                order += window if is_fixed else _Stretch(simulation, schedule, window).best(effort)
        if order != statements:
            schedule.order[block] = order
    return schedule


class _Stretch:
    """Neighbouring statements with no fence among them. It is their `RegionSimulator` too."""

    def __init__(self, simulation: Simulation, schedule: Schedule, ops: list[Op]) -> None:
        self._simulation, self._code, self._ops = simulation, simulation.code, ops
        self._slots = schedule.slots
        self._block: Block = ops[0].block
        loop = loop_of(self._block.parent)
        is_whole_body = len(ops) == len(self._code.of_block[self._block])
        self.trips = min(_TRIPS, simulation.trips(loop)) if loop and is_whole_body else 1
        self._visits: list[list[list[Visit]]] = [
            [list(simulation.visits([op], schedule, {loop.op: trip} if loop else {})) for op in ops]
            for trip in range(max(self.trips, 1))
        ]
        self.work = sum(len(visits) for trip in self._visits for visits in trip)

    def cycles(self, order: Sequence[int]) -> int:
        visits = (visit for trip in self._visits for node in order for visit in trip[node])
        return round(self._simulation.cycles(visits, self._slots))

    objective = cycles

    def bound(self) -> Bound:
        busy = [0.0] * len(PIPES)
        for visit in (visit for trip in self._visits for own in trip for visit in own):
            busy[visit.pipe] += visit.cycles
        return Bound(round(max(busy)), "port", PIPES[busy.index(max(busy))])

    def steps(self, order: Sequence[int]) -> list[Step]:
        ends = (self.cycles(order[:position]) for position in range(len(order)))
        return [Step(node, cycle) for node, cycle in zip(order, ends, strict=True)]

    def best(self, effort: int) -> list[Op]:
        written = self.cycles(range(len(self._ops)))
        if written <= _WORTH_MOVING * self.bound().cycles:
            return self._ops
        registers = [self._registers(op) for op in self._ops]
        target = self._code.kernel.target(self._code.function)
        problem = Problem(
            Region(self._instrs(registers)),
            _MODEL,
            self._live_out(),
            limits={space: pipetable.room(target, space) or 0 for space in SPACES},
            extra_edges=self._edges(),
        )
        problem.timing = self
        budget = search.Budget.of(
            effort, _BUDGET_PER_VISIT * min(self.work, 2 * len(self._ops) + 20)
        )
        order = search.schedule(problem, budget, self._loses_nothing_on_a_busy_chip()).after.order
        if self.cycles(order) * _WORTH_MOVING > written:
            return self._ops
        return [self._ops[node] for node in order]

    def _loses_nothing_on_a_busy_chip(self) -> search.Accepts:
        slowed = [list(map(on_a_busy_chip, trip)) for trip in self._visits]

        def cycles(order: Sequence[int]) -> float:
            visits = (visit for trip in slowed for node in order for visit in trip[node])
            return self._simulation.cycles(visits, self._slots)

        written = cycles(range(len(self._ops)))
        return lambda order: cycles(order) <= written

    def _instrs(self, registers: list[tuple[list[Reg], list[Reg]]]) -> list[Instr]:
        times = [self._simulation.cycles(visits, self._slots) for visits in self._visits[0]]
        instrs, tick = [], max(times) / _TICKS or 1
        for op, time, visits, (uses, defs) in zip(
            self._ops, times, self._visits[0], registers, strict=True
        ):
            ticks = max(1, round(time / tick))
            pipe = PIPES[max(visits, key=lambda visit: visit.cycles).pipe] if visits else ""
            reserves = (Reservation(pipe, 1, ticks),) if pipe else ()
            latency = ticks if pipe else 0
            timing = SchedClass(f"{pipe} for {ticks}", latency, latency, len(reserves), reserves)
            instrs.append(Instr(op.name, 0, "schedulable", timing, tuple(uses), tuple(defs)))
        return instrs

    def _register(self, buffer: Buffer) -> Reg:
        """Buffers that cannot move may share bytes, and so count as one."""
        if buffer.is_movable:
            return Reg(buffer.name, pressure_set=buffer.space, width=buffer.size, identity=buffer)
        return Reg(buffer.space) if buffer.space else Reg(buffer.name, identity=buffer)

    def _registers(self, statement: Op) -> tuple[list[Reg], list[Reg]]:
        """What it reads and what it writes: buffers, valid shapes, and numbers."""
        uses, defs = [], [Reg(value.name, "value", identity=value) for value in statement.results]
        for touch in self._code.touches[statement]:
            buffer = self._simulation.flow.buffers[touch.tile]
            if touch.writes or not touch.reads:
                defs.append(self._register(buffer))
            if touch.op is not buffer.touches[0].op or touch.reads or buffer.live_into:
                uses.append(self._register(buffer))
        for op in (statement, *statement.walk()):
            for tile in self._code.reshaped_operands(op):
                shape = Reg(tile.name, identity=("shape", tile))
                (defs if op.name == SETS_VALID_SHAPE else uses).append(shape)
            for value in (source for v in op.operands for source in self._sources(v)):
                uses.append(Reg(value.name, "value", identity=value))
        return list(dict.fromkeys(uses)), list(dict.fromkeys(defs))

    def _sources(self, value: Value) -> set[Value]:
        """The results of this stretch's statements that the value is computed from."""
        found, pending, seen = set(), [value], {value}
        for current in pending:
            op = current.op
            if op and op.block is self._block and op.start >= self._ops[0].start:
                if self._code.is_statement(op):
                    found.add(current)
                else:
                    pending += [operand for operand in op.operands if operand not in seen]
                    seen.update(op.operands)
        return found

    def _live_out(self) -> list[Reg]:
        end, flow = self._ops[-1].end, self._simulation.flow
        touched = (flow.buffers[t.tile] for op in self._ops for t in self._code.touches[op])
        around = set(self._ops[0].ancestors())
        return [
            self._register(buffer)
            for buffer in dict.fromkeys(touched)
            if buffer.touches[-1].op.start > end or buffer.live_into & around
        ]

    def _edges(self) -> Iterator[Edge]:
        workers = [(n, op) for n, op in enumerate(self._ops) if self._code.global_accesses[op]]
        for position, (second, later) in enumerate(workers):
            for first, earlier in workers[:position]:
                if self._code.conflict_in_global_memory(earlier, later):
                    yield Edge(first, second, "memory", 0, "may meet in global memory")
