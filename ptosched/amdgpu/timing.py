"""Rating an order of a region with the waits that it would get."""

from collections.abc import Sequence

from ptosched.amdgpu.counters import Counters
from ptosched.amdgpu.duties import Duties
from ptosched.amdgpu.machine import Machine
from ptosched.amdgpu.scoreboard import Ages, Scoreboard
from ptosched.amdgpu.units import Unit
from ptosched.sched.search.problem import Problem
from ptosched.sched.timing import Bound, Step
from ptosched.sched.timing.trackers import HazardTracker

_LATER_WAIT = 2


def advance(board: Scoreboard, machine: Machine, unit: Unit, padding: int = 0) -> tuple[int, int]:
    """Run a unit after its wait. Returns the cycles in which it starts and is complete."""
    if counts := board.needs(unit.instructions):
        board.wait(counts)
        machine.wait(counts)
        padding -= padding > 0
    machine.now += padding
    first, last = None, 0
    for instruction in unit.instructions:
        if instruction.counters or instruction.counts:
            board.issue(instruction)
        start, end = machine.issue(instruction)
        first, last = start if first is None else first, max(last, end)
    return first or 0, last


class WaitTiming:
    """The region starts with what the code above it has left in flight."""

    trips = 1

    def __init__(
        self,
        problem: Problem,
        units: Sequence[Unit],
        counters: Counters,
        duties: Duties,
        start: tuple[Ages, Machine],
    ) -> None:
        self._units, self._counters, self._duties = units, counters, duties
        self._ages, self._machine = start
        self._hazards = problem.hazards
        self._plain = problem.timing
        self.work = len(units) + len(self._ages)
        self._last: tuple[Sequence[int], tuple[list[Step], int, int]] | None = None

    def _run(self, order: Sequence[int]) -> tuple[list[Step], int, int]:
        """The steps, and the cycles until all have issued and until all are complete."""
        if self._last and self._last[0] is order:
            return self._last[1]
        board, machine = Scoreboard(self._counters, self._duties, self._ages), self._machine.copy()
        hazards = HazardTracker(self._hazards) if self._hazards else None
        origin = finish = machine.now
        steps = []
        for node in order:
            padding = hazards.issue(node) if hazards else 0
            start, end = advance(board, machine, self._units[node], padding)
            steps.append(Step(node, start - origin, 0, padding))
            finish = max(finish, end)
        # What is left loading will take a wait further down.
        later = len({flight.counter for flight in board.ages() if flight.op.loaded})
        self._last = order, (steps, machine.now - origin + later * _LATER_WAIT, finish - origin)
        return self._last[1]

    def steps(self, order: Sequence[int]) -> list[Step]:
        return self._run(order)[0]

    def cycles(self, order: Sequence[int]) -> int:
        return self._run(order)[2]

    def objective(self, order: Sequence[int]) -> int:
        """The code below can start once all have issued, but may need what is still in flight."""
        _, issued, complete = self._run(order)
        return issued + complete

    def bound(self) -> Bound:
        return self._plain.bound()
