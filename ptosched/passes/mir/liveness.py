"""Where each lane of each virtual register is live. Only register pressure depends on it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.program import Block, Function
from ptosched.passes.mir.describe import instruction_of, piece_of
from ptosched.passes.mir.occupancy import most_vectors
from ptosched.sched.instr import Instr, Reg

_NO_FALL_THROUGH = ("S_BRANCH", "S_ENDPGM", "S_SETPC", "SI_RETURN", "SI_TCRETURN")
_LONGEST_CLAUSE = 15
_WAVES_IF_MEMORY_BOUND = 4


def live_out_of_blocks(
    blocks: Sequence[Block], described: Sequence[Sequence[Instr]]
) -> list[set[Reg]]:
    predecessors: list[list[int]] = [[] for _ in blocks]
    for index, successors in enumerate(_successors(blocks)):
        for successor in successors:
            predecessors[successor].append(index)
    written = [{reg for instr in instrs for reg in instr.defs} for instrs in described]
    live_out: list[set[Reg]] = [set() for _ in blocks]
    # Each entry has registers that were just found to be live at the top of a block.
    pending = [(index, live_before(instrs, set())) for index, instrs in enumerate(described)]
    while pending:
        index, regs = pending.pop()
        for predecessor in predecessors[index]:
            new = regs - live_out[predecessor]
            live_out[predecessor] |= new
            if passing := new - written[predecessor]:
                pending.append((predecessor, passing))
    return live_out


def live_before(instrs: Sequence[Instr], live: set[Reg]) -> set[Reg]:
    """Turn what is live after the instructions into what is live before them."""
    for instr in reversed(instrs):
        live.difference_update(instr.defs)
        live.update(reg for reg in instr.uses if reg.pressure_set)
    return live


def _successors(blocks: Sequence[Block]) -> Iterable[list[int]]:
    """Where a block lists none, they are guessed as llc guesses them."""
    index_of = {block.number: index for index, block in enumerate(blocks)}
    for index, block in enumerate(blocks):
        if block.successors is not None:
            yield [index_of[number] for number in block.successors]
            continue
        code = [each for each in block.instructions if each.opcode != "PHI"]
        ends = bool(code) and code[-1].opcode.startswith(_NO_FALL_THROUGH)
        following = [index + 1] if index + 1 < len(blocks) and not ends else []
        yield [index_of[number] for each in code for number in each.branches_to] + following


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
                    yield name, Segment(now - 1 if is_early else now, end, lanes)
        until = 2 * (first + held_until[index]) + 2 if index in held_until else now
        for reg in instr.uses:
            if reg.pressure_set:
                ends[reg] = max(ends.get(reg, 0), now if reg in instr.defs else until)
    if not instrs:
        return
    for reg, end in ends.items():
        name, lanes = piece_of(reg)
        yield name, Segment(2 * first, end, lanes)


def clause_ends(
    function: Function, instrs: Sequence[Instr], leaving: Collection[Reg]
) -> dict[int, int]:
    """For each load of a block that is in a clause, the last load of that clause.

    Where accesses may be replayed (XNACK), LLVM keeps the addresses of a run of adjacent loads live
    until its last load. That takes registers which the MIR does not show.
    """
    if not function.replays_loads:
        return {}
    waves = function.occupancy
    waves = min(waves, _WAVES_IF_MEMORY_BOUND) if function.is_memory_bound else waves
    room = min(function.target.budget(waves).vector, most_vectors(function) // 2)
    clauses: list[list[int]] = [[]]
    live_before = _live_vectors(instrs, leaving)
    for index, instr in enumerate(instrs):
        if instr.role == "structural":
            continue
        members = [instrs[n] for n in clauses[-1]]
        if members:
            taken = live_before[clauses[-1][0]] + sum(_vectors(e.defs) for e in (*members, instr))
            if (
                len(members) == _LONGEST_CLAUSE
                or taken > room
                or not all(_joins(e, instr) for e in members)
            ):
                clauses.append([])
        if _kind(instr):
            clauses[-1].append(index)
    return {index: clause[-1] for clause in clauses if len(clause) > 1 for index in clause}


def _kind(instr: Instr) -> str:
    facts = opcode_facts(instr.name)
    is_load = facts and facts.loads and not facts.stores and facts.sched_class != "lds"
    return facts.sched_class if facts and is_load else ""


def _joins(earlier: Instr, later: Instr) -> bool:
    reads_result = not set(earlier.defs).isdisjoint(later.uses)
    overwrites = not set(earlier.uses).isdisjoint(later.defs)
    return _kind(earlier) == _kind(later) and not reads_result and not overwrites


def _live_vectors(instrs: Sequence[Instr], leaving: Collection[Reg]) -> list[int]:
    """How many VGPRs are live before each instruction."""
    live, count, counts = set(leaving), _vectors(leaving), []
    for instr in reversed(instrs):
        count -= _vectors(live.intersection(instr.defs))
        live.difference_update(instr.defs)
        count += _vectors([reg for reg in instr.uses if reg not in live])
        live.update(instr.uses)
        counts.append(count)
    return counts[::-1]


def _vectors(regs: Collection[Reg]) -> int:
    return sum(reg.width for reg in regs if reg.pressure_set == "vgpr")
