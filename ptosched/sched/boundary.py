"""The edge of a growing schedule, from the top or from the bottom, with its ready queue."""

from bisect import bisect_left, insort
from collections.abc import Sequence

from ptosched.sched.hazards import HazardTracker
from ptosched.sched.pressure import BottomPressure, TopPressure
from ptosched.sched.problem import Problem
from ptosched.sched.resources import ResourceTracker

# A pick looks at so many nodes from each end of its choice, which keeps scheduling linear.
_WINDOW = 8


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
