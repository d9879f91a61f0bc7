"""Pairing the instructions of two files, and finding the first fault."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.program import Block, Function, Instruction, Program
from ptosched.check.mir.dataflow import BEFORE_THE_BLOCK, Code, changed_dataflow
from ptosched.check.mir.memory import MemoryRules

_KILLED = re.compile(r"\bkilled\s+")
_NARROW_VCC = re.compile(r"(\bimplicit[a-z \t-]*\$vcc)_lo\b")


class Fault(NamedTuple):
    """`offset` is in the input."""

    offset: int
    problem: str


def find_fault(before: Program, after: Program) -> Fault | None:
    if _outline(before) != _outline(after):
        return Fault(0, "text outside the instructions has changed")
    for old, new in zip(before.functions, after.functions, strict=True):
        memory = MemoryRules(old.ir)
        for old_block, new_block in zip(old.blocks, new.blocks, strict=True):
            texts = _texts(before, old_block), _texts(after, new_block)
            if texts[0] == texts[1]:
                continue
            if fault := next(_block_faults(old, old_block, new_block, texts, memory), None):
                return fault
    return None


def _outline(program: Program) -> tuple[list[str], list[int]]:
    """The lines around the instructions, less comments, and how many blocks each function has."""
    text, gaps, cursor = program.source.text, [], 0
    for function in program.functions:
        for block in function.blocks:
            for instruction in block.instructions:
                gaps.append(text[cursor : instruction.span.start])
                cursor = instruction.span.end
    lines = (line.strip() for gap in (*gaps, text[cursor:]) for line in gap.split("\n"))
    kept = [line for line in lines if line and not line.startswith((";", "/*"))]
    return kept, [len(function.blocks) for function in program.functions]


def _texts(program: Program, block: Block) -> list[str]:
    return [program.source.text[slice(*instruction.span)] for instruction in block.instructions]


def _block_faults(
    function: Function,
    old: Block,
    new: Block,
    texts: tuple[list[str], list[str]],
    memory: MemoryRules,
) -> Iterator[Fault]:
    unmatched = defaultdict[str, deque[int]](deque)
    for index, text in enumerate(texts[0]):
        unmatched[_essence(text)].append(index)
    moved = []
    for text, instruction in zip(texts[1], new.instructions, strict=True):
        if not (twins := unmatched[_essence(text)]):
            yield Fault(old.start, f"this block has gained a {instruction.opcode}")
            return
        moved.append((twins.popleft(), instruction))
    if lost := [index for twins in unmatched.values() for index in twins]:
        yield Fault(old.instructions[min(lost)].span.start, "this instruction is lost")
        return
    original = [pair for pair in enumerate(old.instructions) if not pair[1].is_debug]
    moved = [pair for pair in moved if not pair[1].is_debug]
    for index, problem in (
        *_crossings(function, original, moved),
        *changed_dataflow(function, original, moved),
        *memory.unsafe_swaps(moved),
    ):
        yield Fault(old.instructions[index].span.start, problem)


def _essence(text: str) -> str:
    text = _KILLED.sub("", text)
    return text if "INLINEASM" in text else _NARROW_VCC.sub(r"\1", text)


def _crossings(function: Function, original: Code, moved: Code) -> Iterator[tuple[int, str]]:
    latest = BEFORE_THE_BLOCK
    for (expected, _), (index, instruction) in zip(original, moved, strict=True):
        latest = max(latest, index)
        if not expected == index == latest and (not function.classes or _stays(instruction)):
            yield index, f"an instruction has crossed this {instruction.opcode}"


def _stays(instruction: Instruction) -> bool:
    facts = opcode_facts(instruction.opcode)
    written = (part for op in instruction.operands if op.writes for part in op.parts)
    is_volatile = any("volatile" in access.flags for access in instruction.memory)
    return not facts or facts.is_fixed or is_volatile or any("exec" in part for part in written)
