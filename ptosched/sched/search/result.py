"""Finished schedules, with the figures that reports show. Each is worked out when first asked."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

from ptosched.sched.instr import Reg
from ptosched.sched.model import Model
from ptosched.sched.pressure import Lifetimes, TopPressure, follow, live_after
from ptosched.sched.regions import Coverage
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.strategy import Candidate
from ptosched.sched.timing import Bound, FlowSimulator, Step
from ptosched.sched.timing.flow import Orders, Repeat, weighted
from ptosched.sched.timing.out_of_order import OutOfOrderFlow


class Peak(NamedTuple):
    """The most that one set holds, first at `node`; None is the region's start."""

    pressure_set: str
    registers: int
    limit: int | None
    node: int | None
    line: int
    live: list[Reg]

    @property
    def excess(self) -> int:
        return 0 if self.limit is None else max(0, self.registers - self.limit)


class Trial:
    """One order of a region, measured."""

    def __init__(self, problem: Problem, order: Sequence[int]) -> None:
        self._problem = problem
        self.order = order

    @cached_property
    def cycles(self) -> int:
        return self._problem.timing.cycles(self.order)

    @cached_property
    def steps(self) -> list[Step]:
        return self._problem.timing.steps(self.order)

    @cached_property
    def excess_by_set(self) -> Sequence[int]:
        return self._problem.excess_of(self.order)

    @property
    def excess(self) -> int:
        return sum(self.excess_by_set)

    @cached_property
    def lifetimes(self) -> Lifetimes:
        """Over every set of the model, where the search follows only those with limits."""
        problem = self._problem
        sets = {**problem.model.pressure_sets, **problem.limits}
        return Lifetimes(problem.instrs, problem.live_out, sets)

    @cached_property
    def copies(self) -> int:
        return follow(self.lifetimes, self.order).copies

    @cached_property
    def pressure(self) -> list[list[int]]:
        """By set: at the region's start, and then at each node of the order."""
        tracker = TopPressure(self.lifetimes)
        return [tracker.current.copy(), *map(tracker.place, self.order)]

    @cached_property
    def peaks(self) -> list[Peak]:
        lifetimes, peaks = self.lifetimes, []
        for index, name in enumerate(lifetimes.sets):
            counts = [pressure[index] for pressure in self.pressure]
            placed = self.order[: counts.index(max(counts))]
            values = [v for v in live_after(lifetimes, placed) if lifetimes.set_of[v] == index]
            live = [lifetimes.regs[value] for value in values]
            limit, node = self._problem.limits.get(name), placed[-1] if placed else None
            line = self._problem.instrs[self.order[0] if node is None else node].line
            peaks.append(Peak(name, max(counts), limit, node, line, live))
        return peaks


class RegionResult:
    def __init__(self, problem: Problem, chosen: Candidate) -> None:
        self.problem = problem
        self.strategy = chosen.name
        self.reasons = chosen.reasons
        self.before = Trial(problem, range(problem.graph.size))
        self.changed = chosen.order != list(self.before.order)
        self.after = Trial(problem, chosen.order) if self.changed else self.before

    @staticmethod
    def unchanged(problem: Problem) -> "RegionResult":
        return RegionResult(problem, Candidate("input", list(range(problem.graph.size)), {}))

    @cached_property
    def bound(self) -> Bound:
        return self.problem.timing.bound()


class Timed:
    """One version of a scope. Each figure is worked out when first asked.

    `regions` give the pressure, and are as the next compiler will leave them.
    """

    def __init__(self, clock: FlowSimulator, orders: Orders, regions: Sequence[Trial]) -> None:
        self._clock, self._orders, self.regions = clock, orders, regions
        self.loops = [part for part, _ in weighted(clock.flow) if isinstance(part, Repeat)]

    @cached_property
    def cycles(self) -> int:
        return self._clock.cycles(self._orders)

    @cached_property
    def bound(self) -> Bound:
        bound = self._clock.bound()
        # Both figures are extrapolated for long loops, and may then cross by a little.
        extrapolated = any(loop.sampled < loop.count for loop in self.loops)
        return bound._replace(cycles=min(bound.cycles, self.cycles)) if extrapolated else bound

    @cached_property
    def register_stalls(self) -> int:
        """Of the simulated cycles, those in which dispatch waited for a physical register."""
        clock = self._clock
        return (
            clock.simulate(self._orders).register_stalls if isinstance(clock, OutOfOrderFlow) else 0
        )

    @cached_property
    def peaks(self) -> list[Peak]:
        return _highest_peaks(self.regions)

    def per_trip(self, loop: Repeat) -> float:
        return self._clock.per_trip(loop, self._orders)


class TimedInTurn:
    """Scopes that run one after another, and that have become one."""

    def __init__(self, parts: Sequence[Timed]) -> None:
        self.cycles = sum(part.cycles for part in parts)
        self.register_stalls = sum(part.register_stalls for part in parts)
        self.regions = [trial for part in parts for trial in part.regions]
        self.peaks = _highest_peaks(self.regions)
        bounds = [part.bound for part in parts]
        self.bound = max(bounds)._replace(cycles=sum(bound.cycles for bound in bounds))


def _highest_peaks(regions: Sequence[Trial]) -> list[Peak]:
    """For each set, the highest of any region."""
    by_set = zip(*(trial.peaks for trial in regions), strict=True)
    return [max(peaks, key=lambda peak: peak.registers) for peaks in by_set]


class LoopTiming(NamedTuple):
    """Steady-state cycles for one of the input's trips.

    `trips` is None where the count is not known, and `after` where no loop is left.
    """

    line: int
    trips: int | None
    before: float
    after: float | None
    factor: int


class ScopeResult(NamedTuple):
    """`factors` has the unrolled loops, by line."""

    line: int
    before: Timed | TimedInTurn
    after: Timed
    factors: Mapping[int, int]

    def loops(self) -> list[LoopTiming]:
        if isinstance(self.before, TimedInTurn):
            return []
        remaining = {loop.line: loop for loop in reversed(self.after.loops)}
        timings = []
        # A loop of one trip has no steady state.
        for loop in (loop for loop in self.before.loops if loop.trips != 1):
            factor, new = self.factors.get(loop.line, 1), remaining.get(loop.line)
            after = self.after.per_trip(new) / factor if new else None
            timings.append(
                LoopTiming(loop.line, loop.trips, self.before.per_trip(loop), after, factor)
            )
        return timings


class BlockResult(NamedTuple):
    regions: Sequence[RegionResult]
    label: str = ""


class Rewrite(NamedTuple):
    """A change beyond reordering, or advice: one line of a report."""

    kind: str
    line: int
    description: str


class FunctionResult(NamedTuple):
    name: str
    target: str
    model: Model
    blocks: Sequence[BlockResult]
    coverage: Coverage
    scopes: Sequence[ScopeResult] = ()
    rewrites: Sequence[Rewrite] = ()


class ScheduleSection:
    """`applied` is False under --sched=analyze, where "after" is what --sched=on would give."""

    kind: ClassVar[str] = "schedule"

    def __init__(self, applied: bool, functions: Sequence[FunctionResult]) -> None:
        self.applied = applied
        self.functions = functions
