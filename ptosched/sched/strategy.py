"""List scheduling: which ready node comes next, and why."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ptosched.sched.boundary import Boundary
from ptosched.sched.graph import ranks
from ptosched.sched.problem import Problem

_REASONS = ("registers", "tied operand", "frugal order", "stall", "priority", "source order")


class Strategy(NamedTuple):
    """Nodes with a lower `priority` go first, from the end that the strategy starts at.

    Once a register set is within `margin` of its limit, the order `frugal` decides instead.
    """

    name: str
    from_top: bool
    priority: Sequence[int]
    frugal: Sequence[int]
    margin: int = 0
    avoids_stalls: bool = True


class Candidate(NamedTuple):
    """An order, with the heuristic that chose each node."""

    name: str
    order: list[int]
    reasons: dict[int, str]


def list_schedule(problem: Problem, strategy: Strategy) -> Candidate:
    sign = 1 if strategy.from_top else -1
    frugal = [sign * rank for rank in ranks(strategy.frugal)]
    boundary = Boundary(problem, strategy.from_top, [strategy.priority, frugal])
    pressure, limits = boundary.pressure, list(problem.limits.values())
    reasons: dict[int, str] = {}

    def key(node: int, tight: list[int]) -> tuple[int, ...]:
        over = grows = 0
        if tight:
            after = pressure.pressure_at(node)
            over = sum(max(0, after[index] - limits[index]) for index in tight)
            grows = any(after[index] > pressure.current[index] for index in tight)
        stall = boundary.stall(node) if strategy.avoids_stalls else 0
        thrift = problem.graph.size + 1 + frugal[node] if grows else 0
        return over, pressure.forces_copy(node), thrift, stall, strategy.priority[node], sign * node

    reach = strategy.margin + max(problem.lifetimes.widths, default=0)
    while ready := boundary.candidates():
        node, reason = ready[0], "only choice"
        if len(ready) > 1:
            tight = [i for i, limit in enumerate(limits) if pressure.current[i] + reach > limit]
            best, second = sorted(key(node, tight) for node in ready)[:2]
            node = sign * best[-1]
            reason = next(r for r, a, b in zip(_REASONS, best, second, strict=True) if a != b)
        reasons[node] = reason
        boundary.place(node)
    return Candidate(strategy.name, boundary.placed[::sign], reasons)


def depth_first(problem: Problem, last_nodes: Iterable[int], deepest_first: bool) -> list[int]:
    """Each node just before the first of `last_nodes` that needs it, so few values are live."""
    graph, order = problem.graph, []
    seen = [False] * graph.size
    for root in last_nodes:
        pending = [(root, False)]
        while pending:
            node, expanded = pending.pop()
            if expanded:
                order.append(node)
            elif not seen[node]:
                seen[node] = True
                needed = [other for other, _ in graph.predecessors[node] if not seen[other]]
                if deepest_first:
                    needed.sort(key=lambda other: -graph.depth[other])
                pending += [(node, True), *((other, False) for other in reversed(needed))]
    return order


def strategies(problem: Problem) -> Iterator[Strategy]:
    """From the likeliest to win; a search takes as many as its budget allows."""
    graph, nodes = problem.graph, range(problem.graph.size)
    sinks = [node for node in nodes if not graph.successors[node]]
    chains = [depth_first(problem, sinks, deepest) for deepest in (True, False)]
    frugal = min([*chains, list(nodes)], key=lambda order: sum(problem.excess_of(order)))
    height, depth = [-n for n in graph.height], [-n for n in graph.depth]
    rank = ranks(chains[0])
    yield Strategy("critical path from the top", True, height, frugal, margin=1)
    yield Strategy("critical path from the bottom", False, depth, frugal, margin=1)
    yield Strategy("chain by chain", True, rank, frugal, avoids_stalls=False)
    yield Strategy("source order from the top", True, nodes, frugal)
    yield Strategy("stage by stage", True, height, frugal, margin=2, avoids_stalls=False)
    yield Strategy("source order from the bottom", False, nodes[::-1], frugal)
    yield Strategy("overlapping chains", True, rank, frugal, margin=2)
    roomy = max(problem.limits.values(), default=0)
    for from_top, priority in ((False, depth), (True, height)) if roomy else ():
        end = "top" if from_top else "bottom"
        yield Strategy(f"fewest registers from the {end}", from_top, priority, frugal, roomy, False)
        yield Strategy(f"spare registers from the {end}", from_top, priority, frugal, roomy // 4)
