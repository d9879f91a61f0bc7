"""The sets of tiles through which data flows. Each such buffer can move only as a whole.

A front end says that two tiles are one value only by giving them the same address, and it gives
that address to unrelated tiles too. Reaching definitions tell the two cases apart: a read joins
its tile to the tile of every write whose bytes it may see.

    %a = alloc_tile addr = 0    tload -> %a      one buffer: %a and %b
    %b = alloc_tile addr = 0    tstore %b
    %c = alloc_tile addr = 0    tload -> %c      another: %c
"""

from bisect import bisect_left
from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from ptosched.ir.ops import Block, Op, Value
from ptosched.passes.tiles.statements import SPACES, Span, Statements, Touch
from ptosched.pto.pipes import pipetable
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.control import Branch, Loop, branch_of, loop_of
from ptosched.pto.semantics.ops import memory_operands
from ptosched.pto.semantics.valid_shapes import SETS_VALID_SHAPE

FAR_AWAY = 1 << 24
"""From here on lie the tiles that a rewrite has set apart, until they are placed."""
_UNWRITTEN = -1
_READS_ONLY_THE_SHAPE = (SETS_VALID_SHAPE, "pto.get_validshape", "scf.yield", "scf.for")


@dataclass(eq=False, repr=False)
class Buffer:
    """`space` is empty for a popped tile, which lies in its FIFO."""

    space: str
    start: int
    size: int
    tiles: list[Value]
    touches: list[Touch] = field(default_factory=list)
    live_into: set[Op] = field(default_factory=set)
    """The loops at the start of whose trips it may hold data."""
    is_unwritten: bool = False
    """Some of the bytes that are read may never have been written, and so must stay."""
    escapes: bool = False
    """An op uses it in a way that is not followed, at any time."""
    is_anchored: bool = True

    @property
    def is_movable(self) -> bool:
        is_held = self.is_unwritten or self.escapes
        return self.space in SPACES and self.is_anchored and not is_held

    @property
    def is_set_apart(self) -> bool:
        return self.start >= FAR_AWAY

    @property
    def is_resident(self) -> bool:
        """It has a slot for each trip of the loop that fills it."""
        return self.is_set_apart and bool(self.touches and self.touches[0].part_values)

    @property
    def name(self) -> str:
        return self.tiles[0].name


class _Write(NamedTuple):
    """`time` counts the touches that the analysis has visited."""

    tile: Value | None
    time: int


class _State(NamedTuple):
    """The writes that each cell may hold, and when each part of a tile was last replaced."""

    cells: ChainMap[Hashable, frozenset[_Write]]
    parts: ChainMap[Hashable, int]

    def fork(self) -> "_State":
        return _State(self.cells.new_child(), self.parts.new_child())

    def join(self, forks: list["_State"]) -> None:
        """Become any one of the forks."""
        cells = {cell for fork in forks for cell in fork.cells.maps[0]}
        self.cells.update(
            {c: frozenset().union(*(f.cells.get(c, _NOTHING) for f in forks)) for c in cells}
        )
        parts = {part for fork in forks for part in fork.parts.maps[0]}
        self.parts.update({p: min(f.parts.get(p, _UNWRITTEN) for f in forks) for p in parts})


_NOTHING = frozenset([_Write(None, _UNWRITTEN)])


class Dataflow:
    def __init__(self, code: Statements) -> None:
        self.code = code
        self._links: set[tuple[Value, Value]] = set()
        self._unwritten: set[Value] = set()
        self._live_into: dict[Value, set[Op]] = defaultdict(set)
        self._time = 0
        self._trip_starts: dict[Op, int] = {}
        self._in_first_trip: dict[Hashable, bool] = {}
        self._decided_by_trip: set[Hashable] = set()
        self._touches = [t for op in code.of_block[code.body] for t in code.touches[op]]
        cuts: dict[str, set[int]] = defaultdict(set)
        for touch in self._touches:
            cuts[self._space(touch.tile)].update(end for span in touch.spans for end in span)
        self._cuts = {space: sorted(own) for space, own in cuts.items()}
        self._block(code.body, _State(ChainMap(), ChainMap()))

    @cached_property
    def values(self) -> dict[Value, Buffer]:
        """The buffer of each tile, with the result of an op in place apart from its source."""
        return self._buffers(keep_in_place=False)

    @cached_property
    def buffers(self) -> dict[Value, Buffer]:
        """The same, with every op that works in place still doing so."""
        return self._buffers(keep_in_place=True)

    def _space(self, tile: Value) -> str:
        handle = self.code.kernel.handle(tile)
        return handle.space if handle and tile in self.code.extents else ""

    def _block(self, block: Block, state: _State) -> None:
        for op in self.code.of_block[block]:
            if loop := loop_of(op):
                self._loop(loop, state)
            elif branch := branch_of(op):
                self._branch(branch, state)
            elif op.regions:
                self._block(op.blocks()[0], state)
            else:
                self._time += 1
                touches = self.code.touches[op]
                for touch in (touch for touch in touches if touch.reads):
                    self._read(touch, state)
                scratch = memory_operands(self.code.module, op).scratch
                for touch in (t for t in touches if t.writes and t.operand is not scratch):
                    self._write(touch, state)

    def _loop(self, loop: Loop, state: _State) -> None:
        """The first trip is followed on its own, since it often starts what the others add to."""
        trips, trip = self.code.integers.trip_count(loop), (loop.counter, "trip")
        may_be_skipped = not trips
        for number in range(3):
            if (number == trips and number) or (number == 2 and trip not in self._decided_by_trip):
                break
            self._time += 1
            self._trip_starts[loop.op], self._in_first_trip[trip] = self._time, number == 0
            after = state.fork()
            self._block(loop.body, after)
            state.join([after, state.fork()] if number or may_be_skipped else [after])
        del self._trip_starts[loop.op], self._in_first_trip[trip]

    def _branch(self, branch: Branch, state: _State) -> None:
        holds, forks = self._condition(branch.condition), []
        for taken, arm in ((True, branch.then), (False, branch.otherwise)):
            if holds in (None, taken):
                forks.append(state.fork())
                if arm:
                    self._block(arm, forks[-1])
        state.join(forks)

    def _condition(self, condition: Value) -> bool | None:
        """As far as it is known in which loops this is the first trip."""
        op, integers = condition.op, self.code.integers
        if op is None or op.name != "arith.cmpi" or len(op.operands) != 2:
            return None
        predicate = arithmetic.predicate(self.code.module.header(op))
        difference = integers.affine(op.operands[0]).minus(integers.affine(op.operands[1]))
        trips = [unknown.identity for unknown, factor in difference.terms if factor > 0]
        if predicate not in ("eq", "ne") or difference.constant or not trips:
            return None
        if len(trips) < len(difference.terms) or not all(t in self._in_first_trip for t in trips):
            return None
        self._decided_by_trip.update(trips)
        return all(self._in_first_trip[trip] for trip in trips) == (predicate == "eq")

    def _cells(self, touch: Touch) -> Iterator[Hashable]:
        space = self._space(touch.tile)
        for start, end in touch.spans:
            cuts = self._cuts[space]
            yield from ((space, n) for n in range(bisect_left(cuts, start), bisect_left(cuts, end)))

    def _read(self, touch: Touch, state: _State) -> None:
        replaced = state.parts.get(touch.part, _UNWRITTEN)
        for loop, start in self._trip_starts.items():
            # In another trip, the same values may have stood for another part.
            if replaced < start and any(loop.start < v.start < loop.end for v in touch.part_values):
                replaced = _UNWRITTEN
        seen = set().union(*(state.cells.get(cell, _NOTHING) for cell in self._cells(touch)))
        for write in (write for write in seen if write.time >= replaced):
            if write.tile is None:
                self._unwritten.add(touch.tile)
            else:
                self._links.add((touch.tile, write.tile))
            entered = (loop for loop, start in self._trip_starts.items() if write.time < start)
            self._live_into[touch.tile].update(entered)

    def _write(self, touch: Touch, state: _State) -> None:
        write = frozenset([_Write(touch.tile, self._time)])
        if touch.replaces and touch.part is not None:
            state.parts[touch.part] = self._time
        for cell in self._cells(touch):
            is_whole = touch.replaces and touch.part is None
            state.cells[cell] = write if is_whole else write | state.cells.get(cell, _NOTHING)

    def _ties(self, keep_in_place: bool) -> Iterator[tuple[Value, Value]]:
        """Between the tiles of one op."""
        for op in (op for op in self.code.touches if not op.regions):
            for first, second in combinations(self.code.touches[op], 2):
                if first.operand is second.operand or (
                    (keep_in_place or _works_only_in_place(op)) and self._overlap(first, second)
                ):
                    yield first.tile, second.tile

    def _overlap(self, first: Touch, second: Touch) -> bool:
        if not (first.spans and second.spans) or self._space(first.tile) != self._space(
            second.tile
        ):
            return False
        return first.spans[0][0] < second.spans[-1][1] and second.spans[0][0] < first.spans[-1][1]

    def _buffers(self, keep_in_place: bool) -> dict[Value, Buffer]:
        tiles = dict.fromkeys([*self.code.extents, *(touch.tile for touch in self._touches)])
        buffers: dict[Value, Buffer] = {}
        for group in _components(tiles, [*self._links, *self._ties(keep_in_place)]):
            buffers.update(dict.fromkeys(group, self._buffer(group)))
        for touch in self._touches:
            buffers[touch.tile].touches.append(touch)
        return {tile: buffers[tile] for tile in tiles}

    def _buffer(self, tiles: list[Value]) -> Buffer:
        code, space = self.code, self._space(tiles[0])
        extents: list[Span] = [code.extents.get(tile, (0, 0)) for tile in tiles]
        start, end = min(low for low, _ in extents), max(high for _, high in extents)
        unit = pipetable.alignment(space)
        start -= start % unit
        buffer = Buffer(space, start, end - start + -end % unit, tiles)
        buffer.live_into = {loop for tile in tiles for loop in self._live_into.get(tile, ())}
        # That every slot of a resident buffer gets filled is beyond this analysis.
        buffer.is_unwritten = not (self._unwritten.isdisjoint(tiles) or buffer.is_set_apart)
        buffer.escapes = any(map(self._escapes, tiles))
        room = pipetable.room(code.kernel.target(code.function), space) or 0
        buffer.is_anchored = buffer.size <= room and all(map(code.anchor, tiles))
        return buffer

    def _escapes(self, tile: Value) -> bool:
        kernel, views = self.code.kernel, [tile]
        for view in views:
            for user in view.users:
                if self.code.module.facts(user).pure:
                    views += [result for result in user.results if kernel.handle(result)]
                elif user.name in _READS_ONLY_THE_SHAPE:
                    continue
                elif not kernel.work(user).steps or user.name == "pto.set_quant_vector":
                    return True
        return False


def _works_only_in_place(op: Op) -> bool:
    """The library adds to the result's own bytes, or picks another form by the addresses."""
    return op.name.endswith(".acc") or op.name in ("pto.tfillpad", "pto.tinsert", "pto.tmov")


def _components(nodes: Iterable[Value], links: list[tuple[Value, Value]]) -> Iterator[list[Value]]:
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    for first, second in links:
        neighbours[first].append(second)
        neighbours[second].append(first)
    seen: set[Value] = set()
    for node in nodes:
        if node not in seen:
            seen.add(node)
            group = [node]
            for member in group:
                found = {other for other in neighbours[member] if other not in seen}
                seen |= found
                group += found
            yield sorted(group, key=lambda tile: tile.start)
