"""Small legal changes to an order."""

from collections.abc import Sequence

from ptosched.sched.graph import Graph
from ptosched.sched.problem import Problem
from ptosched.sched.strategy import depth_first


def moved(graph: Graph, order: Sequence[int], place: int, target: int) -> list[int]:
    """Move the node at `place` to `target`, taking along the nodes that it cannot pass."""
    hoists = target < place
    neighbours = graph.predecessors if hoists else graph.successors
    first, last = (target, place) if hoists else (place, target)
    stretch = order[first : last + 1]
    attached = {order[place]}
    taken, passed = [], []
    for node in reversed(stretch) if hoists else stretch:
        if node in attached:
            taken.append(node)
            attached.update(other for other, _ in neighbours[node])
        else:
            passed.append(node)
    middle = [*passed, *taken]
    return [*order[:first], *(reversed(middle) if hoists else middle), *order[last + 1 :]]


def tidied(problem: Problem, order: Sequence[int]) -> list[int]:
    """The same order, with each idle node just before the first node that needs it."""
    busy = [node for node in order if not problem.is_idle[node]]
    return depth_first(problem, [*busy, *range(len(order))], deepest_first=False)
