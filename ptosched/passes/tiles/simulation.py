"""Quick times for a schedule that is not written yet, as if its flags were perfect.

Long loops run a few trips, each of which stands for several. Every arm of a branch runs: for some
trips in a row, or else for its share of the time. So the times serve only to compare schedules.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ptosched.ir.ops import Block, Op
from ptosched.passes.sync.costs import Costs
from ptosched.passes.tiles.buffers import Buffer, Dataflow
from ptosched.pto.pipes.pipetable import ALL, PIPES
from ptosched.pto.pipes.signals import Barrier
from ptosched.pto.semantics.control import Loop, branch_of, loop_of
from ptosched.pto.semantics.valid_shapes import SETS_VALID_SHAPE

_CELLS = 8
"""For each buffer: no fewer than its slots, or than the trips that are run."""
_ASSUMED_TRIPS = 8
_TRIPS_RUN = (6, 4, 3, 2)
_TRIPS_ON_A_PATH = 4
_VISITS = 400
_VISITS_PER_STATEMENT = 8
_GLOBAL_NEIGHBOURS = 24
_LOCAL_NEIGHBOURS = 96
_SCALAR = PIPES.index("S")
_COPY_PIPES = [PIPES.index(pipe) for pipe in ("MTE2", "MTE3", "FIX")]
_EVERY_PIPE = -1


@dataclass
class Schedule:
    """What is not listed stays as it is written. A buffer's slots lie one after the other."""

    order: dict[Block, list[Op]] = field(default_factory=dict)
    prefetched: set[Op] = field(default_factory=set)
    """Loads that run one trip early."""
    slots: dict[Buffer, int] = field(default_factory=dict)
    addresses: dict[Buffer, int] = field(default_factory=dict)


class Visit(NamedTuple):
    """One run of a step. Each use is a buffer's number, the trip that picks its slot, and whether
    it is written. `rivals` are the statements that it follows in global memory."""

    pipe: int
    cycles: float
    uses: list[tuple[int, int, bool]]
    statement: int
    rivals: list[int]
    is_optional: bool = False
    """It is in a branch whose other arm does nothing."""


def on_a_busy_chip(visits: list[Visit]) -> list[Visit]:
    """Copies take twice as long. What pays both so and as it is does not hang on the model."""
    return [v._replace(cycles=2 * v.cycles) if v.pipe in _COPY_PIPES else v for v in visits]


class Simulation:
    def __init__(self, flow: Dataflow, costs: Costs) -> None:
        self.flow, self.code, self.costs = flow, flow.code, costs
        self.buffers = [b for b in dict.fromkeys(flow.buffers.values()) if b.touches]
        self.numbers = {buffer: number for number, buffer in enumerate(self.buffers)}
        self.rotations = {b: loop for b in self.buffers if (loop := self._rotation(b))}
        """The loop by whose trips each buffer could rotate."""
        self._resident = {self.numbers[b]: _CELLS for b in self.buffers if b.is_resident}
        leaves = [op for op in self.code.ops if self.code.is_statement(op) and not op.regions]
        self._leaves = {op: number for number, op in enumerate(leaves)}
        branches = (op for op in self.code.ops if branch_of(op) and self.code.is_statement(op))
        one_armed = (op for op in branches if len(self._arms(op, None)) == 1)
        self._optional = {inner for op in one_armed for inner in op.walk()}
        self._rivals = self._global_rivals()
        self._trips_run: dict[Op, int] = {}
        for op in self.code.of_block[self.code.body]:
            self._choose_trips(op)

    def trips(self, loop: Loop) -> int:
        trips = self.costs.trip_count(loop)
        return _ASSUMED_TRIPS if trips is None else trips

    def statements(self, block: Block, schedule: Schedule) -> list[Op]:
        return schedule.order.get(block) or self.code.of_block[block]

    def whole(self, schedule: Schedule) -> list[Visit]:
        return list(self.visits(self.statements(self.code.body, schedule), schedule, {}))

    def visits(
        self,
        ops: Iterable[Op],
        schedule: Schedule,
        trips: Mapping[Op, int],
        weight: float = 1,
        path: int | None = None,
    ) -> Iterator[Visit]:
        """`path` picks one way through the branches that are not in a further loop."""
        for op in ops:
            if loop := loop_of(op):
                yield from self._loop(loop, schedule, trips, weight)
            elif op.regions:
                arms = self._arms(op, path)
                for arm, inner_path in arms:
                    inner = self.statements(arm, schedule)
                    yield from self.visits(inner, schedule, trips, weight / len(arms), inner_path)
            else:
                yield from self._steps(op, trips, weight)

    def ends(
        self,
        visits: Iterable[Visit],
        slots: Mapping[Buffer, int],
        overlaps: Mapping[int, list[int]] | None = None,
        backwards: bool = False,
    ) -> list[float]:
        """When each visit ends. Buffers share no bytes but those of `overlaps`.

        `backwards` is for visits in reverse, and gives the time that each needs to the end.
        """
        counts = self._resident | {self.numbers[buffer]: count for buffer, count in slots.items()}
        written, used, done = (defaultdict[int, float](float) for _ in range(3))
        free, ends, overlaps = [0.0] * len(PIPES), [], overlaps or {}
        for pipe, cycles, uses, statement, rivals, _ in visits:
            if pipe == _EVERY_PIPE or (backwards and pipe == _SCALAR):
                time = max(free)
            else:
                time = free[pipe] if backwards else max(free[pipe], free[_SCALAR])
            cells = [(n * _CELLS + trip % counts.get(n, 1), writes) for n, trip, writes in uses]
            for cell, writes in cells:
                time = max(time, used[cell] if writes else written[cell])
                if writes and cell in overlaps:
                    time = max(time, *(used[other] for other in overlaps[cell]))
            if backwards:
                time = max(time, done[statement])
            elif rivals:
                time = max(time, *(done[rival] for rival in rivals))
            time += cycles
            done.update(dict.fromkeys(rivals if backwards else [statement], time))
            if pipe == _EVERY_PIPE:
                free = [time] * len(PIPES)
            free[pipe] = time
            for cell, writes in cells:
                used[cell] = max(used[cell], time)
                if writes:
                    written[cell] = time
            ends.append(time)
        return ends

    def cycles(self, visits: Iterable[Visit], slots: Mapping[Buffer, int]) -> float:
        """If no two buffers shared a byte."""
        return max(self.ends(visits, slots), default=0)

    def placed_cycles(self, visits: Iterable[Visit], schedule: Schedule) -> float:
        """Only the buffers that the schedule has addresses for count as sharing bytes."""
        cells = [
            (b.space, start + slot * b.size, b.size, self.numbers[b] * _CELLS + slot)
            for b, start in schedule.addresses.items()
            for slot in range(schedule.slots.get(b, 1))
        ]
        return max(self.ends(visits, schedule.slots, _overlaps(cells)), default=0)

    def _loop(
        self, loop: Loop, schedule: Schedule, outer: Mapping[Op, int], weight: float
    ) -> Iterator[Visit]:
        run, body = self._trips_run[loop.op], self.statements(loop.body, schedule)
        if not run:
            return
        weight *= self.trips(loop) / run
        early = [op for op in body if op in schedule.prefetched]
        yield from self.visits(early, schedule, {**outer, loop.op: 0}, weight)
        paths = self._paths(loop.body)
        for trip in range(run):
            path = trip * paths // run if run >= 2 * paths else None
            for op in body:
                trips = {**outer, loop.op: trip + 1 if op in early else trip}
                if trips[loop.op] < run:
                    yield from self.visits([op], schedule, trips, weight, path)

    def _paths(self, block: Block) -> int:
        """How many it takes to run each arm. Arms that only compute run together."""
        branches = (op for op in self.code.of_block[block] if branch_of(op))
        return max((sum(map(self._paths, self._apart(op))) or 1 for op in branches), default=1)

    def _apart(self, op: Op) -> list[Block]:
        is_apart = branch_of(op) and self.code.global_accesses[op]
        return [arm for arm in op.blocks() if self.code.of_block[arm]] if is_apart else []

    def _arms(self, op: Op, path: int | None) -> list[tuple[Block, int | None]]:
        ways = [(arm, inner) for arm in self._apart(op) for inner in range(self._paths(arm))]
        if ways and path is not None:
            return [ways[path % len(ways)]]
        return [(arm, None) for arm in op.blocks() if self.code.of_block[arm]]

    def _steps(self, op: Op, trips: Mapping[Op, int], weight: float) -> Iterator[Visit]:
        number, rivals = self._leaves[op], self._rivals.get(op, [])
        if self.code.kernel.signal(op) == Barrier(ALL):
            yield Visit(_EVERY_PIPE, 0, [], number, [])
        for step in self.code.kernel.work(op).steps:
            uses = []
            for touch in self.code.touches[op]:
                if touch.pipe == step.pipe and (touch.reads or touch.writes):
                    buffer = self.flow.buffers[touch.tile]
                    loop = loop_of(op.parent) if buffer.is_resident else self.rotations.get(buffer)
                    trip = trips.get(loop.op, 0) if loop else 0
                    uses.append((self.numbers[buffer], trip, touch.writes))
            cycles = weight * self.costs.cycles(step)
            yield Visit(PIPES.index(step.pipe), cycles, uses, number, rivals, op in self._optional)

    def _choose_trips(self, nest: Op) -> None:
        """As many as keep the visits in proportion to the size of the code."""
        ops = [op for op in (nest, *nest.walk()) if self.code.is_statement(op)]
        loops = [loop for op in ops if (loop := loop_of(op))]
        for most in _TRIPS_RUN if loops else ():
            for loop in loops:
                wanted = max(most, min(most, _TRIPS_ON_A_PATH) * self._paths(loop.body))
                self._trips_run[loop.op] = min(wanted, self.trips(loop))
            if self._count(nest) <= max(_VISITS, _VISITS_PER_STATEMENT * len(ops)):
                break

    def _count(self, op: Op) -> int:
        inner = (self._count(s) for block in op.blocks() for s in self.code.of_block[block])
        return sum(inner) * self._trips_run.get(op, 1) if op.regions else 1

    def _rotation(self, buffer: Buffer) -> Loop | None:
        """The innermost loop that holds all of its lives, if several pipes use it."""
        pipes = {touch.pipe for touch in buffer.touches if touch.reads or touch.writes}
        if not buffer.is_movable or buffer.is_resident or len(pipes) < 2:
            return None
        last = buffer.touches[-1].op
        for loop in self.code.loops_around(buffer.touches[0].op):
            is_counted = (self.code.integers.constant(loop.step) or 0) > 0 and self.trips(loop) > 1
            has_index = self.code.module.type_of(loop.counter) == "index"
            holds_all = last.start < loop.op.end and loop.op not in buffer.live_into
            if is_counted and has_index and holds_all and self._can_readdress(buffer, loop):
                return loop
        return None

    def _can_readdress(self, buffer: Buffer, loop: Loop) -> bool:
        """A tile that is allocated before the loop has to be allocated again inside it."""
        for tile in buffer.tiles:
            anchor = self.code.anchor(tile)
            if anchor is None or tile.op is None or tile.op.name != "pto.alloc_tile":
                return False
            if not loop.op.start < anchor.op.start < loop.op.end:
                inside = (loop.op.start < user.start < loop.op.end for user in tile.users)
                is_reshaped = any(user.name == SETS_VALID_SHAPE for user in tile.users)
                if anchor.op is not tile.op or is_reshaped or not all(inside) or not tile.users:
                    return False
        return True

    def _global_rivals(self) -> dict[Op, list[int]]:
        code, rivals = self.code, defaultdict[Op, list[int]](list)
        workers = [op for op in self._leaves if code.global_accesses[op]]
        for position, later in enumerate(workers):
            for earlier in workers[max(0, position - _GLOBAL_NEIGHBOURS) : position]:
                if code.kernel.work(earlier).steps[0].pipe == code.kernel.work(later).steps[0].pipe:
                    continue
                if code.conflict_in_global_memory(earlier, later):
                    rivals[later].append(self._leaves[earlier])
                around = (loop for loop in code.loops_around(earlier) if later.start < loop.op.end)
                loop = next(around, None)
                if loop and code.conflict_in_global_memory(later, earlier, loop):
                    rivals[earlier].append(self._leaves[later])
        return rivals


def _overlaps(cells: Sequence[tuple[str, int, int, int]]) -> dict[int, list[int]]:
    """Of the cells that share bytes with each, those nearest to it in the text."""
    found: dict[int, list[int]] = defaultdict(list)
    recent: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
    for space, start, size, cell in sorted(cells, key=lambda cell: cell[3]):
        for low, high, other in recent[space][-_LOCAL_NEIGHBOURS:]:
            if low < start + size and start < high:
                found[cell].append(other)
                found[other].append(cell)
        recent[space].append((start, start + size, cell))
    return dict(found)
