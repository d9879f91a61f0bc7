"""One region to be scheduled."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from ptosched.sched.dependences import build_graph
from ptosched.sched.graph import Edge
from ptosched.sched.instr import Reg
from ptosched.sched.model import Model
from ptosched.sched.pressure import Lifetimes, follow
from ptosched.sched.regions import Region
from ptosched.sched.timing import RegionSimulator
from ptosched.sched.timing.in_order import InOrderRegion
from ptosched.sched.timing.trackers import Hazard


class Problem:
    """`live_out` is all that is live after the region, values that only pass through included.

    `limits` replaces the model's register limits. A target with a timing of its own sets
    `timing` before it schedules.
    """

    def __init__(
        self,
        region: Region,
        model: Model,
        live_out: Collection[Reg] = (),
        *,
        limits: Mapping[str, int] | None = None,
        hazards: Sequence[Hazard] = (),
        extra_edges: Iterable[Edge] = (),
    ) -> None:
        self.region = region
        self.instrs = region.instrs
        self.model = model
        self.live_out = live_out
        self.limits = dict(model.limits if limits is None else limits)
        self.hazards = hazards
        self.graph = build_graph(region.instrs, extra_edges)
        self.lifetimes = Lifetimes(region.instrs, live_out, self.limits)
        self.timing: RegionSimulator = InOrderRegion(region.instrs, self.graph, model, hazards)
        self.is_idle = [
            not (instr.sched_class.slots or self.lifetimes.uses[node] or self.lifetimes.defs[node])
            for node, instr in enumerate(region.instrs)
        ]
        """Whether the node's place makes no difference to cycles or to limited registers."""

    def excess(self, peak: Sequence[int]) -> list[int]:
        """The registers over the limit, for each limited set."""
        return [max(0, n - limit) for n, limit in zip(peak, self.limits.values(), strict=True)]

    def excess_of(self, order: Iterable[int]) -> list[int]:
        return self.excess(follow(self.lifetimes, order).peak)
