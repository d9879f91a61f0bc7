"""Writing a block's new instructions in place of the old, with their comments and source line."""

import re
from collections.abc import Collection, Sequence

from ptosched.amdgpu.asm.program import Block
from ptosched.amdgpu.isa.instruction import ADDED, Instruction
from ptosched.ir.lines import Line, move_lines
from ptosched.ir.source import Edit, Source, Span

_COMMENT = re.compile(r";|//|/\*")


def block_edit(source: Source, block: Block, new: Sequence[Instruction]) -> Edit:
    old, lines = block.instructions, []
    for instruction in old:
        found = _COMMENT.search(source.text, *instruction.line)
        comment = Span(found.start(), instruction.line.end) if found else None
        lines.append(Line(instruction.lead, instruction.line, comment))
    follows_label = source.line_start(old[-1].start) != old[-1].line.start
    indent = "\t" if follows_label else source.indent(old[-1].start)
    places = {instruction: place for place, instruction in enumerate(old)}
    order: list[int | str] = []
    own, current = _with_own_loc(old, set(new)), _loc_before(old[0])
    for instruction in new:
        if instruction.start == ADDED:
            order.append(instruction.text)
            continue
        if loc := instruction.source_line:
            if instruction not in own and loc.place != current:
                order.append(f".loc {loc.place}")
            current = loc.place
        order.append(places[instruction])
    if (last := old[-1].source_line) and last.place != current:  # the next block may rely on it
        order.append(f".loc {last.place}")
    return move_lines(source, lines, order, indent)


def _loc_before(first: Instruction) -> str:
    """What the line table says at the top of a block, where its first instruction shows that."""
    loc = first.source_line
    return loc.place if loc and loc.start < first.lead else ""


def _with_own_loc(old: Sequence[Instruction], kept: Collection[Instruction]) -> set[Instruction]:
    """Those that take their `.loc` along. The lines above a dropped one go to the next."""
    own, start = set(), None
    for instruction in old:
        start = instruction.lead if start is None else start
        if instruction in kept:
            if instruction.source_line and instruction.source_line.start >= start:
                own.add(instruction)
            start = None
    return own
