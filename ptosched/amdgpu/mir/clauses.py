"""Where memory accesses may be replayed (XNACK), LLVM keeps the addresses of a run of adjacent
loads live until its last load. That takes registers which the MIR does not show."""

from collections.abc import Collection, Sequence

from ptosched.amdgpu.mir.occupancy import most_vectors
from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.program import Function
from ptosched.sched.instr import Instr, Reg

_LONGEST = 15
_WAVES_IF_MEMORY_BOUND = 4


def clause_ends(
    function: Function, instrs: Sequence[Instr], leaving: Collection[Reg]
) -> dict[int, int]:
    """For each load of a block that is in a clause, the last load of that clause."""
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
                len(members) == _LONGEST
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
