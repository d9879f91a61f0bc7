"""The in-order machine that most models describe."""

from collections.abc import Mapping, Sequence

from ptosched.sched.graph import Graph
from ptosched.sched.instr import Instr
from ptosched.sched.model import Model, SchedClass
from ptosched.sched.timing import Bound, RegionSimulator, Step, throughput_bounds
from ptosched.sched.timing.flow import Flow, Orders, Repeat, Stretch, weighted, with_trips
from ptosched.sched.timing.trackers import Hazard, HazardTracker, ResourceTracker


class InOrderRegion:
    """Each instruction issues when its operands, its units and the one before it allow."""

    trips = 1

    def __init__(
        self, instrs: Sequence[Instr], graph: Graph, model: Model, hazards: Sequence[Hazard] = ()
    ) -> None:
        self._classes = [instr.sched_class for instr in instrs]
        self._graph, self._model, self._hazards = graph, model, hazards
        self._last: tuple[Sequence[int], int] = (), 0
        self.work = len(instrs)

    def steps(self, order: Sequence[int]) -> list[Step]:
        resources, hazards = ResourceTracker(self._model), HazardTracker(self._hazards)
        ready, now = [0] * self._graph.size, 0
        steps: list[Step] = []
        for node in order:
            sched_class = self._classes[node]
            padding = hazards.issue(node, counts=sched_class.slots > 0)
            cycle = max(ready[node], now + padding + bool(padding and steps))
            unit = 0
            if sched_class.slots:
                now = cycle = resources.earliest(sched_class, cycle)
                unit = resources.issue(sched_class, cycle)
            for later, latency in self._graph.successors[node]:
                ready[later] = max(ready[later], cycle + latency)
            steps.append(Step(node, cycle, unit, padding))
        return steps

    def cycles(self, order: Sequence[int]) -> int:
        if self._last[0] is not order:
            ends = (step.cycle + _duration(self._classes[step.node]) for step in self.steps(order))
            self._last = order, max(ends)
        return self._last[1]

    def objective(self, order: Sequence[int]) -> int:
        return self.cycles(order)

    def bound(self) -> Bound:
        chain = Bound(max(self._graph.height), "chain")
        counts = ((sched_class, 1) for sched_class in self._classes)
        return max(chain, *throughput_bounds(counts, self._model), key=lambda bound: bound.cycles)


def _duration(sched_class: SchedClass) -> int:
    """From issue until the result is there and the units are free again."""
    held = (wanted.at + wanted.cycles for wanted in sched_class.reserves)
    return max(sched_class.latency, 1, *held) if sched_class.slots else 0


class InOrderFlow:
    """On an in-order machine, regions follow each other without overlap."""

    def __init__(self, flow: Flow, timings: Mapping[Stretch, RegionSimulator]) -> None:
        self.flow, self._timings = flow, timings

    def with_trips(self, assumed: int) -> "InOrderFlow":
        return InOrderFlow(with_trips(self.flow, assumed), self._timings)

    def cycles(self, orders: Orders) -> int:
        return sum(
            runs * self._timings[part].cycles(orders.get(part, range(len(part.instrs))))
            for part, runs in weighted(self.flow)
            if isinstance(part, Stretch) and part in self._timings
        )

    def per_trip(self, loop: Repeat, orders: Orders) -> float:
        return InOrderFlow(loop.body, self._timings).cycles(orders)

    def bound(self) -> Bound:
        """The sum over the regions, with the cause of the one that adds most."""
        parts = [
            (bound := self._timings[part].bound())._replace(cycles=bound.cycles * runs)
            for part, runs in weighted(self.flow)
            if isinstance(part, Stretch) and part in self._timings
        ]
        largest = max(parts, default=Bound(0, "chain"))
        return largest._replace(cycles=sum(part.cycles for part in parts))
