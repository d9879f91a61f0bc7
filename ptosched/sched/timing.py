"""What an order costs in simulated cycles, and the in-order machine that most models describe."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

from ptosched.sched.graph import Graph
from ptosched.sched.hazards import Hazard, HazardTracker
from ptosched.sched.instr import Instr
from ptosched.sched.model import Model, SchedClass
from ptosched.sched.resources import ResourceTracker


class Step(NamedTuple):
    """When a node starts, on which unit of its resource, and after how many added wait states."""

    node: int
    cycle: int
    unit: int = 0
    wait_states: int = 0


class Bound(NamedTuple):
    """No order takes fewer cycles. `what` names the resource, for the cause "port"."""

    cycles: int
    cause: Literal["chain", "port", "issue"]
    what: str = ""


class Timing(Protocol):
    """Rates the orders of one region."""

    @property
    def work(self) -> int:
        """About how many instructions one call of `objective` simulates."""

    @property
    def trips(self) -> int:
        """How many runs of the region `cycles` and `bound` cover."""

    def cycles(self, order: Sequence[int]) -> int:
        """What the region takes on its own."""

    def objective(self, order: Sequence[int]) -> int:
        """What the search lowers: `cycles`, or the cycles of some code around the region."""

    def steps(self, order: Sequence[int]) -> list[Step]:
        """One run of the region, in the order given."""

    def bound(self) -> Bound: ...


class InOrderTiming:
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


def throughput_bounds(counts: Iterable[tuple[SchedClass, int]], model: Model) -> list[Bound]:
    """What each resource, and the issue width, needs for so many instructions of each class."""
    slots = 0
    busy: dict[tuple[str, int], int] = {}
    for sched_class, count in counts:
        slots += min(sched_class.slots, model.issue_width) * count
        for resource, units, cycles, _ in sched_class.reserves if sched_class.slots else ():
            busy[resource, units] = busy.get((resource, units), 0) + cycles * count
    bounds = []
    for resource, units in busy:
        confined = sum(n for (name, most), n in busy.items() if name == resource and most <= units)
        bounds.append(Bound(-(-confined // units), "port", resource))
    return [*bounds, Bound(-(-slots // model.issue_width), "issue")]
