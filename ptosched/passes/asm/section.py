"""What a run found out about waits, as plain data for the views in report/waits.py."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

from ptosched.amdgpu.asm.program import Descriptor
from ptosched.amdgpu.isa.counters import ANY_EVENT
from ptosched.amdgpu.isa.instruction import ADDED, Instruction
from ptosched.ir.source import Source
from ptosched.passes.asm.bundles import Bundle
from ptosched.passes.asm.flow import RegisterUse
from ptosched.passes.asm.timing import Classes, Event, length, simulate
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.result import RegionResult, Trial
from ptosched.sched.timing import Bound, Step

Status = Literal["scheduled", "repaired", "no-gain", "left-alone", "check-failed"]
FindingKind = Literal["missing-wait", "needless-wait", "hazard", "left-alone"]


class Finding(NamedTuple):
    """Something about the input. `cause` is the line of the earlier instruction, or 0."""

    kind: FindingKind
    line: int
    message: str
    cause: int = 0


class Access(NamedTuple):
    """A memory instruction on one of its counters. `source` is `file:line`, from `.loc`."""

    line: int
    text: str
    counter: str
    start: int
    end: int
    source: str = ""


class Stall(NamedTuple):
    """A wait. `access` indexes the one that it waits for longest; a new wait has line 0."""

    line: int
    text: str
    start: int
    cycles: int
    access: int | None


class Run(NamedTuple):
    """One pass from top to bottom, in simulated cycles. `padding` is the wait states of nops."""

    cycles: int
    padding: int
    registers: RegisterUse
    accesses: Sequence[Access]
    stalls: Sequence[Stall]

    @property
    def stall_cycles(self) -> int:
        return sum(stall.cycles for stall in self.stalls)


class Trip(NamedTuple):
    """One trip of a loop in its steady state. `stalls` has the waits that cost, with their access.

    `matrix_cycles` is None where the model has no matrix unit.
    """

    cycles: int
    padding: int
    matrix_cycles: int | None
    stalls: Sequence[tuple[Stall, Access]]

    @property
    def stall_cycles(self) -> int:
        return sum(stall.cycles for stall, _ in self.stalls)


class Loop(NamedTuple):
    """An innermost one. The counts are of one trip, and leave out waits, padding and hints."""

    line: int
    label: str
    source: str
    instructions: int
    matrix_instructions: int
    spill_instructions: int
    bound: Bound
    before: Trip
    after: Trip


class Occupancy(NamedTuple):
    """The waves on one SIMD, and what allows no more. A figure that is not known is None.

    `vectors_for_more` would allow more waves, and `most_lds` a work-group still allows as many.
    """

    waves: int
    limit: Literal["vgprs", "sgprs", "lds", "hardware"]
    vectors_for_more: int | None
    most_lds: int | None
    has_dynamic_lds: bool


class FunctionWaits(NamedTuple):
    name: str
    line: int
    target: str
    wave_size: int
    is_allocated: bool
    status: Status
    before: Run
    after: Run
    findings: Sequence[Finding]
    loops: Sequence[Loop]
    descriptor: Descriptor
    occupancy: Occupancy


class WaitsSection:
    """`applied` is False under --sched=analyze, where "after" is what --sched=on would give."""

    kind: ClassVar[str] = "waits"

    def __init__(self, applied: bool, functions: Sequence[FunctionWaits]) -> None:
        self.applied = applied
        self.functions = functions


def source_of(instruction: Instruction) -> str:
    loc = instruction.source_line
    return f"{loc.file}:{loc.line}" if loc and loc.line else ""


def summarise(source: Source, events: Sequence[Event], registers: RegisterUse) -> Run:
    return Run(length(events), padding_of(events), registers, *waits_of(source, events))


def padding_of(events: Sequence[Event]) -> int:
    return sum(e.instruction.wait_states for e in events if "nop" in e.instruction.traits)


def waits_of(source: Source, events: Sequence[Event]) -> tuple[list[Access], list[Stall]]:
    accesses: list[Access] = []
    stalls: list[Stall] = []
    by_counter: dict[str, list[int]] = {}
    for instruction, _, start, end in events:
        if not (instruction.counters or "wait" in instruction.traits):
            continue
        line = 0 if instruction.start == ADDED else source.line(instruction.start)
        for counter in instruction.counters if instruction.event != ANY_EVENT else ():
            by_counter.setdefault(counter.name, []).append(len(accesses))
            accesses.append(
                Access(line, instruction.text, counter.name, start, end, source_of(instruction))
            )
        if "wait" in instruction.traits:
            awaited = [
                by_counter[name][-1 - count]
                for name, count in instruction.counts.items()
                if len(by_counter.get(name, ())) > count
            ]
            slowest = max(awaited, key=lambda index: accesses[index].end, default=None)
            stalls.append(Stall(line, instruction.text, start, end - start - 1, slowest))
    return accesses, stalls


class WrittenBlock:
    """A block as it is written, with its waits and padding."""

    def __init__(self, code: Sequence[Instruction], classes: Classes) -> None:
        self._code, self._classes = code, classes
        self._places = {instruction: place for place, instruction in enumerate(code)}

    def trial(self, problem: Problem, order: Sequence[int]) -> Trial:
        """One of its regions, run on its own, so that a wait for an earlier load costs no stall."""
        bundles = [instr.origin for instr in problem.instrs if isinstance(instr.origin, Bundle)]
        starts = [self._places[bundles[node].instructions[0]] for node in order]
        end = starts[-1] + len(bundles[order[-1]].instructions)
        events = simulate(self._code[starts[0] : end], self._classes)
        trial = Trial(problem, order)
        cycles = (events[start - starts[0]].start for start in starts)
        trial.steps, trial.cycles = list(map(Step, order, cycles)), length(events)
        return trial


def as_written(result: RegionResult, before: WrittenBlock, after: WrittenBlock) -> RegionResult:
    """The search gives every order the best waits; a report shows the input with its own."""
    result.before = before.trial(result.problem, result.before.order)
    result.after = after.trial(result.problem, result.after.order)
    return result
