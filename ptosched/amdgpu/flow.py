"""The control-flow graph, and what flows along it."""

import re
from collections.abc import Callable, Iterator, Sequence, Sized
from heapq import heappop, heappush
from typing import TypeVar

from ptosched.amdgpu.layout import Layout
from ptosched.amdgpu.program import Allowance, Block, Function, Instruction
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source

State = TypeVar("State", bound=Sized)
Live = Sequence[set[str]]
"""By block, the registers that are live after it."""

_RETURN_ADDRESS = ("s30", "s31")
# A live register takes far less room and time than an access in flight.
_REGISTERS_A_FACT = 4
_STEERS = re.compile("branch|subvector|setvskip|setpc|s_rfe")


def link(source: Source, functions: Sequence[Function], layout: Layout) -> None:
    """Join the blocks. A function whose paths cannot all be followed gets an obstacle."""
    owners = {b.label: function for function in functions for b in function.blocks if b.labelled}
    for function in functions:
        labels = _labels(source, function)
        for block, following in zip(function.blocks, [*function.blocks[1:], None], strict=True):
            targets = [following] if following and block.falls_through else []
            last = block.instructions[-1] if block.instructions else None
            if last and not last.traits.isdisjoint(("branch", "jump")):
                name = last.operands[0].text
                if name in labels:
                    targets.append(labels[name])
                elif name in owners:
                    function.obstruct(last.start, "it branches into another function")
                    owners[name].obstruct(last.start, "another function branches into it")
                elif name.startswith(".L") and name.isprintable() and layout.is_self_contained:
                    raise InputError(source.locate(last.start), f"there is no label '{name}'")
                else:
                    function.obstruct(last.start, f"the branch target '{name}' is not known")
            _refuse_hidden_jumps(function, block, labels)
            block.successors = list(dict.fromkeys(targets))
            for target in block.successors:
                target.predecessors.append(block)


def _labels(source: Source, function: Function) -> dict[str, Block]:
    labels: dict[str, Block] = {}
    for block in function.blocks:
        if block.labelled:
            if block.label in labels and not (function.obstacle or block.label.isdigit()):
                raise InputError(source.locate(block.start), f"'{block.label}' is defined twice")
            labels[block.label] = block
    return labels


def _refuse_hidden_jumps(function: Function, block: Block, labels: dict[str, Block]) -> None:
    for instruction in block.instructions:
        if "call" in instruction.traits and instruction.operands[-1].text in labels:
            function.obstruct(instruction.start, "it calls a label of its own")
        elif "unknown" in instruction.traits and (
            _STEERS.search(instruction.name) or any(o.text in labels for o in instruction.operands)
        ):
            function.obstruct(instruction.start, f"'{instruction.name}' may be a branch")
        elif "indirect" in instruction.traits and not is_return(instruction):
            is_tail_call = any("@rel32" in i.text or "@gotpc" in i.text for i in block.instructions)
            if not is_tail_call:
                function.obstruct(instruction.start, "it jumps to a computed address")


def is_return(instruction: Instruction) -> bool:
    return "indirect" in instruction.traits and instruction.sources == _RETURN_ADDRESS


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
    queued, allowance = set(queue), Allowance(function)
    while queue:
        queued.remove(index := heappop(queue))
        block = function.blocks[index]
        if not block.successors:
            continue
        leaving = run(block, states[index])
        allowance.spend(len(leaving))
        for successor in block.successors:
            if absorb(states[successor.index], leaving) and successor.index not in queued:
                queued.add(successor.index)
                heappush(queue, successor.index)
    return states


def live_out(function: Function) -> Live:
    """A phi reads in the block that it names."""
    leaving: list[set[str]] = [set() for _ in function.blocks]
    incoming = phi_inputs(function)
    for block in function.blocks:
        leaving[block.index].update(incoming.get(block.label, ()))
    pending, allowance = dict.fromkeys(function.blocks), Allowance(function)
    while pending:
        block, _ = pending.popitem()
        live = leaving[block.index].copy()
        allowance.spend(len(live) // _REGISTERS_A_FACT)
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
                left -= "valu" in traits if only_valus else traits.isdisjoint(("hint", "wait"))
                place += step
            for other in (current.successors if step > 0 else current.predecessors) if left else ():
                if (other, left) not in seen:
                    seen.add((other, left))
                    pending.append((other, 0 if step > 0 else len(other.instructions) - 1, left))
