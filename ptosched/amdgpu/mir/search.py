"""Orders for one region, from the core's search and from hoisting loads, under several limits."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

from ptosched.amdgpu.mir.clusters import MEMORY_CLASSES, clustered, scalar_loads_first
from ptosched.amdgpu.mir.hoisting import hoisted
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


class Option(NamedTuple):
    """An order, with its cycles and the most that it has live in each bank."""

    candidate: Candidate
    cycles: int
    peaks: Mapping[str, int]

    def excess(self, limits: Mapping[str, int]) -> int:
        return sum(max(0, self.peaks[bank] - limit) for bank, limit in limits.items())

    def rating(self, limits: Mapping[str, int]) -> tuple[int, int]:
        return self.excess(limits), self.cycles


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
        if best.rating(limits) > (0, problem.timing.bound().cycles):
            best = self._search(problem)
        self._last = dict(limits), best if best is self.given else self._clustered(best, limits)
        return self._last[1]

    def _search(self, problem: Problem) -> Option:
        rating = partial(Option.rating, limits=problem.limits)
        is_large = problem.graph.size > _LARGE_REGION * self._effort
        if rating(min(self.options, key=rating))[0] or not (self._last or is_large):
            share = 1 if self.given.excess(problem.limits) else _SHARE_OF_BUDGET
            found = schedule(problem, Budget.of(self._effort, share))
            self._option(Candidate(found.strategy, list(found.after.order), found.reasons))
        fastest = min(self.options, key=rating)
        reserves = [self.given] if rating(self.given)[0] == rating(fastest)[0] else []
        if fastest is not self.given and not (is_large and reserves):
            reserves.append(fastest)
        rivals = []
        for order in (reserve.candidate.order for reserve in reserves):
            for name, priority in _priorities(problem, order)[: 1 if is_large else None]:
                rivals.append(self._option(hoisted(problem, name, order, priority)))
        return min(self.given, *rivals, fastest, key=rating)

    def _clustered(self, best: Option, limits: Mapping[str, int]) -> Option:
        problem = self._problem
        ceiling = best.excess(limits), int(best.cycles * (1 + _PRICE_OF_CLUSTERS)) + 1

        def first_affordable(orders: Iterable[list[int]], otherwise: Option) -> Option:
            for order in orders:
                option = self._option(best.candidate._replace(order=order))
                if self.given.rating(limits) > option.rating(limits) <= ceiling:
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
