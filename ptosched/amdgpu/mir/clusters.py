"""Putting side by side the loads that are in flight together.

LLVM schedules once more after allocation, and may then slip the use of one load in ahead of the
next, which costs a whole trip to memory. Adjacent loads it keeps together, as a clause.
"""

from collections.abc import Iterator, Sequence

from ptosched.sched.search.problem import Problem
from ptosched.sched.search.strategy import depth_first

MEMORY_CLASSES = ("vmem", "smem", "lds")
# Loads that start within this share of their latency belong together.
_NEAR = 4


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
            first += [node] * (kind == "smem")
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
                yield from [(places[0], places[-1])] if places else ()
                places, behind = [], set()
            places.append(place)
            deadline = step.cycle + problem.instrs[node].sched_class.latency // _NEAR
        if must_follow or _is_load(problem, node):
            behind.add(node)
    yield from [(places[0], places[-1])] if places else ()


def _is_load(problem: Problem, node: int) -> bool:
    return problem.instrs[node].sched_class.name == "vmem" and bool(problem.instrs[node].defs)
