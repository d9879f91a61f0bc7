"""Pairing the instructions of two files, and replaying each block in both orders."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.program import Block, Function, Instruction, Operand, Program
from ptosched.check.mir.faults import Fault, Problem
from ptosched.check.mir.memory import MemoryRules

_KILLED = re.compile(r"\bkilled\s+")

_BEFORE_THE_BLOCK = -1

# Instructions in some order, each with its index in the input's block.
Code = Sequence[tuple[int, Instruction]]
# A lane of a virtual register, or a 32-bit physical register.
_Cell = tuple[str, int]


def find_fault(before: Program, after: Program, index: int) -> Fault | None:
    """In the function of that index."""
    old, new = before.functions[index], after.functions[index]
    if _outline(before, old) != _outline(after, new):
        return Fault(old.start, Problem.TEXT_CHANGED)
    memory = MemoryRules(old.ir)
    for old_block, new_block in zip(old.blocks, new.blocks, strict=True):
        texts = _texts(before, old_block), _texts(after, new_block)
        if texts[0] != texts[1] and (
            fault := next(_block_faults(old, old_block, new_block, texts, memory), None)
        ):
            return fault
    return None


def _outline(program: Program, function: Function) -> list[str]:
    """The embedded IR, and the lines around the function's instructions, less comments."""
    text, gaps, cursor = program.source.text, [], function.start
    for instruction in function.instructions():
        gaps.append(text[cursor : instruction.span.start])
        cursor = instruction.span.end
    lines = (line.strip() for gap in gaps for line in gap.split("\n"))
    kept = [line for line in lines if line and not line.startswith((";", "/*"))]
    return [function.ir.module.text, *kept]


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
        unmatched[_KILLED.sub("", text)].append(index)
    moved = []
    for text, instruction in zip(texts[1], new.instructions, strict=True):
        if not (copies := unmatched[_KILLED.sub("", text)]):
            yield Fault(old.start, Problem.INSTRUCTION_ADDED, instruction.opcode)
            return
        moved.append((copies.popleft(), instruction))
    if lost := [index for copies in unmatched.values() for index in copies]:
        yield Fault(old.instructions[min(lost)].span.start, Problem.INSTRUCTION_LOST)
        return
    original = [pair for pair in enumerate(old.instructions) if not pair[1].is_debug]
    moved = [pair for pair in moved if not pair[1].is_debug]
    for index, problem, subject in (
        *_crossings(function, original, moved),
        *_changed_dataflow(function, original, moved),
        *memory.unsafe_swaps(moved),
    ):
        yield Fault(old.instructions[index].span.start, problem, subject)


def _crossings(
    function: Function, original: Code, moved: Code
) -> Iterator[tuple[int, Problem, str]]:
    latest = _BEFORE_THE_BLOCK
    for (expected, _), (index, instruction) in zip(original, moved, strict=True):
        latest = max(latest, index)
        if not expected == index == latest and (not function.classes or _stays(instruction)):
            yield index, Problem.BOUNDARY_CROSSED, instruction.opcode


def _stays(instruction: Instruction) -> bool:
    facts = opcode_facts(instruction.opcode)
    written = (part for op in instruction.operands if op.writes for part in op.parts)
    is_volatile = any("volatile" in access.flags for access in instruction.memory)
    return not facts or facts.is_fixed or is_volatile or any("exec" in part for part in written)


def _changed_dataflow(
    function: Function, original: Code, moved: Code
) -> Iterator[tuple[int, Problem, str]]:
    old, new = _Replay(function, original), _Replay(function, moved)
    for (index, cell), writer in old.reads.items():
        if writer is not None and new.reads.get((index, cell)) != writer:
            yield index, Problem.READ_CHANGED, cell[0]
    for cell, writer in old.writers.items():
        if writer is not None and new.writers[cell] != writer:
            yield writer, Problem.LAST_WRITE_CHANGED, cell[0]
    for index, name in sorted(new.reads_after_kill - old.reads_after_kill):
        yield index, Problem.READ_AFTER_KILL, name
    for (index, name), start in old.updates.items():
        if new.updates[index, name] != start:
            yield index, Problem.PARTIAL_WRITE_MOVED, name


class _Replay:
    """Follows which instruction last wrote each cell. None stands for no defined value."""

    def __init__(self, function: Function, code: Code) -> None:
        self._function = function
        self._killed: set[_Cell] = set()
        self._starts: dict[str, int] = {}
        self.writers: dict[_Cell, int | None] = {}
        self.reads: dict[tuple[int, _Cell], int | None] = {}
        self.reads_after_kill: set[tuple[int, str]] = set()
        self.updates: dict[tuple[int, str], int] = {}
        """For each write of a subregister: the whole or `undef` write that it adds to."""
        for index, instruction in code:
            self._read(index, instruction.operands)
            self._write(index, [operand for operand in instruction.operands if operand.writes])

    def _read(self, index: int, operands: Sequence[Operand]) -> None:
        for operand in operands:
            if "undef" not in operand.flags and (operand.is_half or not operand.writes):
                for cell in self._cells(operand):
                    self.reads[index, cell] = self.writers.get(cell, _BEFORE_THE_BLOCK)
                    if cell in self._killed:
                        self.reads_after_kill.add((index, operand.name))
        for operand in operands:
            if "killed" in operand.flags:
                self._killed.update(self._cells(operand._replace(lanes=None)))

    def _write(self, index: int, results: Sequence[Operand]) -> None:
        for result in results:
            if result.lanes and "undef" not in result.flags:
                self.updates[index, result.name] = self._starts.get(result.name, _BEFORE_THE_BLOCK)
            else:
                self._starts[result.name] = index
            if result.lanes and not result.flags.isdisjoint(("undef", "dead")):
                self.writers.update(dict.fromkeys(self._cells(result._replace(lanes=None))))
        for result in results:
            cells = self._cells(result)
            self.writers.update(dict.fromkeys(cells, index))
            self._killed.difference_update(cells)

    def _cells(self, operand: Operand) -> list[_Cell]:
        if operand.is_virtual:
            lanes = operand.lanes or range(self._function.classes[operand.name].size)
            return [(operand.name, lane) for lane in lanes]
        if operand.name == "$vcc_lo" and not operand.flags.isdisjoint(("implicit", "implicit-def")):
            return [("$vcc_lo", 0), ("$vcc_hi", 0)]
        return [(f"${part}", 0) for part in operand.parts]
