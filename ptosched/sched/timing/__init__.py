"""The one interface to simulated time, and the machines that model files describe.

A simulator is made for one piece of code, and says what each `Variant` of it would take: an order
of a region, an order for each region of a loop nest, a trace of a kernel on its pipes.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol, TypeVar

from ptosched.sched.model import Model, SchedClass
from ptosched.sched.timing.flow import Flow, Orders, Repeat


class Step(NamedTuple):
    """When a node starts, on which unit of its resource, and after how many added wait states."""

    node: int
    cycle: int
    unit: int = 0
    wait_states: int = 0


class Bound(NamedTuple):
    """No variant takes fewer cycles. `what` names the resource, for the cause "port"."""

    cycles: int
    cause: Literal["chain", "port", "issue"]
    what: str = ""


Variant = TypeVar("Variant", contravariant=True)


class Simulator(Protocol[Variant]):
    def cycles(self, variant: Variant, /) -> int:
        """From the first issue until everything is complete."""

    def bound(self) -> Bound: ...


class RegionSimulator(Simulator[Sequence[int]], Protocol):
    """What the search for an order needs. A variant lists the region's nodes."""

    @property
    def work(self) -> int:
        """About how many instructions one call of `objective` simulates."""

    @property
    def trips(self) -> int:
        """How many runs of the region `cycles` and `bound` cover."""

    def objective(self, order: Sequence[int]) -> int:
        """What the search lowers: `cycles`, or the cycles of some code around the region."""

    def steps(self, order: Sequence[int]) -> list[Step]:
        """One run of the region, in the order given."""


class FlowSimulator(Simulator[Orders], Protocol):
    """For code with loops. A variant has an order for each stretch that is not as written."""

    flow: Flow

    def per_trip(self, loop: Repeat, orders: Orders) -> float:
        """The cycles of a trip in the loop's steady state."""

    def with_trips(self, assumed: int) -> "FlowSimulator":
        """The same code, if each loop whose count is not known made so many trips."""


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
