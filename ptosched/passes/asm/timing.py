"""One wave in simulated cycles, and the rating of an order with the waits that it would get."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block
from ptosched.amdgpu.isa.counters import Counters, Counts
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.opcodes import sched_class
from ptosched.amdgpu.isa.targets import Target
from ptosched.passes.asm.bundles import Bundle
from ptosched.passes.asm.obligations import Obligations
from ptosched.passes.asm.waits import Ages, Scoreboard
from ptosched.sched.model import Model, SchedClass
from ptosched.sched.search.problem import Problem
from ptosched.sched.timing import Bound, Step
from ptosched.sched.timing.trackers import HazardTracker

_DEEPEST_COUNTER = 64
_TRIPS = 4
_LATER_WAIT = 2


class Classes:
    def __init__(self, model: Model, target: Target) -> None:
        self._model, self._target = model, target
        self._by_name: dict[str, SchedClass] = {}

    def of(self, instruction: Instruction) -> SchedClass:
        name = instruction.name
        if name not in self._by_name:
            self._by_name[name] = self._model.class_for(name, sched_class(name, self._target))
        return self._by_name[name]


class Machine:
    """`now` is the first cycle in which the next instruction can issue."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self.now = 0
        self._ready: dict[str, int] = {}
        self._free: dict[str, int] = {}
        self._completions: dict[str, deque[int]] = {}

    def copy(self) -> "Machine":
        self._ready = {register: at for register, at in self._ready.items() if at > self.now}
        twin = Machine(self._classes)
        twin.now, twin._ready, twin._free = self.now, self._ready.copy(), self._free.copy()
        twin._completions = {name: ends.copy() for name, ends in self._completions.items()}
        return twin

    def wait(self, counts: Counts) -> None:
        for name, count in counts.items():
            ends = self._completions.get(name, ())
            if len(ends) > count:
                self.now = max(self.now, ends[-1 - count])
        self.now += 1

    def issue(self, instruction: Instruction) -> tuple[int, int]:
        """Returns the cycles in which it starts and is complete."""
        start, traits = self.now, instruction.traits
        if "wait" in traits:
            self.wait(instruction.counts)
            return start, self.now
        if "fixed" in traits and not (instruction.reads or instruction.counters):
            self.now += 0 if "phi" in traits else instruction.wait_states
            return start, self.now
        if "hint" in traits or "phi" in traits:
            return start, start
        found, ready = self._classes.of(instruction), self._ready
        for register in instruction.reads:
            if register in ready and ready[register] > start:
                start = ready[register]
        for resource, units, cycles, _ in found.reserves:
            start = max(start, self._free.get(resource, 0))
            self._free[resource] = start + -(-cycles // units)
        self.now, end = start + 1, start + found.latency
        for register in instruction.writes:
            ready[register] = start + found.forward
        for counter in instruction.counters:
            ends = self._completions.setdefault(counter.name, deque(maxlen=_DEEPEST_COUNTER))
            ends.append(max(end, ends[-1]) if ends else end)
        return start, self.now if "fixed" in traits and not instruction.counters else end


class Event(NamedTuple):
    """An instruction could have issued at `arrival`, did at `start`, and is complete at `end`."""

    instruction: Instruction
    arrival: int
    start: int
    end: int


def simulate(code: Iterable[Instruction], classes: Classes) -> list[Event]:
    machine = Machine(classes)
    return [Event(i, machine.now, *machine.issue(i)) for i in code]


def length(events: Sequence[Event]) -> int:
    return max((event.end for event in events), default=0)


def with_trips(code: Mapping[Block, Sequence[Instruction]]) -> Iterator[Instruction]:
    """Top to bottom, with each innermost loop run a few times, as loops are what counts."""
    blocks, repeated = list(code), -1
    for block in blocks:
        yield from code[block]
        heads = [
            target.index for target in block.successors if repeated < target.index <= block.index
        ]
        if heads:
            for again in blocks[max(heads) : block.index + 1] * (_TRIPS - 1):
                yield from code[again]
            repeated = block.index


def advance(
    board: Scoreboard, machine: Machine, bundle: Bundle, padding: int = 0
) -> tuple[int, int]:
    """Run a bundle after its wait. Returns the cycles in which it starts and is complete."""
    if counts := board.needs(bundle.instructions):
        board.wait(counts)
        machine.wait(counts)
        padding = max(0, padding - 1)
    machine.now += padding
    first, last = None, 0
    for instruction in bundle.instructions:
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
        bundles: Sequence[Bundle],
        counters: Counters,
        obligations: Obligations,
        start: tuple[Ages, Machine],
    ) -> None:
        self._bundles, self._counters, self._obligations = bundles, counters, obligations
        self._ages, self._machine = start
        self._hazards = problem.hazards
        self._plain = problem.timing
        self.work = len(bundles) + len(self._ages)
        self._last: tuple[Sequence[int], tuple[list[Step], int, int]] | None = None

    def _run(self, order: Sequence[int]) -> tuple[list[Step], int, int]:
        """The steps, and the cycles until all have issued and until all are complete."""
        if self._last and self._last[0] is order:
            return self._last[1]
        board, machine = (
            Scoreboard(self._counters, self._obligations, self._ages),
            self._machine.copy(),
        )
        hazards = HazardTracker(self._hazards) if self._hazards else None
        origin = finish = machine.now
        steps = []
        for node in order:
            padding = hazards.issue(node) if hazards else 0
            start, end = advance(board, machine, self._bundles[node], padding)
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
