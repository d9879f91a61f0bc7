"""Writing a block's new instructions in place of the old. Lines move whole, with their comments."""

import re
from collections.abc import Iterator, Sequence

from ptosched.amdgpu.asm.program import Block
from ptosched.amdgpu.isa.instruction import ADDED, Instruction
from ptosched.ir.source import Edit, Source, Span

Line = list[str | Span]
_COMMENT = re.compile(r";|//|/\*")


def block_edit(source: Source, block: Block, new: Sequence[Instruction]) -> Edit:
    old, text = block.instructions, source.text
    start, end = old[0].lead, old[-1].line.end
    indent = source.indent(old[-1].start)
    if source.line_start(old[-1].start) != old[-1].line.start:
        indent = "\t"
    kept, orphans = set(new), list[Line]()
    above: dict[Instruction, list[Line]] = {}
    for instruction in old:
        orphans += _lines_above(text, instruction)
        if instruction in kept:
            above[instruction], orphans = orphans, []
        elif comment := _COMMENT.search(text, instruction.line.start, instruction.line.end):
            orphans.append([indent, Span(comment.start(), instruction.line.end)])
    lines = [*_lines(new, above, indent), *orphans]
    follows_label = source.line_start(start) != start
    if follows_label and lines and lines[0] != [old[0].line]:
        lines.insert(0, [])
    if not (lines or follows_label):  # the line's break goes too
        end = text.find("\n", end) + 1 or len(text)
    pieces = [piece for line in lines for piece in (source.newline, *line)]
    return Edit(start, end, pieces[1:])


def _lines_above(text: str, instruction: Instruction) -> list[Line]:
    start, end = instruction.lead, instruction.line.start
    if start == end:
        return []
    return [[Span(start, max(start, end - 1 - text.endswith("\r\n", 0, end)))]]


def _lines(
    new: Sequence[Instruction], above: dict[Instruction, list[Line]], indent: str
) -> Iterator[Line]:
    """A new wait goes between an instruction's comments and the instruction."""
    added: list[Line] = []
    for instruction in new:
        if instruction.start == ADDED:
            added.append([indent, instruction.text])
        else:
            yield from above[instruction] + added
            yield [instruction.line]
            added = []
    yield from added
