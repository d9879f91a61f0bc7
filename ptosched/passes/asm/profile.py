"""What a kernel's author wants to know: where a loop's time goes, and what limits the waves."""

import re
from collections.abc import Mapping, Sequence

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.ir.source import Source
from ptosched.passes.asm.flow import RegisterUse
from ptosched.passes.asm.obligations import Obligations
from ptosched.passes.asm.section import Loop, Occupancy, Trip, padding_of, source_of, waits_of
from ptosched.passes.asm.timing import Classes, interlocked, steady_trips
from ptosched.sched.timing import Bound

_SPILL_COMMENT = re.compile(r"Folded (Spill|Reload)")
_NO_WORK = ("wait", "alu-wait", "nop", "hint", "note", "phi")
_TRIPS = 6


def profile_loop(
    source: Source,
    blocks: Sequence[Block],
    output: Mapping[Block, Sequence[Instruction]],
    classes: Classes,
    obligations: Obligations,
) -> Loop:
    given = [instruction for block in blocks for instruction in block.instructions]
    work = [instruction for instruction in given if instruction.traits.isdisjoint(_NO_WORK)]
    before = _trip(source, given, classes)
    after = _trip(source, [i for block in blocks for i in output[block]], classes)
    bounds = [
        Bound(before.matrix_cycles or 0, "port", "matrix"),
        Bound(len(work), "issue"),
        Bound(min(_recurrence(work, classes, obligations), before.cycles, after.cycles), "chain"),
    ]
    return Loop(
        line=source.line(blocks[0].start if blocks[0].labelled else given[0].start),
        label=blocks[0].label,
        source=next(filter(None, map(source_of, reversed(given))), ""),
        instructions=len(work),
        matrix_instructions=sum(not i.traits.isdisjoint(("mfma", "wmma")) for i in work),
        spill_instructions=sum(bool(_SPILL_COMMENT.search(source.text, *i.line)) for i in work),
        bound=max(bounds, key=lambda bound: bound.cycles),
        before=before,
        after=after,
    )


def _trip(source: Source, body: Sequence[Instruction], classes: Classes) -> Trip:
    events, cycles = steady_trips(body, classes)
    last_trip = events[-len(body) :]
    accesses, stalls = waits_of(source, events)
    costly = [
        (stall, accesses[stall.access])
        for stall in stalls
        if stall.start >= last_trip[0].arrival and stall.cycles and stall.access is not None
    ]
    held = [classes.of(i).reserves for i in body if not i.traits.isdisjoint(("mfma", "wmma"))]
    matrix_cycles = sum(reserves[0].cycles for reserves in held) if all(held) else None
    return Trip(cycles, padding_of(last_trip), matrix_cycles, costly)


def _recurrence(work: Sequence[Instruction], classes: Classes, obligations: Obligations) -> int:
    """The cycles that a trip takes with no limit on issue: registers, barriers and waits alone."""
    ready: dict[str, int] = {}
    last_use: dict[str, int] = {}
    complete: dict[Instruction, int] = {}
    after_fence = last_access = 0
    ends = []
    for _ in range(_TRIPS):
        for instruction in work:
            found = classes.of(instruction)
            registers, ahead = interlocked(instruction, found)
            limits = [ready[register] + ahead for register in registers if register in ready]
            limits += (last_use.get(register, 0) for register in instruction.writes)
            limits += (complete.get(f.op, 0) for f in obligations.finish.get(instruction, ()))
            is_fence = "fixed" in instruction.traits
            if is_fence or instruction.address:
                limits.append(last_access if is_fence else after_fence)
            start = max(limits, default=0)
            for register in (*instruction.reads, *instruction.writes):
                last_use[register] = max(last_use.get(register, 0), start + 1)
            # An accumulator is handed on as soon as the unit is free.
            if "mfma" in instruction.traits and found.reserves:
                last_use.update(dict.fromkeys(instruction.writes, start + found.reserves[0].cycles))
            ready.update(dict.fromkeys(instruction.writes, start + found.forward))
            complete[instruction] = start + found.latency
            if is_fence or instruction.address:
                last_access = max(last_access, start + 1)
            if is_fence:
                after_fence = start + 1
        ends.append(max([last_access, *last_use.values()]))
    return (ends[-1] - ends[-3]) // 2


def occupancy_of(function: Function, registers: RegisterUse) -> Occupancy:
    target, descriptor = function.target, function.descriptor
    threads, lds_bytes = descriptor.threads, descriptor.lds_bytes
    by_vectors = target.occupancy(registers.vector, 0, registers.accumulator)
    by_lds = target.max_waves
    if lds_bytes and lds_bytes > 0 and threads and threads > 0:
        by_lds = target.waves_for_lds(lds_bytes, threads)
    waves = min(registers.occupancy, by_lds)
    uses_lds = any(i.address and i.address.spaces == ("lds",) for i in function.instructions())
    found = Occupancy(
        waves=waves,
        limit="hardware",
        vectors_for_more=None,
        most_lds=target.lds_for_waves(waves, threads) if threads and threads > 0 else None,
        has_dynamic_lds=uses_lds and lds_bytes == 0,
    )
    if waves == target.max_waves:
        return found
    if waves == by_lds:
        return found._replace(limit="lds")
    if waves == by_vectors:
        return found._replace(limit="vgprs", vectors_for_more=target.budget(waves + 1).vector)
    return found._replace(limit="sgprs")
