"""Analyses over the control-flow graph: a forward solver, loops, liveness and register use."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from heapq import heappop, heappush
from typing import NamedTuple, TypeVar

from ptosched.amdgpu.asm.program import Block, Function, WorkLimit
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.operands import file_of

State = TypeVar("State", bound=Sized)
Live = Sequence[set[str]]
"""By block, the registers that are live after it."""

# A live register takes far less room and time than an access in flight.
_REGISTERS_A_FACT = 4


def forward(
    function: Function,
    states: list[State],
    run: Callable[[Block, State], State],
    absorb: Callable[[State, State], bool],
) -> list[State]:
    """Grow each block's entry state until nothing more reaches it.

    `absorb` adds its second state to its first and says whether that changed it. States only
    grow, and have finitely many steps to take, so this ends.
    """
    queue = list(range(len(function.blocks)))
    queued, limit = set(queue), WorkLimit(function)
    while queue:
        queued.remove(index := heappop(queue))
        block = function.blocks[index]
        if not block.successors:
            continue
        leaving = run(block, states[index])
        limit.spend(len(leaving))
        for successor in block.successors:
            if absorb(states[successor.index], leaving) and successor.index not in queued:
                queued.add(successor.index)
                heappush(queue, successor.index)
    return states


def innermost_loops(function: Function) -> list[list[Block]]:
    """The blocks of each, from its head down to the last that branches back to it."""
    loops: list[list[Block]] = []
    for latch in function.blocks:
        heads = [target.index for target in latch.successors if target.index <= latch.index]
        if not heads:
            continue
        head = function.blocks[max(heads)]
        if loops and loops[-1][-1].index >= head.index and loops[-1][0] is not head:
            continue
        reached = {head}
        for block in function.blocks[head.index : latch.index]:
            if block in reached:
                reached.update(block.successors)
        if latch in reached:
            body = {latch: None}
            for block in reversed(function.blocks[head.index : latch.index]):
                if block in reached and any(target in body for target in block.successors):
                    body[block] = None
            if loops and loops[-1][0] is head:
                loops.pop()
            loops.append(list(reversed(body)))
    return loops


def live_out(function: Function) -> Live:
    """A phi reads in the block that it names."""
    leaving: list[set[str]] = [set() for _ in function.blocks]
    incoming = phi_inputs(function)
    for block in function.blocks:
        leaving[block.index].update(incoming.get(block.label, ()))
    pending, limit = dict.fromkeys(function.blocks), WorkLimit(function)
    while pending:
        block, _ = pending.popitem()
        live = leaving[block.index].copy()
        limit.spend(len(live) // _REGISTERS_A_FACT)
        for instruction in reversed(block.instructions):
            step_back(live, instruction)
        for predecessor in block.predecessors:
            if not live <= leaving[predecessor.index]:
                leaving[predecessor.index] |= live
                pending[predecessor] = None
    return leaving


def step_back(live: set[str], instruction: Instruction) -> None:
    live.difference_update(instruction.writes)
    if "phi" not in instruction.traits:
        live.update(instruction.reads)


def phi_inputs(function: Function) -> dict[str, list[str]]:
    """By label, the registers that phis take from the blocks under it."""
    inputs: dict[str, list[str]] = {}
    for phi in function.instructions():
        if "phi" in phi.traits:
            for label, value in zip(phi.operands[1::2], phi.operands[2::2], strict=True):
                inputs.setdefault(label.text, []).extend(value.registers)
    return inputs


def nearby(block: Block, position: int, reach: int, only_valus: bool) -> Iterator[Instruction]:
    """The instructions at most `reach` before or after a position, on any path.

    Hints and waits do not count towards it, and with `only_valus` nothing but VALUs does.
    """
    for step in (-1, 1):
        pending, seen = [(block, position + step, reach)], set()
        while pending:
            current, place, left = pending.pop()
            while left and 0 <= place < len(current.instructions):
                yield current.instructions[place]
                traits = current.instructions[place].traits
                if "valu" in traits if only_valus else traits.isdisjoint(("hint", "note", "wait")):
                    left -= 1
                place += step
            for other in current.successors if step > 0 else current.predecessors:
                if left and (other, left) not in seen:
                    seen.add((other, left))
                    pending.append((other, 0 if step > 0 else len(other.instructions) - 1, left))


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
