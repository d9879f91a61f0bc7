"""Which virtual registers are live where. Only register pressure depends on it."""

from collections.abc import Iterable, Sequence

from ptosched.amdgpu.mir.program import Block
from ptosched.sched.instr import Instr, Reg

_NO_FALL_THROUGH = ("S_BRANCH", "S_ENDPGM", "S_SETPC", "SI_RETURN", "SI_TCRETURN")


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
