"""What a growing schedule has used up: issue slots, functional units, and wait states.

Wait states are distances, in issued instructions, that the hardware needs and does not enforce.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ptosched.sched.model import Model, Reservation, SchedClass


class ResourceTracker:
    """From the bottom, cycles count towards the region's start, so reservations run backwards."""

    def __init__(self, model: Model, from_top: bool = True) -> None:
        self._width = model.issue_width
        self._direction = 1 if from_top else -1
        self._slots_taken: dict[int, int] = {}
        self._busy = {name: [set[int]() for _ in range(n)] for name, n in model.resources.items()}

    def earliest(self, sched_class: SchedClass, cycle: int) -> int:
        """The first cycle from `cycle` on in which the class can issue."""
        room = self._width - min(sched_class.slots, self._width)
        while sched_class.slots and (
            self._slots_taken.get(cycle, 0) > room
            or any(self._free_unit(wanted, cycle) is None for wanted in sched_class.reserves)
        ):
            cycle += 1
        return cycle

    def issue(self, sched_class: SchedClass, cycle: int) -> int:
        """Take what the class needs at a cycle that `earliest` gave; returns its first unit."""
        units = []
        for wanted in sched_class.reserves if sched_class.slots else ():
            unit = self._free_unit(wanted, cycle)
            if unit is None:
                raise ValueError(f"no {wanted.resource} unit is free in cycle {cycle}")
            self._busy[wanted.resource][unit].update(self._cycles(wanted, cycle))
            units.append(unit)
        for full in range(0, sched_class.slots, self._width):
            taken = self._slots_taken.get(cycle, 0)
            self._slots_taken[cycle] = taken + min(self._width, sched_class.slots - full)
            cycle += 1
        return units[0] if units else 0

    def _cycles(self, wanted: Reservation, cycle: int) -> range:
        first = cycle + self._direction * wanted.at
        return range(first, first + self._direction * wanted.cycles, self._direction)

    def _free_unit(self, wanted: Reservation, cycle: int) -> int | None:
        """The last that is free, which leaves the first to classes that can use no other."""
        cycles, units = self._cycles(wanted, cycle), self._busy[wanted.resource]
        for unit in reversed(range(wanted.units)):
            if units[unit].isdisjoint(cycles):
                return unit
        return None


ENTRY = -1


class Hazard(NamedTuple):
    """At least `states` instructions or wait states lie between two nodes that an edge orders.

    `first` may be ENTRY, which stands just before the region.
    """

    first: int
    second: int
    states: int


class HazardTracker:
    def __init__(self, hazards: Iterable[Hazard], from_top: bool = True) -> None:
        self._waits_for: dict[int, list[tuple[int, int]]] = {}
        for first, second, states in hazards:
            placed, waiting = (first, second) if from_top else (second, first)
            self._waits_for.setdefault(waiting, []).append((placed, states))
        self._elapsed = 0
        self._passed_at = {ENTRY: 0}

    def missing(self, node: int) -> int:
        """The wait states that would have to be added if the node came next."""
        if node not in self._waits_for:
            return 0
        needed = (
            self._passed_at[other] + states - self._elapsed
            for other, states in self._waits_for[node]
            if other in self._passed_at
        )
        return max(0, max(needed, default=0))

    def issue(self, node: int, counts: bool = True) -> int:
        """Place the node, after the wait states that it lacks; returns their number."""
        padding = self.missing(node)
        self._elapsed += padding + counts
        self._passed_at[node] = self._elapsed
        return padding
