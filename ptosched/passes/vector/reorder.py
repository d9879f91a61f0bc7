"""Choosing an order for each region of a scope, so that chains overlap and registers last.

%a = pto.vlds ...          %a = pto.vlds ...
%x = pto.vexp %a           %b = pto.vlds ...
%b = pto.vlds ...          %x = pto.vexp %a
%y = pto.vexp %b           %y = pto.vexp %b
"""

from functools import cached_property

from ptosched.ir.source import Source
from ptosched.passes.vector.describe import op_of
from ptosched.passes.vector.scope import Scope
from ptosched.pto.syntax.rewriter import Rewriter
from ptosched.sched.cost import Cost
from ptosched.sched.pressure import follow
from ptosched.sched.search import Budget, schedule
from ptosched.sched.search.result import RegionResult
from ptosched.sched.timing import FlowSimulator
from ptosched.sched.timing.flow import Flow, Orders, Repeat, Stretch, size_of, weighted
from ptosched.sched.timing.in_order import InOrderFlow
from ptosched.sched.timing.out_of_order import OutOfOrderFlow, OutOfOrderRegion

# A region is rated within the whole scope, unless that has more instructions than this to simulate.
_LARGEST_CONTEXT = 1300
# Orders to try for each op of a region. The first few ops are dispatched at once in any order.
_ORDERS_PER_OP = 6
_OPS_DISPATCHED_AT_ONCE = 10
_MOST_WORK_PER_SCOPE = 120_000


class Plan:
    """A scope with an order for each region; at first, the order of the text."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.results = {s: RegionResult.unchanged(p) for s, p in scope.problems.items()}
        self._orders: dict[Stretch, list[int]] = {}
        model = scope.describer.model
        self.clock: FlowSimulator
        if model.out_of_order:
            self.clock = OutOfOrderFlow(scope.flow, model)
            self._time_regions(self.clock)
        else:
            timings = {stretch: problem.timing for stretch, problem in scope.problems.items()}
            self.clock = InOrderFlow(scope.flow, timings)
        self._cost: Cost | None = None

    @property
    def orders(self) -> Orders:
        return self._orders

    @cached_property
    def input_cost(self) -> Cost:
        return self._cost_of({})

    @property
    def cost(self) -> Cost:
        return self._cost or self.input_cost

    def search(self, effort: int, share: float = 1.0) -> None:
        """Keeps the order of the text unless the scope as a whole gains."""
        before, unchanged = self.input_cost, dict(self.results)
        wanted = {
            stretch: problem.timing.work
            * max(_ORDERS_PER_OP * (stretch.size - _OPS_DISPATCHED_AT_ONCE), 1)
            for stretch, problem in self.scope.problems.items()
        }
        scale = effort * share * min(1.0, _MOST_WORK_PER_SCOPE / (sum(wanted.values()) or 1))
        for stretch in sorted(wanted, key=lambda stretch: -stretch.size):
            budget = Budget(int(wanted[stretch] * scale), effort)
            problem = self.scope.problems[stretch]
            accepts = (
                problem.timing.is_robust if isinstance(problem.timing, OutOfOrderRegion) else None
            )
            result = self.results[stretch] = schedule(problem, budget, accepts)
            if result.changed:
                self._orders[stretch] = list(result.after.order)
        self._cost = self._cost_of(self._orders) if self._orders else before
        sheds = any(result.after.excess < result.before.excess for result in self.results.values())
        if not (sheds or (self._cost.beats(before))):
            self.results, self._cost = unchanged, before
            self._orders.clear()

    def apply(self, rewriter: Rewriter, twin: Scope | None = None) -> None:
        """To the scope's own ops, or to those of a `twin` with the same regions."""
        scope = twin or self.scope
        for own, stretch in zip(self.scope.problems, scope.problems, strict=True):
            if own in self._orders:
                ops = [op_of(instr) for instr in stretch.instrs]
                rewriter.permute(ops, self._orders[own])

    def source(self, twin: Scope | None = None) -> Source:
        rewriter = Rewriter((twin or self.scope).module)
        self.apply(rewriter, twin)
        return rewriter.source()

    def _cost_of(self, orders: Orders) -> Cost:
        excess, copies = [0] * len(self.scope.describer.model.limits), 0
        for stretch, problem in self.scope.problems.items():
            pressure = follow(problem.lifetimes, orders.get(stretch, range(problem.graph.size)))
            excess = list(map(max, excess, problem.excess(pressure.peak)))
            copies += pressure.copies
        return Cost(self.clock.cycles(orders), tuple(excess), copies)

    def _time_regions(self, whole: OutOfOrderFlow) -> None:
        scope, model = self.scope, self.scope.describer.model
        running = {part for part, runs in weighted(scope.flow) if runs}
        fits = size_of(scope.flow) <= _LARGEST_CONTEXT
        loops: dict[Repeat, OutOfOrderFlow] = {}
        for stretch, problem in scope.problems.items():
            own = context = (
                whole if _is_all_of(scope.flow, stretch) else OutOfOrderFlow([stretch], model)
            )
            if (loop := scope.loop_around.get(stretch)) and loop.sampled:
                if loop not in loops:
                    loops[loop] = OutOfOrderFlow(
                        [Repeat(loop.line, loop.sampled, loop.body)], model
                    )
                context = loops[loop] if loop.size <= _LARGEST_CONTEXT else own
                own = loops[loop] if _is_all_of(loop.body, stretch) else own
            if fits and stretch in running:
                context = whole
            problem.timing = OutOfOrderRegion(stretch, own, context, self._orders)


def _is_all_of(flow: Flow, stretch: Stretch) -> bool:
    return stretch in flow and size_of(flow) == stretch.size
