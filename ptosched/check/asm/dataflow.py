"""A block computes what it did: each instruction sees the same values, and the fixed stay put."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from ptosched.amdgpu.asm.program import Block
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.check.asm import faults
from ptosched.check.asm.faults import Fault

Counterparts = dict[Instruction, Instruction]
"""For each instruction of the input that does work, the same one in the output."""

# The instructions that may not cross a boundary, by the first of these traits that it has.
_HELD_BY: dict[str, Callable[[Instruction], bool]] = {
    "fence": lambda instruction: bool(instruction.counters) or "fixed" in instruction.traits,
    "scalar-wait": lambda instruction: instruction.uses_scalars,
    "fixed": lambda _: True,
}
_DELAY = re.compile(r"instid([01])\((VALU_DEP|TRANS32_DEP|SALU_CYCLE)_(\d)\)")
_SKIPS = ("SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4")
_LONGEST_SALU = 4


def _is_spacer(instruction: Instruction) -> bool:
    return (
        bool(instruction.traits & {"wait", "hint", "note", "nop", "alu-wait", "idle-move"})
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
    for instruction in before.values():
        was, now = instruction.source_line, counterparts[instruction].source_line
        if was and not (now and now.place == was.place):
            yield faults.SourceLineChanged(instruction, None)
    for kind, is_held in _HELD_BY.items():
        yield from _crossings(old, new, counterparts, kind, is_held)
    yield from _broken_groups(old, new, counterparts)


def _kind_of_boundary(instruction: Instruction) -> str:
    """The key of `_HELD_BY`; nothing for an instruction that anything may cross."""
    traits = instruction.traits
    if "fixed" not in traits or (_is_spacer(instruction) and not _must_stay(instruction)):
        return ""
    return next(kind for kind in _HELD_BY if kind in traits)


def _must_stay(spacer: Instruction) -> bool:
    return "alu-wait" in spacer.traits or spacer.name == "v_nop"


def _crossings(
    old: Block,
    new: Block,
    counterparts: Counterparts,
    kind: str,
    is_held: Callable[[Instruction], bool],
) -> Iterator[Fault]:
    """Each boundary of the kind has the same held instructions before it."""
    place: dict[Instruction, int] = {}
    spacers = set()
    for instruction in new.instructions:
        if _is_spacer(instruction):
            spacers.add((instruction.text, len(place)))
        elif is_held(instruction):
            place[instruction] = len(place)
    count, furthest = 0, -1
    for instruction in old.instructions:
        is_cut, is_boundary = furthest == count - 1, _kind_of_boundary(instruction) == kind
        if _is_spacer(instruction):
            if is_boundary and not (is_cut and (instruction.text, count) in spacers):
                yield faults.AluWaitLost(instruction, None)
        elif is_held(instruction):
            if is_boundary and not (is_cut and place[counterparts[instruction]] == count):
                yield faults.BoundaryCrossed(instruction, None)
            count, furthest = count + 1, max(furthest, place[counterparts[instruction]])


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
        is_suspect = "hint" in instruction.traits and index not in grouped and texts != new_texts
        if is_suspect and not _names_true_dependences(new.instructions, index):
            yield faults.StaleHint(instruction, None)


def _names_true_dependences(code: Sequence[Instruction], index: int) -> bool:
    """Whether each instruction that a hint delays reads the result that it is delayed for."""
    text = code[index].text
    skip = next((n for n, name in enumerate(_SKIPS) if f"instskip({name})" in text), 0)
    delays = _DELAY.findall(text)
    for second, kind, distance in delays:
        place = index + 1 + (skip if second == "1" else 0)
        if kind == "SALU_CYCLE":
            writers = [
                i for i in code[max(0, place - 2 * _LONGEST_SALU) : place] if "salu" in i.traits
            ]
        else:
            earlier = (code[n] for n in reversed(range(min(place, len(code)))))
            is_trans = kind == "TRANS32_DEP"
            alike = (i for i in earlier if "valu" in i.traits and ("trans" in i.traits) == is_trans)
            writers = list(islice(alike, max(0, int(distance) - 1), int(distance)))
        sources = {register for each in code[place : place + 1] for register in each.sources}
        if all(sources.isdisjoint(writer.writes) for writer in writers):
            return False
    return bool(delays)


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
