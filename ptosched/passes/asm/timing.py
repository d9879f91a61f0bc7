"""One wave in simulated cycles: it issues in order, one instruction a cycle at most."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ptosched.amdgpu.isa.counters import Counts
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.opcodes import sched_class
from ptosched.amdgpu.isa.targets import Target
from ptosched.sched.model import Model, SchedClass

SLOW_MEMORY = 3
"""Real memory is often slower than the model's, so code is also rated at this many times that."""
_DEEPEST_COUNTER = 64
_WARM_UP_TRIPS = 2


class Classes:
    def __init__(self, model: Model, target: Target, memory_factor: int = 1) -> None:
        self._model, self._target, self._memory_factor = model, target, memory_factor
        self._known: dict[tuple[str, frozenset[str]], SchedClass] = {}

    def of(self, instruction: Instruction) -> SchedClass:
        key = name, traits = instruction.name, instruction.traits
        if key not in self._known:
            passes = (trait for trait in traits if trait.startswith("mfma-"))
            found = self._model.class_for(name, *passes, sched_class(name, self._target))
            if instruction.counters:
                latency, forward = (n * self._memory_factor for n in (found.latency, found.forward))
                found = found._replace(latency=latency, forward=forward)
            self._known[key] = found
        return self._known[key]


def interlocked(instruction: Instruction, found: SchedClass) -> tuple[Sequence[str], int]:
    """The registers that must be ready, and how many cycles before it starts.

    An MFMA's accumulator is forwarded, or padded for. As in LLVM's model, the part of its latency
    beyond its passes is spent on reading its factors.
    """
    if "mfma" not in instruction.traits or not found.reserves:
        return instruction.reads, 0
    factors = [register for operand in instruction.operands[1:3] for register in operand.registers]
    return factors, max(0, found.latency - found.reserves[0].cycles)


def issue_slots(instruction: Instruction) -> int:
    return (
        0
        if "hint" in instruction.traits or "phi" in instruction.traits
        else instruction.wait_states
    )


class Machine:
    """`now` is the first cycle in which the next instruction can issue.

    `ready` has the cycle for each register, `free` for each resource, and `completions` those of
    the last operations of each counter.
    """

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self.now = 0
        self.ready: dict[str, int] = {}
        self.free: dict[str, int] = {}
        self.completions: dict[str, deque[int]] = {}
        self._valu_done = 0

    def wait(self, counts: Counts) -> None:
        for name, count in counts.items():
            ends = self.completions.get(name, ())
            if len(ends) > count:
                self.now = max(self.now, ends[-1 - count])
        self.now += 1

    def issue(self, instruction: Instruction) -> tuple[int, int]:
        """Returns the cycles in which it starts and is complete."""
        start, traits = self.now, instruction.traits
        if "wait" in traits:
            self.wait(instruction.counts)
            return start, self.now
        if "drains-va_vdst" in traits:
            self.now = max(start, self._valu_done - 1)
        slots = issue_slots(instruction)
        if not slots or ("fixed" in traits and not (instruction.reads or instruction.counters)):
            self.now += slots
            return start, self.now
        found, ready = self.classes.of(instruction), self.ready
        registers, ahead = interlocked(instruction, found)
        for register in registers:
            if register in ready and ready[register] + ahead > start:
                start = ready[register] + ahead
        for resource, units, cycles, _ in found.reserves:
            start = max(start, self.free.get(resource, 0))
            self.free[resource] = start + -(-cycles // units)
        self.now, end = start + 1, start + found.latency
        for register in instruction.writes:
            ready[register] = start + found.forward
        if "valu" in traits:
            self._valu_done = max(self._valu_done, end)
        for counter in instruction.counters:
            ends = self.completions.setdefault(counter.name, deque(maxlen=_DEEPEST_COUNTER))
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


def steady_trips(body: Sequence[Instruction], classes: Classes) -> tuple[list[Event], int]:
    """A few trips of a loop, of which the last is in its steady state, and the cycles of that."""
    events = simulate([*body] * (_WARM_UP_TRIPS + 1), classes)
    if not events:
        return [], 0
    return events, events[-1].start - events[-1 - len(body)].start
