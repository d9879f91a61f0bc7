"""The cycles of code with loops on an out-of-order unit, and of a region within such code."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from ptosched.sched.model import Model
from ptosched.sched.timing import Bound, Step, throughput_bounds
from ptosched.sched.timing.flow import Flow, Orders, Repeat, Stream, Stretch, weighted, with_trips
from ptosched.sched.timing.out_of_order_unit import OutOfOrderUnit, Simulation

# Trips are compared in a stream of about so many instructions, by when the queue has filled.
_WARM_UP = 300


class OutOfOrderFlow:
    """Loops that are too long to simulate are extrapolated from their steady state."""

    def __init__(self, flow: Flow, model: Model) -> None:
        self.flow, self._model = flow, model
        self._last: tuple[list[int], Simulation] | None = None
        self._samples: dict[Repeat, tuple[int, OutOfOrderFlow, OutOfOrderFlow]] = {}

    @cached_property
    def simulator(self) -> OutOfOrderUnit:
        return OutOfOrderUnit(Stream(self.flow, self._model), self._model)

    @cached_property
    def perturbed(self) -> "OutOfOrderFlow":
        unit = self.simulator.unit
        smaller = unit._replace(registers=unit.registers - unit.registers // 16)
        return OutOfOrderFlow(with_trips(self.flow, 2), self._model._replace(out_of_order=smaller))

    def with_trips(self, assumed: int) -> "OutOfOrderFlow":
        return OutOfOrderFlow(with_trips(self.flow, assumed), self._model)

    def simulate(self, orders: Orders) -> Simulation:
        """The sampled trips alone."""
        sequence = self.simulator.stream.sequence(orders)
        if self._last is None or self._last[0] != sequence:
            self._last = sequence, self.simulator.run(sequence)
        return self._last[1]

    def cycles(self, orders: Orders) -> int:
        return round(self._extrapolated(lambda clock: clock.simulate(orders).cycles, {}))

    def per_trip(self, loop: Repeat, orders: Orders) -> float:
        return self._slope(loop, lambda clock: clock.simulate(orders).cycles, {})

    def bound(self) -> Bound:
        model, unit = self._model, self.simulator.unit
        counts: Counter[str] = Counter()
        classes = {}
        for part, runs in weighted(self.flow):
            for instr in part.instrs if isinstance(part, Stretch) else ():
                counts[instr.sched_class.name] += runs
                classes[instr.sched_class.name] = instr.sched_class
        bounds = throughput_bounds(((classes[name], n) for name, n in counts.items()), model)
        # A port also has room for only so many instructions in flight.
        in_flight: Counter[int] = Counter()
        for name, count in counts.items():
            for wanted in classes[name].reserves[:1] if classes[name].slots else ():
                if wanted.resource == unit.ports:
                    in_flight[wanted.units] += count * classes[name].latency
        for units in in_flight:
            confined = sum(cycles for most, cycles in in_flight.items() if most <= units)
            bounds.append(Bound(confined // (units * unit.in_flight), "port", unit.ports))
        busiest = max(bounds, key=lambda bound: bound.cycles)
        busiest = busiest._replace(cycles=unit.enter + max(busiest.cycles - 1, 0) + unit.leave)
        chain = self._extrapolated(lambda clock: clock.simulator.longest_chain(), {})
        return max(Bound(int(chain), "chain"), busiest, key=lambda bound: bound.cycles)

    def _extrapolated(self, measure: "_Measure", slopes: dict[Repeat, float]) -> float:
        skipped = self.simulator.stream.skipped
        rest = (
            (loop.count - loop.sampled) * self._slope(loop, measure, slopes) for loop in skipped
        )
        return measure(self) + sum(rest)

    def _slope(self, loop: Repeat, measure: "_Measure", slopes: dict[Repeat, float]) -> float:
        if loop not in self._samples:
            per_trip = Repeat(loop.line, 1, loop.body).size
            trips = -(-_WARM_UP // (per_trip or _WARM_UP))
            short, long = (
                [Repeat(loop.line, n, loop.body, whole=True)] for n in (trips, 2 * trips)
            )
            clocks = OutOfOrderFlow(short, self._model), OutOfOrderFlow(long, self._model)
            clocks[0]._samples = clocks[1]._samples = self._samples
            self._samples[loop] = trips, *clocks
        if loop not in slopes:
            trips, fewer, more = self._samples[loop]
            extra = more._extrapolated(measure, slopes) - fewer._extrapolated(measure, slopes)
            slopes[loop] = max(extra, 0) / trips
        return slopes[loop]


_Measure = Callable[[OutOfOrderFlow], int]


class OutOfOrderRegion:
    """Rates a region on its `own` clock, and for the search on that of its `context`.

    `orders` are those chosen so far for the other stretches of the context.
    """

    def __init__(
        self, stretch: Stretch, own: OutOfOrderFlow, context: OutOfOrderFlow, orders: Orders
    ) -> None:
        self._stretch, self._own, self._context, self._orders = stretch, own, context, orders
        self._perturbed_input: int | None = None

    @property
    def work(self) -> int:
        return len(self._context.simulator.kinds)

    @property
    def trips(self) -> int:
        return sum(part is self._stretch for part, _ in self._own.simulator.stream.runs)

    def cycles(self, order: Sequence[int]) -> int:
        return self._own.simulate({self._stretch: order}).cycles

    def objective(self, order: Sequence[int]) -> int:
        return self._in_context(self._context, order)

    def is_robust(self, order: Sequence[int]) -> bool:
        """Whether the order also loses nothing with short loops, on a slightly smaller unit.

        A gain that this undoes is a quirk of the model, or rests on an assumed trip count.
        """
        clock = self._context.perturbed
        if self._perturbed_input is None:
            self._perturbed_input = self._in_context(clock, range(len(order)))
        return self._in_context(clock, order) <= self._perturbed_input

    def _in_context(self, clock: OutOfOrderFlow, order: Sequence[int]) -> int:
        around = clock.simulator.stream.offsets
        orders = {part: self._orders[part] for part in around if part in self._orders}
        return clock.simulate({**orders, self._stretch: order}).cycles

    def steps(self, order: Sequence[int]) -> list[Step]:
        """The first trip."""
        simulation, stream = self._own.simulate({self._stretch: order}), self._own.simulator.stream
        first = next(first for part, first in stream.runs if part is self._stretch)
        steps, cycle = [], self._own.simulator.unit.enter
        for node in order:
            unit = 0
            for offset in stream.offsets[self._stretch][node][-1:]:
                cycle, unit = simulation.starts[first + offset], simulation.units[first + offset]
            steps.append(Step(node, cycle, unit))
        return steps

    def bound(self) -> Bound:
        return self._own.bound()
