"""Edits that add, move and erase ops, and leave the text around them as it was."""

import re
from collections.abc import Iterable, Sequence

from ptosched.ir.ops import Block, Op, Region
from ptosched.ir.source import Edit, Source, Span

_NAME = re.compile(r"%([\w$.-]+)")


class Names:
    """Gives out value names that the file does not have yet."""

    def __init__(self, source: Source) -> None:
        self._taken = set(_NAME.findall(source.text))
        self._next: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        """`%stem`, or else `%stem_1`, `%stem_2` and so on."""
        stem = re.sub(r"[^\w$.]", "_", stem.lstrip("%"))
        stem = name = f"v{stem}" if stem[:1].isdigit() else stem
        while name in self._taken:
            self._next[stem] = self._next.get(stem, 0) + 1
            name = f"{stem}_{self._next[stem]}"
        self._taken.add(name)
        return f"%{name}"


def starts_line(source: Source, offset: int) -> bool:
    return not source.text[source.line_start(offset) : offset].strip()


def ends_line(source: Source, offset: int) -> bool:
    """Whether nothing but a comment follows."""
    rest = source.text[offset : source.line_end(offset)].strip()
    return not rest or rest.startswith("//")


def extent(source: Source, op: Op) -> Span:
    """The op with its own comments: the lines just above it, and the rest of its last line."""
    text, start, end = source.text, op.start, op.end
    if starts_line(source, start):
        while (line := source.line_start(start)) > 1:
            above = source.line_start(line - 1)
            comment = above + len(source.indent(above))
            if not text.startswith("//", comment):
                break
            start = comment
    if ends_line(source, end):
        end += len(text[end : source.line_end(end)].rstrip())
    return Span(start, end)


def indent_step(source: Source, op: Op) -> str:
    """What the file adds to the indentation for one more level, judging by the op's own."""
    own, parent = source.indent(op.start), op.parent
    outer = source.indent(parent.start) if parent else own
    return own[len(outer) :] if own.startswith(outer) and own != outer else "  "


def insert_before(source: Source, op: Op, lines: Iterable[str]) -> Edit:
    """New lines at the op's indentation, above the comments that belong to it."""
    at, gap = extent(source, op).start, source.newline + source.indent(op.start)
    return Edit(at, at, ["".join(line + gap for line in lines)])


def insert_after(source: Source, op: Op, lines: Iterable[str]) -> Edit:
    at = source.line_end(op.end) if ends_line(source, op.end) else op.end
    gap = source.newline + source.indent(op.start)
    return Edit(at, at, ["".join(gap + line for line in lines)])


def insert_at_end(source: Source, block: Block, lines: Sequence[str], terminated: bool) -> Edit:
    """New lines after the block's ops, or before the last if that is a terminator."""
    if block.ops:
        return (insert_before if terminated else insert_after)(source, block.ops[-1], lines)
    assert block.parent
    region = region_of(block)
    outer = source.indent(block.parent.start)
    gap = source.newline + outer + indent_step(source, block.parent)
    at = region.start + len(source.text[region.start : region.end - 1].rstrip())
    closing = "" if "\n" in source.text[at : region.end] else source.newline + outer
    return Edit(at, at, ["".join(gap + line for line in lines) + closing])


def region_of(block: Block) -> Region:
    assert block.parent
    return next(region for region in block.parent.regions if block in region.blocks)


def replace(source: Source, op: Op, lines: Iterable[str]) -> Edit:
    """New lines in the op's place. Its comments stay."""
    return Edit(op.start, op.end, [(source.newline + source.indent(op.start)).join(lines)])


def erase(source: Source, op: Op) -> Edit:
    """Remove the op, and its line if that leaves it empty. Its comments stay.

    The line break that goes is the one before the op, so this goes with `insert_after` on any op,
    and with `insert_before` on any other.
    """
    start, end = source.line_start(op.start), source.line_end(op.end)
    if start <= 1 or source.text[start : op.start].strip() or source.text[op.end : end].strip():
        return Edit(op.start, op.end, ())
    return Edit(source.line_end(source.line_start(start - 1)), end, ())
