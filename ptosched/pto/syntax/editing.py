"""Edits that add, move and erase ops, and leave the text around them as it was."""

import re
from collections.abc import Iterable, Sequence, Set

from ptosched.ir.ops import Block, Op, Region
from ptosched.ir.source import Edit, Piece, Source, Span
from ptosched.pto.syntax.spelling import type_colon, without_comments

_NAME = re.compile(r"%([\w$.-]+)")
_LABEL = re.compile(r"\s*\^[^:]*:")
_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|(//[^\r\n]*)')
_TAG = re.compile(r"ptosched\.copy = (\d+) : i32")
_USE = re.compile(r"%[\w$.-]+(?:#\d+)?")


class Names:
    """Gives out value names that the file does not have yet, nor the one that it is a part of."""

    def __init__(self, source: Source, whole_file: "Names | None" = None) -> None:
        # A CHECK line that quotes a new name must not change that name.
        self._taken = set(_NAME.findall(without_comments(source.text)))
        self._elsewhere = whole_file._taken if whole_file else set[str]()
        self._next: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        """`%stem`, or else `%stem_1`, `%stem_2` and so on."""
        stem = re.sub(r"[^\w$.]", "_", stem.lstrip("%"))
        stem = name = f"v{stem}" if stem[:1].isdigit() else stem
        while name in self._taken or name in self._elsewhere:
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


Line = str | Sequence[Piece]


def joined(lines: Iterable[Line], gap: str) -> list[Piece]:
    """Each line after a gap."""
    return [
        piece for line in lines for piece in (gap, *([line] if isinstance(line, str) else line))
    ]


def insert_before(source: Source, op: Op, lines: Iterable[Line]) -> Edit:
    """New lines at the op's indentation, above the comments that belong to it."""
    at, gap = extent(source, op).start, source.newline + source.indent(op.start)
    pieces = joined(lines, gap)
    return Edit(at, at, [*pieces[1:], gap] if pieces else [])


def insert_after(source: Source, op: Op, lines: Iterable[Line]) -> Edit:
    at = source.line_end(op.end) if ends_line(source, op.end) else op.end
    return Edit(at, at, joined(lines, source.newline + source.indent(op.start)))


def insert_at_end(source: Source, block: Block, lines: Sequence[str], terminated: bool) -> Edit:
    """New lines after the block's ops, or before the last if that is a terminator."""
    if block.ops:
        return (insert_before if terminated else insert_after)(source, block.ops[-1], lines)
    return fill_empty(source, block, lines)


def fill_empty(source: Source, block: Block, lines: Iterable[Line]) -> Edit:
    assert block.parent
    region = region_of(block)
    outer = source.indent(block.parent.start)
    gap = source.newline + outer + indent_step(source, block.parent)
    at = region.start + len(source.text[region.start : region.end - 1].rstrip())
    closing = "" if "\n" in source.text[at : region.end] else source.newline + outer
    return Edit(at, at, [*joined(lines, gap), closing])


def region_of(block: Block) -> Region:
    assert block.parent
    return next(region for region in block.parent.regions if block in region.blocks)


def replace(source: Source, span: Span | Op, lines: Sequence[Line]) -> Edit:
    """New lines in the place of some text. With none, its line goes too if that leaves it empty.

    The line break that goes is the one before, so this goes with `insert_after` on any op, and with
    `insert_before` on any other.
    """
    if lines:
        pieces = joined(lines, source.newline + source.indent(span.start))[1:]
        if not ends_line(source, span.end):
            pieces += _after_comment(source, pieces)
        return Edit(span.start, span.end, pieces)
    start, end = source.line_start(span.start), source.line_end(span.end)
    if start <= 1 or source.text[start : span.start].strip() or source.text[span.end : end].strip():
        return Edit(span.start, span.end, ())
    return Edit(source.line_end(source.line_start(start - 1)), end, ())


def _after_comment(source: Source, pieces: Sequence[Piece]) -> list[str]:
    """A line break, if the pieces end in a comment that would swallow the rest of the line."""
    text = "".join(p if isinstance(p, str) else source.text[p.start : p.end] for p in pieces)
    last = text.rpartition("\n")[2]
    return [] if without_comments(last) == last else [source.newline]


def erase(source: Source, op: Op) -> Edit:
    return replace(source, op, ())


def unwrap(source: Source, op: Op) -> list[Edit]:
    """Remove the op's own text, and move its body one level to the left."""
    text, region, ops = source.text, op.regions[0], op.blocks()[0].ops
    label = _LABEL.match(text, region.start + 1) if op.blocks()[0].label else None
    opened = label.end() if label else region.start + 1
    body = text[opened : region.end - 1]
    start, end = opened + len(body) - len(body.lstrip()), opened + len(body.rstrip())
    # Whatever follows the op on its line must not run into the body's last word or comment.
    is_exposed = not ends_line(source, op.end) and (end > ops[-1].end or not text[op.end].isspace())
    outer, inner = source.indent(op.start), source.indent(ops[0].start)
    edits = [
        Edit(op.start, start, ()),
        Edit(end, op.end, [source.newline + outer] if is_exposed else ()),
    ]
    if inner != outer:
        lines = re.compile("\n" + re.escape(inner)).finditer(text, start, end)
        edits += [Edit(line.start() + 1, line.end(), [outer]) for line in lines]
    return edits


def rename_use(source: Source, op: Op, position: int, name: str) -> Edit:
    start = op.operand_starts[position]
    written = _USE.match(source.text, start)
    assert written
    return Edit(start, written.end(), [name])


def spliced(span: Span, edits: Iterable[Edit]) -> list[str | Span]:
    """A copy of the span with the edits made, as pieces for another edit."""
    pieces: list[str | Span] = []
    cursor = span.start
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        pieces += [Span(cursor, edit.start), *edit.pieces]
        cursor = edit.end
    return [*pieces, Span(cursor, span.end)]


def keep_only(source: Source, top: Block, around: Sequence[Op], kept: Set[Op]) -> list[Edit]:
    """Erase all else from the top level and from the blocks of `around`."""
    edits = [Edit(op.start, op.end, ()) for op in top.ops if op not in kept]
    for block in (block for op in around for block in op.blocks() if block.ops):
        cursor = block.ops[0].start
        for op in filter(kept.__contains__, block.ops):
            edits.append(Edit(cursor, op.start, [source.newline + source.indent(op.start)]))
            cursor = op.end
        edits.append(Edit(cursor, block.ops[-1].end, ()))
    return edits


def comments(source: Source, start: int, end: int) -> list[str]:
    return list(filter(None, _COMMENT.findall(source.text, start, end)))


def highest_tag(source: Source) -> int:
    return max(map(int, _TAG.findall(without_comments(source.text))), default=0)


def can_tag(source: Source, op: Op) -> bool:
    text = source.text[op.name_end : op.end]
    return "//" not in text and type_colon(text) is not None


def tag_text(number: int) -> str:
    return f"ptosched.copy = {number} : i32"


def tag(source: Source, op: Op, number: int) -> Edit:
    """The attributes of these ops stand just before the colon of their types."""
    entry, text = tag_text(number), source.text[op.name_end : op.end]
    if old := _TAG.search(text):
        return Edit(op.name_end + old.start(), op.name_end + old.end(), [entry])
    before = text[: type_colon(text)].rstrip()
    at = op.name_end + len(before)
    if not before.endswith("}"):
        return Edit(at, at, [f" {{{entry}}}"])
    return Edit(at - 1, at - 1, [entry if before[:-1].rstrip().endswith("{") else f", {entry}"])
