"""A block computes what it did: each instruction sees the same values, and the fixed stay put."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate

from ptosched.amdgpu.asm.program import Block
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.check.asm import faults
from ptosched.check.asm.faults import Fault

Counterparts = dict[Instruction, Instruction]
"""For each instruction of the input that does work, the same one in the output."""


def _is_spacer(instruction: Instruction) -> bool:
    return (
        bool(instruction.traits & {"wait", "hint", "nop", "alu-wait", "idle-move"})
        or instruction.name == "v_nop"
    )


def _replay(
    block: Block, numbers: dict[Hashable, int]
) -> tuple[dict[tuple[int, int], Instruction], dict[str, Hashable]]:
    """Name each instruction by its text and the values that it reads; also the last values."""
    named: dict[tuple[int, int], Instruction] = {}
    held: dict[str, Hashable] = {}
    repeats: Counter[int] = Counter()
    for index, instruction in enumerate(block.instructions):
        if not _is_spacer(instruction):
            # Clause markers all look alike, so one goes by its members.
            end = _extent(block.instructions, index)[1] if "clause" in instruction.traits else 0
            members = (member.text for member in block.instructions[index:end])
            inputs = (instruction.text, *members, *(held.get(r, r) for r in instruction.reads))
            number = numbers.setdefault(inputs, len(numbers))
            repeats[number] += 1
            named[number, repeats[number]] = instruction
            # Two loads of one address may differ, where two sums of the same values cannot.
            is_pure = not instruction.counters and "fixed" not in instruction.traits
            value = number if is_pure else (number, repeats[number])
            held.update(dict.fromkeys(instruction.writes, value))
    return named, held


def dataflow_faults(old: Block, new: Block, counterparts: Counterparts) -> Iterator[Fault]:
    """Fills `counterparts`, which is complete if there is no fault."""
    numbers: dict[Hashable, int] = {}
    (before, held_before), (after, held_after) = _replay(old, numbers), _replay(new, numbers)
    for name, instruction in before.items():
        if name not in after:
            yield faults.InstructionLost(instruction, None)
            return
        counterparts[instruction] = after[name]
    for name, instruction in after.items():
        if name not in before:
            yield faults.InstructionAdded(instruction, None)
    for instruction in reversed(before.values()):
        for register in instruction.writes:
            if held_before[register] != held_after[register]:
                yield faults.FinalValueChanged(instruction, None, register)
    yield from _crossings(old, new, counterparts)
    yield from _broken_groups(old, new, counterparts)


def _crossings(old: Block, new: Block, counterparts: Counterparts) -> Iterator[Fault]:
    work = [instruction for instruction in new.instructions if not _is_spacer(instruction)]
    place = {instruction: index for index, instruction in enumerate(work)}
    passed = accumulate(not _is_spacer(instruction) for instruction in new.instructions)
    spacers = {(i.text, n) for i, n in zip(new.instructions, passed, strict=True) if _is_spacer(i)}
    count, furthest = 0, -1
    for instruction in old.instructions:
        is_cut = furthest == count - 1
        if not _is_spacer(instruction):
            if "fixed" in instruction.traits and not (
                is_cut and place[counterparts[instruction]] == count
            ):
                yield faults.BoundaryCrossed(instruction, None)
            count, furthest = count + 1, max(furthest, place[counterparts[instruction]])
        elif "alu-wait" in instruction.traits or instruction.name == "v_nop":
            is_there = is_cut and (instruction.text, count) in spacers
            if not is_there:
                yield faults.AluWaitLost(instruction, None)


def _broken_groups(old: Block, new: Block, counterparts: Counterparts) -> Iterator[Fault]:
    texts = [instruction.text for instruction in old.instructions]
    new_texts = [instruction.text for instruction in new.instructions]
    place = {instruction: index for index, instruction in enumerate(new.instructions)}
    grouped: set[int] = set()
    for index, instruction in enumerate(old.instructions):
        if instruction in counterparts:
            start, end = _extent(old.instructions, index)
            shift = place[counterparts[instruction]] - index
            if end - start > 1:
                grouped.update(range(start + shift, end + shift))
                if start + shift < 0 or texts[start:end] != new_texts[start + shift : end + shift]:
                    yield faults.GroupBroken(instruction, None)
    for index, instruction in enumerate(new.instructions):
        if "hint" in instruction.traits and index not in grouped and texts != new_texts:
            yield faults.StaleHint(instruction, None)


def _extent(code: Sequence[Instruction], index: int) -> tuple[int, int]:
    """The stretch around an instruction in which nothing may come or go."""
    instruction, end = code[index], index + 1
    if "clause" in instruction.traits:
        return index, end + 1 + (instruction.operands[0].value or 0) % 64
    if "dealloc_vgprs" in instruction.text.lower() and code[end:] and "end" in code[end].traits:
        has_nop = index > 0 and "nop" in code[index - 1].traits
        return index - 1 if has_nop else index, end + 1
    for half in instruction.writes if "getpc" in instruction.traits else ():
        uses = (
            n for n in range(index + 1, len(code)) if half in code[n].reads and "@" in code[n].text
        )
        end = max(end, next(uses, index) + 1)
    return index, end
