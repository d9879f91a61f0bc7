"""Cutting a block into what moves as one, and finding what may not move at all."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function, Unschedulable
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.targets import facts
from ptosched.passes.asm.flow import nearby

_RELATIVE = re.compile(r"@(rel|gotpcrel)")
_CLAUSE_LENGTH_MASK = 63


class Bundle(NamedTuple):
    """`fillers` are the waits, nops and hints that the input has just before it."""

    instructions: tuple[Instruction, ...]
    fillers: tuple[Instruction, ...] = ()
    is_frozen: bool = False


def frozen_stretches(
    function: Function, explained: Collection[Instruction]
) -> dict[Instruction, list[Instruction]]:
    """For each instruction whose hazards are not modelled, those that stay as they are for it."""
    has_mfma = any("mfma" in instruction.name for instruction in function.instructions())
    reach = facts("hazards")["reach"]["mfma" if has_mfma else "plain"]
    # From gfx10.3 on, s_nop only cures a hazard that has a rule.
    nops_matter = function.target.generation == "gfx9"
    counts_valus = function.target.generation in ("gfx11", "gfx12")
    stretches: dict[Instruction, list[Instruction]] = {}
    indexing = None
    for block in function.blocks:
        for position, instruction in enumerate(block.instructions):
            traits = instruction.traits
            if indexing:  # any operand may stand for another register here
                stretches[indexing].append(instruction)
                if not traits.isdisjoint(("branch", "jump")):
                    raise Unschedulable(instruction.start, "it branches with indexing switched on")
            # A nop with no operand is what Booth leaves of a copy.
            is_padding = nops_matter and "nop" in traits and bool(instruction.operands)
            is_padding &= instruction not in explained
            if function.is_allocated and ("unmodelled" in traits or is_padding):
                only_valus = counts_valus and instruction.name.startswith("v_")
                stretches[instruction] = [instruction, *nearby(block, position, reach, only_valus)]
            if "indexing" in traits:
                indexing = None if instruction.name.endswith("_off") else instruction
                stretches.setdefault(instruction, [instruction])
    return stretches


def bundles_of(
    block: Block, stripped: Collection[Instruction], frozen: Collection[Instruction]
) -> list[Bundle]:
    """Without hints, notes and the `stripped`. Raises Unschedulable for a broken group."""
    code, bundles, position = block.instructions, [], 0
    fillers: list[Instruction] = []
    while position < len(code):
        instruction = code[position]
        is_remade = instruction in stripped and instruction not in frozen
        if is_remade or not instruction.traits.isdisjoint(("hint", "note")):
            fillers.append(instruction)
            position += 1
            continue
        group = tuple(code[position : position + _group_length(code, position)])
        bundles.append(Bundle(group, tuple(fillers), any(member in frozen for member in group)))
        position, fillers = position + len(group), []
    return bundles


def _group_length(code: Sequence[Instruction], position: int) -> int:
    first = code[position]
    if "getpc" in first.traits:
        return _getpc_length(code, position)
    if "clause" in first.traits:
        count = first.operands[0].value
        if count is None:
            raise Unschedulable(first.start, "the length of this clause is not known")
        length = (count & _CLAUSE_LENGTH_MASK) + 1
        _check_clause(first, code[position + 1 : position + 1 + length], length)
        return 1 + length
    # The message that frees the vector registers needs its nop, and the end right after it.
    ending = code[position : position + 3]
    for length in (3, 2):
        traits = ["nop", "message", "end"][-length:]
        if len(ending) == length and all(
            t in i.traits for t, i in zip(traits, ending, strict=True)
        ):
            return length
    return 1


def _getpc_length(code: Sequence[Instruction], position: int) -> int:
    """Up to the last use of the address that counts bytes from the s_getpc."""
    length, halves = 0, set(code[position].writes)
    for offset in range(1, len(code) - position):
        instruction = code[position + offset]
        if "getpc" in instruction.traits or not halves:
            break
        if _RELATIVE.search(instruction.text) and halves.intersection(instruction.reads):
            length = offset + 1
            halves.difference_update(instruction.reads)
    members = code[position : position + length]
    if not length or any(member.counters for member in members):
        raise Unschedulable(
            code[position].start, "it depends on the distances between its instructions"
        )
    return length


def _check_clause(marker: Instruction, members: Sequence[Instruction], length: int) -> None:
    loading: set[str] = set()
    for member in members:
        if not (member.address or "nop" in member.traits) or loading.intersection(member.reads):
            break
        loading.update(member.loaded)
    else:
        if len(members) == length:
            return
    raise Unschedulable(
        marker.start, f"this clause is not followed by {length} independent accesses"
    )
