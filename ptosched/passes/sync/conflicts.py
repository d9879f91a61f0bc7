"""Which steps of a function conflict: they may share a byte, and one of them writes it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Set
from typing import NamedTuple

from ptosched.ir.affine import Interval
from ptosched.ir.ops import Op
from ptosched.pto.analysis.dependences import Access, Lag, hull, is_wild, may_meet
from ptosched.pto.analysis.pointers import Addresses
from ptosched.pto.analysis.relations import has_relations
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.outline import Outline, Repeat, highest_first

MAX_LAG = 4
"""The most trips by which a producer may run ahead of its consumer on rotating event ids."""

_MAX_REFUTED = 48
_MAX_OPEN = 256


Doubts = Set[tuple[Op, Op]]
"""Earlier and later ops that the checker cannot tell apart. They count as conflicting."""


class _Extent(NamedTuple):
    space: str
    buffer: Hashable
    bytes: Interval


class Conflicts:
    def __init__(self, outline: Outline, doubts: Doubts) -> None:
        self._outline = outline
        self._in_order = pipetable.in_order(outline.kernel.target(outline.function))
        addresses, kernel = Addresses(outline.kernel, outline.function), outline.kernel
        self._accesses = [
            list(
                dict.fromkeys(
                    Access(place, use.writes)
                    for use in site.step.uses
                    for place in addresses.touched(
                        use, bool(kernel.work(site.step.op).loop_registers)
                    )
                )
            )
            for site in outline.sites
        ]
        self._neighbours = Neighbours(self._accesses)
        self._answers: dict[Hashable, bool] = {}
        steps_of: dict[Op, int] = defaultdict(int)
        self._signals = 0
        for number, site in enumerate(outline.sites):
            steps_of[site.step.op] |= 1 << number
            if kernel.work(site.step.op).waiver == "signal":
                self._signals |= 1 << number
        self._doubted: dict[Op, int] = defaultdict(int)
        for earlier, later in doubts:
            self._doubted[later] |= steps_of[earlier]

    def candidates(self, number: int) -> int:
        """The steps whose bytes lie near enough to this one's to ask about."""
        step = self._outline.sites[number].step
        own = self._outline.on_pipe[step.pipe]
        found = self._neighbours.of(number, ~own) | self._doubted.get(step.op, 0)
        # A signal in a pipe keeps its place among that pipe's ops.
        if step.pipe in self._in_order or self._signals >> number & 1:
            return found & ~own
        return found & ~(own & self._signals)

    def among(self, number: int, steps: int, lag: Lag[Repeat] | None = None) -> Iterator[int]:
        """Those of `steps` that conflict with the later step `number`, latest first.

        With a lag, those that may do so that many trips apart or fewer.
        """
        refuted = 0
        for other in highest_first(steps):
            if refuted >= _MAX_REFUTED or self._within(other, number, lag):
                yield other
            else:
                refuted += 1

    def ever(self, number: int, steps: int, loop: Repeat) -> bool:
        """Whether any of `steps`, from an earlier trip, conflicts with this one."""
        return next(self.among(number, steps, Lag(loop, 1, or_more=True)), None) is not None

    def _within(self, earlier: int, later: int, lag: Lag[Repeat] | None) -> bool:
        if lag is None or lag.trips == 1:
            return self._conflict(earlier, later, lag)
        nearer = (Lag(lag.loop, trips) for trips in range(1, lag.trips))
        return any(self._conflict(earlier, later, each) for each in (*nearer, lag))

    def _conflict(self, earlier: int, later: int, lag: Lag[Repeat] | None) -> bool:
        sites = self._outline.sites
        if self._doubted.get(sites[later].step.op, 0) >> earlier & 1:
            return True
        two_pipes = sites[earlier].step.pipe != sites[later].step.pipe
        return any(
            self._meet(a.place, b.place, lag)
            for a in self._accesses[earlier]
            for b in self._accesses[later]
            if a.place.space == b.place.space
            and (a.writes or b.writes or (two_pipes and a.place.space == "l0c"))
        )

    def _meet(self, a: MemoryRegion, b: MemoryRegion, lag: Lag[Repeat] | None) -> bool:
        key = a, b, lag if b.offset.terms or has_relations(b) else None
        if key not in self._answers:
            self._answers[key] = may_meet(a, b, lag)
        return self._answers[key]


class Neighbours:
    """For the accesses of each step, the steps whose bytes lie near enough to ask about."""

    def __init__(self, accesses: list[list[Access]]) -> None:
        self._accesses = accesses
        self._extents = [[_extent(access.place) for access in own] for own in accesses]
        self._near = self._neighbourhoods()

    def of(self, number: int, other_pipes: int = 0) -> int:
        """One of the two writes, or both read an accumulator and the other is of `other_pipes`."""
        found = 0
        for access, extent in zip(self._accesses[number], self._extents[number], strict=True):
            readers, writers = self._near[extent]
            if access.writes:
                found |= readers
            elif extent.space == "l0c":
                found |= readers & other_pipes
            found |= writers
        return found

    def _neighbourhoods(self) -> dict[_Extent, tuple[int, int]]:
        """For each extent, the readers and the writers of those that it overlaps."""
        users: dict[_Extent, list[int]] = defaultdict(lambda: [0, 0])
        wild: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        in_space: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        roaming = set()
        for number, accesses in enumerate(self._accesses):
            for access, extent in zip(accesses, self._extents[number], strict=True):
                tables = [users[extent], in_space[extent.space]]
                if is_wild(access.place):
                    tables.append(wild[extent.space])
                    roaming.add(extent)
                for table in tables:
                    table[access.writes] |= 1 << number
        near = {extent: _union(users[extent], wild[extent.space]) for extent in users}
        open_in: dict[Hashable, list[_Extent]] = {}
        crowded = set()
        for extent in sorted(users, key=lambda extent: extent.bytes):
            others = [o for o in open_in.get(extent[:2], ()) if o.bytes.high >= extent.bytes.low]
            for other in others:
                near[extent] = _union(near[extent], users[other])
                near[other] = _union(near[other], users[extent])
            if len(others) >= _MAX_OPEN:
                crowded.add(extent[:2])
            open_in[extent[:2]] = [*others[-_MAX_OPEN:], extent]
        for extent in users:
            if extent in roaming or extent[:2] in crowded:
                near[extent] = _union(near[extent], in_space[extent.space])
        return near


def _union(a: "list[int] | tuple[int, int]", b: list[int]) -> tuple[int, int]:
    return a[0] | b[0], a[1] | b[1]


def _extent(place: MemoryRegion) -> _Extent:
    return _Extent(place.space, place.buffer, hull(place))
