"""How many registers a function needs, and the occupancy that follows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptosched.amdgpu.operands import file_of
from ptosched.amdgpu.program import Block, Function, Instruction


class RegisterUse(NamedTuple):
    """For allocated code the highest in use, and otherwise the most that are live at once."""

    vector: int
    scalar: int
    accumulator: int
    occupancy: int


def register_use(
    function: Function, code: Mapping[Block, Sequence[Instruction]], live_out: Sequence[set[str]]
) -> RegisterUse:
    most: Counter[str] = Counter()
    if function.is_allocated:
        for register in {r for i in function.instructions() for r in i.reads + i.writes}:
            if file := file_of(register):
                most[file] = max(most[file], int(register[1:]) + 1)
    else:
        for block, instructions in code.items():
            _raise_to_peak(most, instructions, live_out[block.index].copy())
    counts = most["v"], most["s"], most["a"]
    return RegisterUse(*counts, function.target.occupancy(*counts))


def _raise_to_peak(most: Counter[str], instructions: Sequence[Instruction], live: set[str]) -> None:
    now = Counter(map(file_of, live))

    def enliven(registers: Sequence[str]) -> None:
        for register in registers:
            if register not in live:
                live.add(register)
                now[file := file_of(register)] += 1
                most[file] = max(most[file], now[file])

    most |= now
    for instruction in reversed(instructions):
        enliven(instruction.writes)
        for register in set(instruction.writes):
            live.remove(register)
            now[file_of(register)] -= 1
        enliven(() if "phi" in instruction.traits else instruction.reads)
