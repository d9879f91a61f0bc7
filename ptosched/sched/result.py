"""Finished schedules, with the figures that reports show. Each is worked out when first asked."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ptosched.sched.instr import Reg
from ptosched.sched.model import Model
from ptosched.sched.pressure import Lifetimes, TopPressure, follow, live_after
from ptosched.sched.problem import Problem
from ptosched.sched.regions import Coverage
from ptosched.sched.strategy import Candidate
from ptosched.sched.timing import Bound, Step

if TYPE_CHECKING:
    from ptosched.sched.scopes import ScopeResult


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
    scopes: Sequence["ScopeResult"] = ()
    rewrites: Sequence[Rewrite] = ()


class ScheduleSection:
    """`applied` is False under --sched=analyze, where "after" is what --sched=on would give."""

    kind: ClassVar[str] = "schedule"

    def __init__(self, applied: bool, functions: Sequence[FunctionResult]) -> None:
        self.applied = applied
        self.functions = functions
