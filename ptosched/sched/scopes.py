"""The figures of a scope: code that is timed as a whole, loops and all, before and after."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ptosched.sched.clock import InOrderClock, OutOfOrderClock
from ptosched.sched.flow import Orders, Repeat, weighted
from ptosched.sched.result import Peak, Trial
from ptosched.sched.timing import Bound


class Timed:
    """One version of a scope. Each figure is worked out when first asked.

    `regions` give the pressure, and are as the next compiler will leave them.
    """

    def __init__(
        self, clock: OutOfOrderClock | InOrderClock, orders: Orders, regions: Sequence[Trial]
    ) -> None:
        self._clock, self._orders, self.regions = clock, orders, regions
        self.loops = [part for part, _ in weighted(clock.flow) if isinstance(part, Repeat)]

    @cached_property
    def cycles(self) -> int:
        return self._clock.cycles(self._orders)

    @cached_property
    def bound(self) -> Bound:
        bound = self._clock.bound()
        # Both figures are extrapolated for long loops, and may then cross by a little.
        extrapolated = any(loop.sampled < loop.count for loop in self.loops)
        return bound._replace(cycles=min(bound.cycles, self.cycles)) if extrapolated else bound

    @cached_property
    def register_stalls(self) -> int:
        """Of the simulated cycles, those in which dispatch waited for a physical register."""
        clock = self._clock
        return (
            clock.simulate(self._orders).register_stalls
            if isinstance(clock, OutOfOrderClock)
            else 0
        )

    @cached_property
    def peaks(self) -> list[Peak]:
        """For each set, the highest of any region."""
        by_set = zip(*(trial.peaks for trial in self.regions), strict=True)
        return [max(peaks, key=lambda peak: peak.registers) for peaks in by_set]

    def per_trip(self, loop: Repeat) -> float:
        return self._clock.per_trip(loop, self._orders)


class LoopTiming(NamedTuple):
    """Steady-state cycles for one of the input's trips.

    `trips` is None where the count is not known, and `after` where no loop is left.
    """

    line: int
    trips: int | None
    before: float
    after: float | None
    factor: int


class ScopeResult(NamedTuple):
    """`factors` has the unrolled loops, by line."""

    line: int
    before: Timed
    after: Timed
    factors: Mapping[int, int]

    def loops(self) -> list[LoopTiming]:
        remaining = {loop.line: loop for loop in reversed(self.after.loops)}
        timings = []
        # A loop of one trip has no steady state.
        for loop in (loop for loop in self.before.loops if loop.trips != 1):
            factor, new = self.factors.get(loop.line, 1), remaining.get(loop.line)
            after = self.after.per_trip(new) / factor if new else None
            timings.append(
                LoopTiming(loop.line, loop.trips, self.before.per_trip(loop), after, factor)
            )
        return timings
