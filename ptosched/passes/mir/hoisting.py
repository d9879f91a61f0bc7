"""List scheduling that issues loads early and can never run out of registers.

A plain list scheduler fills the registers with addresses and then has no room for the loads. This
one holds a frugal order in reserve, and lets an instruction go ahead of its turn only if the rest
of that order still fits afterwards.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ptosched.sched.graph import ranks
from ptosched.sched.pressure import TopPressure
from ptosched.sched.search import tidied
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.strategy import Boundary, Candidate

# No instruction goes further ahead of its turn, which keeps the work linear.
_REACH = 1024
_PLACED = -(10**9)


class _Reserve:
    """The pressure at each place of the frugal order, if all that is left were to follow it."""

    def __init__(self, problem: Problem, order: Sequence[int]) -> None:
        self._lifetimes = lifetimes = problem.lifetimes
        self._order, self._place_of = order, ranks(order)
        self._is_placed = [problem.is_idle[node] for node in order]
        self._head = 0
        tracker = TopPressure(lifetimes)
        self._pressure = [list(column) for column in zip(*map(tracker.place, order), strict=True)]
        self.limits = list(map(max, problem.limits.values(), tracker.peak))
        self._readers: list[list[int]] = [[] for _ in lifetimes.regs]
        for place, node in enumerate(order):
            for value in lifetimes.uses[node]:
                self._readers[value].append(place)
        for value in lifetimes.live_out:
            self._readers[value].append(len(order))
        self._advance()

    def is_next(self, node: int) -> bool:
        return self._place_of[node] == self._head

    def allows(self, node: int) -> bool:
        place = self._place_of[node]
        return place - self._head <= _REACH and all(
            max(self._pressure[index][start:stop]) + change <= self.limits[index]
            for index, start, stop, change in self._changes(node)
            if change > 0
        )

    def place(self, node: int) -> None:
        for index, start, stop, change in list(self._changes(node)):
            column = self._pressure[index]
            column[start:stop] = [pressure + change for pressure in column[start:stop]]
        place = self._place_of[node]
        self._is_placed[place] = True
        for column in self._pressure:
            column[place] = _PLACED
        self._advance()

    def _changes(self, node: int) -> Iterator[tuple[int, int, int, int]]:
        """If the node came next: by how much a set's pressure changes between two places."""
        lifetimes, place = self._lifetimes, self._place_of[node]
        if place == self._head:
            return
        births = ((value, self._head, 1) for value in lifetimes.defs[node] if self._readers[value])
        deaths = ((value, self._death_without(value, place), -1) for value in lifetimes.uses[node])
        steps = defaultdict[int, list[tuple[int, int]]](list)
        for value, start, sign in (*births, *deaths):
            if start < place:
                steps[lifetimes.set_of[value]].append((start, sign * lifetimes.widths[value]))
        for index, of_set in steps.items():
            change = 0
            for (start, step), (stop, _) in pairwise([*sorted(of_set), (place, 0)]):
                change += step
                if change and start < stop:
                    yield index, start, stop, change

    def _death_without(self, value: int, place: int) -> int:
        """The place of the value's last reader that is still to come, other than this one."""
        readers = self._readers[value]
        while readers[-1] < len(self._order) and self._is_placed[readers[-1]]:
            readers.pop()
        if readers[-1] != place:
            return readers[-1]
        while len(readers) > 1 and self._is_placed[readers[-2]]:
            del readers[-2]
        return readers[-2] if len(readers) > 1 else self._head

    def _advance(self) -> None:
        while self._head < len(self._order) and self._is_placed[self._head]:
            self._head += 1


def hoisted(
    problem: Problem, name: str, frugal: Sequence[int], priority: Sequence[int]
) -> Candidate:
    """Ready nodes go by least stall and then lowest `priority`, as far as registers allow."""
    reserve = _Reserve(problem, frugal)
    boundary = Boundary(problem, True, [priority, ranks(frugal)])
    pressure, reasons = boundary.pressure, {}

    def fits(node: int) -> bool:
        return reserve.is_next(node) or (
            all(map(int.__le__, pressure.pressure_at(node), reserve.limits))
            and reserve.allows(node)
        )

    def takes_registers(node: int) -> bool:
        grows = any(map(int.__gt__, pressure.pressure_at(node), pressure.current))
        return grows and not reserve.is_next(node)

    while ready := sorted(boundary.candidates(), key=lambda node: (priority[node], node)):
        # Registers that come free are saved for the most urgent node.
        is_full = not fits(ready[0])
        chosen, least_stall = ready[0], math.inf if is_full else boundary.stall(ready[0])
        for node in ready[1:]:
            if not least_stall:
                break
            stall = boundary.stall(node)
            if stall < least_stall and not (is_full and takes_registers(node)) and fits(node):
                chosen, least_stall = node, stall
        reasons[chosen] = "registers" if is_full else "priority" if chosen == ready[0] else "stall"
        reserve.place(chosen)
        boundary.place(chosen)
    return Candidate(name, tidied(problem, boundary.placed), reasons)
