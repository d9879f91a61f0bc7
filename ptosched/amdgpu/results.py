"""From simulated runs of the old and the new code to what reports show."""

from collections.abc import Sequence

from ptosched.amdgpu.counters import ANY_EVENT
from ptosched.amdgpu.machine import Classes, Event, length, simulate
from ptosched.amdgpu.program import ADDED, Instruction
from ptosched.amdgpu.registers import RegisterUse
from ptosched.amdgpu.section import Access, Run, Stall
from ptosched.amdgpu.units import Unit
from ptosched.ir.source import Source
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.result import RegionResult, Trial
from ptosched.sched.timing import Step


def summarise(source: Source, events: Sequence[Event], registers: RegisterUse) -> Run:
    accesses: list[Access] = []
    stalls: list[Stall] = []
    by_counter: dict[str, list[int]] = {}
    for instruction, _, start, end in events:
        if not (instruction.counters or "wait" in instruction.traits):
            continue
        line = 0 if instruction.start == ADDED else source.line(instruction.start)
        for counter in instruction.counters if instruction.event != ANY_EVENT else ():
            by_counter.setdefault(counter.name, []).append(len(accesses))
            accesses.append(Access(line, instruction.text, counter.name, start, end))
        if "wait" in instruction.traits:
            awaited = [
                by_counter[name][-1 - count]
                for name, count in instruction.counts.items()
                if len(by_counter.get(name, ())) > count
            ]
            slowest = max(awaited, key=lambda index: accesses[index].end, default=None)
            stalls.append(Stall(line, instruction.text, start, end - start - 1, slowest))
    padding = sum(e.instruction.wait_states for e in events if "nop" in e.instruction.traits)
    return Run(length(events), padding, registers, accesses, stalls)


class WrittenBlock:
    """A block as it is written, with its waits and padding."""

    def __init__(self, code: Sequence[Instruction], classes: Classes) -> None:
        self._code, self._classes = code, classes
        self._places = {instruction: place for place, instruction in enumerate(code)}

    def trial(self, problem: Problem, order: Sequence[int]) -> Trial:
        """One of its regions, run on its own, so that a wait for an earlier load costs no stall."""
        units = [instr.origin for instr in problem.instrs if isinstance(instr.origin, Unit)]
        starts = [self._places[units[node].instructions[0]] for node in order]
        end = starts[-1] + len(units[order[-1]].instructions)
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
