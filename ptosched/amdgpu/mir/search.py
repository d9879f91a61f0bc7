"""The best order for one region, from the core's search and from hoisting loads."""

import os
from collections.abc import Iterable, Iterator, Sequence

from ptosched.amdgpu.mir.clusters import MEMORY_CLASSES, clustered, scalar_loads_first
from ptosched.amdgpu.mir.hoisting import hoisted
from ptosched.sched.graph import ranks
from ptosched.sched.moves import tidied
from ptosched.sched.problem import Problem
from ptosched.sched.result import RegionResult
from ptosched.sched.search import Budget, schedule
from ptosched.sched.strategy import Candidate, depth_first

_CLUSTER_SIZES = (15, 8, 4, 2)
# The share of its cycles that an order may give up to have its loads side by side.
_PRICE_OF_CLUSTERS = float(os.environ.get("PRICE", 0.03))


def restated(problem: Problem, result: RegionResult) -> RegionResult:
    """The same order, for the same region under other limits."""
    return RegionResult(
        problem, Candidate(result.strategy, list(result.after.order), result.reasons)
    )


def best_order(known: RegionResult, effort: int) -> RegionResult:
    """`known` is what an earlier search found, which this one might miss."""
    problem = known.problem
    unchanged = RegionResult.unchanged(problem)
    if not unchanged.before.excess and unchanged.before.cycles <= unchanged.bound.cycles:
        return unchanged
    searched = min(schedule(problem, Budget.of(effort)), known, key=_rating)
    reserves = [searched.after.order] if searched.changed else []
    if unchanged.before.excess <= searched.after.excess:
        reserves.append(unchanged.before.order)
    rivals = [RegionResult(problem, c) for order in reserves for c in _hoistings(problem, order)]
    best = min(unchanged, *rivals, searched, key=_rating)
    return _with_clusters(best) if best.changed else best


def _hoistings(problem: Problem, reserve: Sequence[int]) -> Iterator[Candidate]:
    instrs, height = problem.instrs, problem.graph.height
    loads = [n for n in reserve if instrs[n].defs and instrs[n].sched_class.name in MEMORY_CLASSES]
    round_trip = max((instrs[node].sched_class.latency for node in loads), default=0) or 1
    by_stage = sorted(loads, key=lambda node: -(height[node] // round_trip))
    priorities = {"longest path, with a reserve": [-cycles for cycles in height]}
    for name, first in (("loads in turn", loads), ("loads by stage", by_stage)):
        priority = ranks(depth_first(problem, [*first, *reserve], deepest_first=True))
        if priority not in priorities.values():
            priorities[name] = priority
    for name, priority in reversed(priorities.items()):
        candidate = hoisted(problem, name, reserve, priority)
        yield candidate._replace(order=tidied(problem, candidate.order))


def _with_clusters(best: RegionResult) -> RegionResult:
    problem, affordable = best.problem, int(best.after.cycles * (1 + _PRICE_OF_CLUSTERS)) + 1

    def first_affordable(orders: Iterable[list[int]], otherwise: RegionResult) -> RegionResult:
        for order in orders:
            rival = RegionResult(problem, Candidate(best.strategy, order, best.reasons))
            is_a_gain = _rating(rival) < (best.before.excess, best.before.cycles)
            if is_a_gain and _rating(rival) <= (best.after.excess, affordable):
                return rival
        return otherwise

    result = first_affordable([scalar_loads_first(problem, best.after.order)], best)
    return first_affordable(
        (clustered(problem, result.after.order, n) for n in _CLUSTER_SIZES), result
    )


def _rating(result: RegionResult) -> tuple[int, int]:
    return result.after.excess, result.after.cycles
