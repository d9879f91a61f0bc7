"""Wait states: distances, in issued instructions, that the hardware needs and does not enforce."""

from collections.abc import Iterable
from typing import NamedTuple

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
