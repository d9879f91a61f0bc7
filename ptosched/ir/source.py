"""Text with a way back to the user's file, however many passes have rewritten it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

BYTE_ORDER_MARK = "\ufeff"
_INDENT = re.compile(r"[ \t]*")


class Span(NamedTuple):
    """The characters from `start` up to, but not including, `end`."""

    start: int
    end: int


class Copy(Span):
    """Old text that is written again as something new. Messages still point to its old place."""


Piece = str | Span


class Edit(NamedTuple):
    """Replace a span by pieces: new text, or spans of the old text, which keep their places."""

    start: int
    end: int
    pieces: Sequence[Piece]


class Location(NamedTuple):
    """A place in the user's file. Line 0 stands for the file as a whole."""

    file: str
    line: int = 0
    column: int = 0
    line_text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class _Piece(NamedTuple):
    start: int
    old_start: int
    copied: bool
    is_new: bool


class Source:
    """One input, or what a pass has made of it."""

    def __init__(self, name: str, text: str, first_line: int = 1) -> None:
        self.name = name
        self.text = text
        self._first_line = first_line
        self._parent: Source | None = None
        self._pieces: list[_Piece] = []

    @cached_property
    def newline(self) -> str:
        """The line end that added lines use."""
        return "\r\n" if self.text.partition("\n")[0].endswith("\r") else "\n"

    def line_start(self, offset: int) -> int:
        start = self.text.rfind("\n", 0, offset) + 1
        return 1 if start == 0 and offset and self.text.startswith(BYTE_ORDER_MARK) else start

    def line_end(self, offset: int) -> int:
        """The end of the line's text, before its line break."""
        end = self.text.find("\n", offset)
        if end < 0:
            return len(self.text)
        return end - 1 if end > offset and self.text[end - 1] == "\r" else end

    def indent(self, offset: int) -> str:
        """The leading white space of the line that holds `offset`."""
        found = _INDENT.match(self.text, self.line_start(offset))
        return found[0] if found else ""

    def line(self, offset: int) -> int:
        """The line in the user's file. Added text counts as where it was added."""
        original, offset = self._original(offset)
        return bisect_right(original._line_starts, offset) - 1 + original._first_line

    def locate(self, offset: int) -> Location:
        original, offset = self._original(offset)
        start = original.line_start(offset)
        text = original.text[start : original.line_end(start)]
        return Location(self.name, original.line(offset), offset - start + 1, text)

    def origin(self, offset: int) -> int:
        """The offset in the user's file. Added text counts as where it was added."""
        return self._original(offset)[1]

    def identity(self, offset: int) -> tuple["Source", int]:
        """Where a character was first written. It stays the same however often its op moves."""
        source = self
        while source._parent:
            piece = source._piece_at(offset)
            if piece.is_new:
                break
            source, offset = source._parent, piece.old_start + offset - piece.start
        return source, offset

    def rewritten(self, edits: Iterable[Edit]) -> "Source":
        """Apply edits that do not overlap. Insertions at one place keep the order given."""
        ordered = sorted(edits, key=lambda edit: (edit.start, edit.end))
        if not ordered:
            return self
        parts: list[str] = []
        pieces: list[_Piece] = []
        length = cursor = 0
        for edit in [*ordered, Edit(len(self.text), len(self.text), ())]:
            if edit.start < cursor:
                raise ValueError(f"edits overlap at {self.locate(edit.start)}")
            for piece in (Span(cursor, edit.start), *edit.pieces):
                if isinstance(piece, str):
                    pieces.append(_Piece(length, edit.start, copied=False, is_new=True))
                    parts.append(piece)
                else:
                    pieces.append(
                        _Piece(length, piece.start, copied=True, is_new=isinstance(piece, Copy))
                    )
                    parts.append(self.text[piece.start : piece.end])
                length += len(parts[-1])
            cursor = edit.end
        result = Source(self.name, "".join(parts))
        result._parent, result._pieces = self, pieces
        return result

    def pieces_since(self, earlier: "Source", span: Span) -> list[Piece]:
        """The span's text as pieces of a source that this one was rewritten from."""
        if self is earlier or self._parent is None:
            return [span]
        found: list[Piece] = []
        at = bisect_right(self._pieces, span.start, key=lambda piece: piece.start) - 1
        while at < len(self._pieces) and (piece := self._pieces[at]).start < span.end:
            at += 1
            piece_end = self._pieces[at].start if at < len(self._pieces) else len(self.text)
            start, end = max(piece.start, span.start), min(piece_end, span.end)
            if not piece.copied:
                found.append(self.text[start:end])
            elif start < end:
                kind, shift = Copy if piece.is_new else type(span), piece.old_start - piece.start
                found += self._parent.pieces_since(earlier, kind(start + shift, end + shift))
        return found

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def _piece_at(self, offset: int) -> _Piece:
        return self._pieces[bisect_right(self._pieces, offset, key=lambda piece: piece.start) - 1]

    def _original(self, offset: int) -> tuple["Source", int]:
        source = self
        while source._parent:
            piece = source._piece_at(offset)
            offset = piece.old_start + (offset - piece.start if piece.copied else 0)
            source = source._parent
        return source, offset
