"""Orders for one region, from the core's search and from hoisting loads, under several limits.

Loads that are in flight together then go side by side. LLVM schedules once more after allocation,
and may slip the use of one load in ahead of the next, which costs a whole trip to memory. Adjacent
loads it keeps together, as a clause.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from ptosched.passes.mir.hoisting import hoisted
from ptosched.sched.cost import Cost
from ptosched.sched.graph import ranks
from ptosched.sched.pressure import follow
from ptosched.sched.search import Budget, schedule
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.result import RegionResult
from ptosched.sched.search.strategy import Candidate, depth_first

_CLUSTER_SIZES = (15, 8, 4, 2)
# The share of its cycles that an order may give up to have its loads side by side.
_PRICE_OF_CLUSTERS = 0.03
# Hoisting finds most of what there is to find, so the core's search gets less than it usually has.
_SHARE_OF_BUDGET = 0.25
# Past so many instructions for each step of effort, only the likeliest strategy is tried.
_LARGE_REGION = 1000
MEMORY_CLASSES = ("vmem", "smem", "lds")
# Loads that start within this share of their latency belong together.
_NEAR = 4


class Option(NamedTuple):
    """An order, with its cycles and the most that it has live in each bank."""

    candidate: Candidate
    cycles: int
    peaks: Mapping[str, int]

    def excess(self, limits: Mapping[str, int]) -> int:
        return sum(max(0, self.peaks[bank] - limit) for bank, limit in limits.items())

    def cost(self, limits: Mapping[str, int]) -> Cost:
        return Cost(self.cycles, (self.excess(limits),))


class RegionSearch:
    """Keeps every order that it has found, since one of them may suit the allocator better."""

    def __init__(self, problem: Problem, effort: int) -> None:
        self._problem, self._effort = problem, effort
        self._options: dict[tuple[int, ...], Option] = {}
        self._last: tuple[Mapping[str, int], Option] | None = None
        self.given = self._option(Candidate("input", list(range(problem.graph.size)), {}))

    @property
    def options(self) -> list[Option]:
        return list(self._options.values())

    def result(self, option: Option, limits: Mapping[str, int]) -> RegionResult:
        return RegionResult(self._under(limits), option.candidate)

    def best(self, limits: Mapping[str, int]) -> Option:
        """The least excess, and then about the fewest cycles. The input wins a tie."""
        if self._last:
            old_limits, old = self._last
            if all(limits[bank] <= n for bank, n in old_limits.items()) and not old.excess(limits):
                return old
        problem, best = self._under(limits), self.given
        if Cost(problem.timing.bound().cycles, (0,)).beats(best.cost(limits)):
            best = self._search(problem)
        self._last = dict(limits), best if best is self.given else self._clustered(best, limits)
        return self._last[1]

    def _search(self, problem: Problem) -> Option:
        def rank(option: Option) -> tuple[int, ...]:
            return option.cost(limits).rank

        limits = problem.limits
        is_large = problem.graph.size > _LARGE_REGION * self._effort
        if min(self.options, key=rank).excess(limits) or not (self._last or is_large):
            share = 1 if self.given.excess(problem.limits) else _SHARE_OF_BUDGET
            found = schedule(problem, Budget.of(self._effort, share))
            self._option(Candidate(found.strategy, list(found.after.order), found.reasons))
        fastest = min(self.options, key=rank)
        reserves = [self.given] if self.given.excess(limits) == fastest.excess(limits) else []
        if fastest is not self.given and not (is_large and reserves):
            reserves.append(fastest)
        rivals = []
        for order in (reserve.candidate.order for reserve in reserves):
            for name, priority in _priorities(problem, order)[: 1 if is_large else None]:
                rivals.append(self._option(hoisted(problem, name, order, priority)))
        return min(self.given, *rivals, fastest, key=rank)

    def _clustered(self, best: Option, limits: Mapping[str, int]) -> Option:
        problem = self._problem
        ceiling = Cost(int(best.cycles * (1 + _PRICE_OF_CLUSTERS)) + 1, (best.excess(limits),))

        def first_affordable(orders: Iterable[list[int]], otherwise: Option) -> Option:
            for order in orders:
                option = self._option(best.candidate._replace(order=order))
                cost = option.cost(limits)
                if cost.beats(self.given.cost(limits)) and not ceiling.beats(cost):
                    return option
            return otherwise

        best = first_affordable([scalar_loads_first(problem, best.candidate.order)], best)
        order = best.candidate.order
        return first_affordable((clustered(problem, order, size) for size in _CLUSTER_SIZES), best)

    def _option(self, candidate: Candidate) -> Option:
        problem, key = self._problem, tuple(candidate.order)
        if key not in self._options:
            peaks = dict(zip(problem.limits, follow(problem.lifetimes, key).peak, strict=True))
            self._options[key] = Option(candidate, problem.timing.cycles(key), peaks)
        return self._options[key]

    def _under(self, limits: Mapping[str, int]) -> Problem:
        problem = copy(self._problem)
        problem.limits = {bank: limits[bank] for bank in problem.limits}
        return problem


def _priorities(problem: Problem, reserve: Sequence[int]) -> list[tuple[str, list[int]]]:
    """From the likeliest to win. A load ranks just after what it needs."""
    instrs, height = problem.instrs, problem.graph.height
    loads = [n for n in reserve if instrs[n].defs and instrs[n].sched_class.name in MEMORY_CLASSES]
    round_trip = max((instrs[node].sched_class.latency for node in loads), default=0) or 1
    by_stage = sorted(loads, key=lambda node: -(height[node] // round_trip))
    firsts = {"loads in turn": loads} | ({"loads by stage": by_stage} if by_stage != loads else {})
    return [
        *(
            (name, ranks(depth_first(problem, [*first, *reserve], deepest_first=True)))
            for name, first in firsts.items()
        ),
        ("longest path, with a reserve", [-cycles for cycles in height]),
    ]


def scalar_loads_first(problem: Problem, order: Sequence[int]) -> list[int]:
    """A wait for one scalar load is a wait for all, so those that need no load go together."""
    after_a_load: set[int] = set()
    first = []
    for node in order:
        kind = problem.instrs[node].sched_class.name
        if any(earlier in after_a_load for earlier, _ in problem.graph.predecessors[node]):
            after_a_load.add(node)
        elif kind in MEMORY_CLASSES:
            after_a_load.add(node)
            if kind == "smem":
                first.append(node)
    return depth_first(problem, [*first, *order], deepest_first=False)


def clustered(problem: Problem, order: Sequence[int], longest: int) -> list[int]:
    """What a cluster's loads need goes ahead of it, and whatever else lay between them follows."""
    result = list(order)
    for first, last in _stretches(problem, order, longest):
        stretch = order[first : last + 1]
        loads = [node for node in stretch if _is_load(problem, node)]
        needed = set(loads)
        for node in reversed(stretch):
            if node in needed:
                needed.update(earlier for earlier, _ in problem.graph.predecessors[node])
        ahead = [node for node in stretch if node in needed and node not in loads]
        result[first : last + 1] = *ahead, *loads, *(node for node in stretch if node not in needed)
    return result


def _stretches(problem: Problem, order: Sequence[int], longest: int) -> Iterator[tuple[int, int]]:
    """From the first load of a cluster to its last. None of them depends on another."""
    places: list[int] = []
    behind: set[int] = set()
    deadline = 0
    for place, step in enumerate(problem.timing.steps(order)):
        node = step.node
        must_follow = any(earlier in behind for earlier, _ in problem.graph.predecessors[node])
        if _is_load(problem, node):
            if must_follow or step.cycle > deadline or len(places) == longest:
                if places:
                    yield places[0], places[-1]
                places, behind = [], set()
            places.append(place)
            deadline = step.cycle + problem.instrs[node].sched_class.latency // _NEAR
        if must_follow or _is_load(problem, node):
            behind.add(node)
    if places:
        yield places[0], places[-1]


def _is_load(problem: Problem, node: int) -> bool:
    return problem.instrs[node].sched_class.name == "vmem" and bool(problem.instrs[node].defs)
