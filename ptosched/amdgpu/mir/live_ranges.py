"""When each lane of each virtual register is live, along the text of a whole function."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ptosched.amdgpu.mir.clauses import clause_ends
from ptosched.amdgpu.mir.describe import instruction_of, piece_of
from ptosched.amdgpu.mir.program import Function
from ptosched.sched.instr import Instr, Reg


class Segment(NamedTuple):
    """Instruction n of the function reads until time 2n + 1, and writes from then on."""

    start: int
    end: int
    lanes: range


class LiveRange(NamedTuple):
    """A local one starts and ends in one block."""

    name: str
    segments: list[Segment]
    is_local: bool


def live_ranges(
    function: Function, blocks: Sequence[Sequence[Instr]], live_out: Sequence[Collection[Reg]]
) -> list[LiveRange]:
    segments = defaultdict[str, list[Segment]](list)
    crossing: set[str] = set()
    first = 0
    for instrs, leaving in zip(blocks, live_out, strict=True):
        held_until = clause_ends(function, instrs, leaving)
        for name, segment in _segments(instrs, first, leaving, held_until):
            segments[name].append(segment)
        crossing.update(piece_of(reg)[0] for reg in leaving)
        first += len(instrs)
    names = (name for name in function.classes if name in segments)
    return [LiveRange(name, segments[name], name not in crossing) for name in names]


def _segments(
    instrs: Sequence[Instr], first: int, leaving: Collection[Reg], held_until: Mapping[int, int]
) -> Iterator[tuple[str, Segment]]:
    ends = dict.fromkeys(leaving, 2 * (first + len(instrs)))
    for index in reversed(range(len(instrs))):
        instr, now = instrs[index], 2 * (first + index) + 1
        results = [operand for operand in instruction_of(instr).operands if operand.writes]
        for reg in instr.defs:
            if reg.pressure_set:
                (name, lanes), end = piece_of(reg), ends.pop(reg, now + 1)
                named = (r for r in results if r.name == name and lanes.start in (r.lanes or lanes))
                if result := next(named, None):
                    is_early = "early-clobber" in result.flags and reg not in instr.uses
                    yield name, Segment(now - is_early, end, lanes)
        until = 2 * (first + held_until[index]) + 2 if index in held_until else now
        for reg in instr.uses:
            if reg.pressure_set:
                ends[reg] = max(ends.get(reg, 0), now if reg in instr.defs else until)
    for reg, end in ends.items() if instrs else ():
        name, lanes = piece_of(reg)
        yield name, Segment(2 * first, end, lanes)
