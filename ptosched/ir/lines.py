"""Moving, dropping and adding whole lines, in text that has one instruction a line."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ptosched.ir.source import Edit, Piece, Source, Span


class Line(NamedTuple):
    """An instruction's lines, without the last break. The comments above it start at `lead`.

    `comment` is what stays if the instruction is dropped, and `cuts` are left out if it is kept.
    """

    lead: int
    code: Span
    comment: Span | None = None
    cuts: Sequence[Span] = ()


def move_lines(source: Source, old: Sequence[Line], new: Sequence[int | str], indent: str) -> Edit:
    """`new` has indices into `old`, and the text of lines to add. No comment is lost.

    Lines that lie between two of `old` stay where they are.
    """
    start, end = old[0].lead, old[-1].code.end
    rows = list(_rows(source, old, new, indent))
    follows_label = source.line_start(start) != start
    if follows_label and rows and rows[0] != [old[0].code]:
        rows.insert(0, [])
    if not (rows or follows_label):  # the line's break goes too
        end = source.text.find("\n", end) + 1 or len(source.text)
    pieces = [piece for row in rows for piece in (source.newline, *row)]
    return Edit(start, end, pieces[1:])


def _rows(
    source: Source, old: Sequence[Line], new: Sequence[int | str], indent: str
) -> Iterator[list[Piece]]:
    """An added line goes between an instruction's comments and the instruction."""
    kept = set(new)
    above: dict[int, list[list[Piece]]] = {}
    orphans: list[list[Piece]] = []
    for index, line in enumerate(old):
        orphans += _whole_lines(source, line.lead, line.code.start)
        if index in kept:
            above[index], orphans = orphans, []
        elif line.comment:
            orphans.append([indent, line.comment])
    gaps = (
        _whole_lines(source, source.text.index("\n", one.code.end) + 1, following.lead)
        for one, following in pairwise(old)
    )
    added: list[list[Piece]] = []
    for item in new:
        if isinstance(item, str):
            added.append([indent, item])
        else:
            yield from (*above[item], *added, _without_cuts(old[item]), *next(gaps, ()))
            added = []
    yield from (*added, *orphans, *(row for gap in gaps for row in gap))


def _whole_lines(source: Source, start: int, end: int) -> list[list[Piece]]:
    """They make one row, less the last line break."""
    if start == end:
        return []
    line_break = 2 if source.text.endswith("\r\n", start, end) else 1
    return [[Span(start, end - line_break)]]


def _without_cuts(line: Line) -> list[Piece]:
    starts = [line.code.start, *(cut.end for cut in line.cuts)]
    ends = [*(cut.start for cut in line.cuts), line.code.end]
    return list(map(Span, starts, ends))
