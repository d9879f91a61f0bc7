"""List scheduling: which ready node comes next, and why."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ptosched.sched.graph import ranks
from ptosched.sched.pressure import BottomPressure, TopPressure
from ptosched.sched.search.problem import Problem
from ptosched.sched.timing.trackers import HazardTracker, ResourceTracker

# A pick looks at so many nodes from each end of its choice, which keeps scheduling linear.
_WINDOW = 8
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


class Boundary:
    """Each of `rankings` gives every node a number; the ready nodes that are lowest get a look."""

    def __init__(self, problem: Problem, from_top: bool, rankings: Sequence[Sequence[int]]) -> None:
        graph = problem.graph
        self._problem = problem
        self._releases = graph.successors if from_top else graph.predecessors
        self._blockers = list(map(len, graph.predecessors if from_top else graph.successors))
        self._ready_at = [0] * graph.size
        self._rankings = rankings
        self._queues: list[list[tuple[int, int]]] = [[] for _ in rankings]
        self._newest: dict[int, None] = {}
        self._resources = ResourceTracker(problem.model, from_top)
        self._hazards = HazardTracker(problem.hazards, from_top)
        self._first_slot: dict[tuple[str, int], int] = {}
        self.pressure = (TopPressure if from_top else BottomPressure)(problem.lifetimes)
        self.cycle = 0
        self.placed: list[int] = []
        self._admit([node for node, count in enumerate(self._blockers) if not count])

    def candidates(self) -> list[int]:
        """Ready nodes: the best of each ranking, and those that became ready last."""
        chosen = dict.fromkeys(node for queue in self._queues for _, node in queue[:_WINDOW])
        chosen.update(self._newest)
        return list(chosen)

    def stall(self, node: int) -> int:
        """The cycles that the node would wait if it came next."""
        return self._issue_cycle(node) - self.cycle

    def place(self, node: int) -> None:
        for queue, ranking in zip(self._queues, self._rankings, strict=True):
            del queue[bisect_left(queue, (ranking[node], node))]
        self._newest.pop(node, None)
        sched_class = self._problem.instrs[node].sched_class
        cycle = self._issue_cycle(node)
        if sched_class.slots:
            self.cycle = cycle
            self._resources.issue(sched_class, cycle)
            self._first_slot.clear()
        self._hazards.issue(node, counts=sched_class.slots > 0)
        self.pressure.place(node)
        self._admit(self._retire(node, cycle))

    def _issue_cycle(self, node: int) -> int:
        sched_class = self._problem.instrs[node].sched_class
        padding = self._hazards.missing(node)
        wanted = max(self._ready_at[node], self.cycle + padding + bool(padding))
        key = sched_class.name, wanted
        if key not in self._first_slot:
            self._first_slot[key] = self._resources.earliest(sched_class, wanted)
        return self._first_slot[key]

    def _retire(self, node: int, cycle: int) -> list[int]:
        self.placed.append(node)
        released = []
        for other, latency in self._releases[node]:
            self._ready_at[other] = max(self._ready_at[other], cycle + latency)
            self._blockers[other] -= 1
            if not self._blockers[other]:
                released.append(other)
        return released

    def _admit(self, nodes: list[int]) -> None:
        for node in nodes:  # idle nodes are placed at once, and add what they release
            if self._problem.is_idle[node]:
                nodes += self._retire(node, self._ready_at[node])
                continue
            for queue, ranking in zip(self._queues, self._rankings, strict=True):
                insort(queue, (ranking[node], node))
            self._newest[node] = None
            if len(self._newest) > _WINDOW:
                del self._newest[next(iter(self._newest))]
