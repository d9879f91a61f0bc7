"""From simulated runs of the old and the new code to what reports show."""

from collections.abc import Mapping, Sequence

from ptosched.amdgpu.counters import ANY_EVENT
from ptosched.amdgpu.machine import Event, length
from ptosched.amdgpu.program import ADDED, Instruction
from ptosched.amdgpu.registers import RegisterUse
from ptosched.amdgpu.section import Access, Run, Stall
from ptosched.amdgpu.units import Unit
from ptosched.ir.source import Source
from ptosched.sched.result import RegionResult, Trial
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


def as_run(
    result: RegionResult, before: Mapping[Instruction, Event], after: Mapping[Instruction, Event]
) -> RegionResult:
    """The result with the cycles of the code as it is written, each order with its own waits."""
    order = result.after.order
    result.before = _trial(result, range(len(order)), before)
    result.after = _trial(result, order, after)
    return result


def _trial(result: RegionResult, order: Sequence[int], run: Mapping[Instruction, Event]) -> Trial:
    units = [instr.origin for instr in result.problem.instrs if isinstance(instr.origin, Unit)]
    events = [[run[i] for i in units[node].instructions if i in run] for node in order]
    origin = events[0][0].start
    trial = Trial(result.problem, order)
    trial.steps = [Step(node, e[0].start - origin) for node, e in zip(order, events, strict=True)]
    trial.cycles = max(event.end for members in events for event in members) - origin
    return trial
