"""Tiles as a run has them: an address and a valid shape, and the bytes that those make."""

from dataclasses import dataclass

from ptosched.check.interpreter.memory import Stretch
from ptosched.ir.ops import Value
from ptosched.pto.memory.regions import BLOCK, round_up
from ptosched.pto.semantics.handles import Handle

_ACCUMULATOR_COLUMNS = 16


@dataclass(slots=True)
class Tile:
    """`set_validshape`, `tassign` and a pop change it in place."""

    handle: Handle
    memory: tuple[str, Value | int | None]
    """The space, and what tells a buffer of its own from the space itself."""
    address: int
    valid: tuple[int, int]
    shape: tuple[int, int]
    """Of the tile whose pitch it has."""
    size: int
    is_window: bool = False

    @staticmethod
    def of(handle: Handle, shape: tuple[int, int], buffer: int | None) -> "Tile":
        lines, length = shape[::-1] if handle.by_column else shape
        size = lines * (length + handle.row_plus_one) * (handle.element or 1)
        rows, columns = (
            whole if n is None else n for n, whole in zip(handle.valid, shape, strict=True)
        )
        return Tile(handle, (handle.space, buffer), 0, (rows, columns), shape, size)

    @property
    def valid_size(self) -> int:
        return max(self.valid[0], 0) * max(self.valid[1], 0) * (self.handle.element or 1)

    def stretches(self, valid: tuple[int, int] | None = None) -> list[Stretch]:
        """The bytes of its valid part, or of a part of that shape."""
        rows, columns = valid or self.valid
        if rows >= self.shape[0] and columns >= self.shape[1]:
            return [(self.address, self.address + self.size)]
        if rows <= 0 or columns <= 0:
            return []
        count, length, pitch = self._runs(min(rows, self.shape[0]), min(columns, self.shape[1]))
        if length == pitch:
            return [(self.address, self.address + count * pitch)]
        starts = range(self.address, self.address + count * pitch, pitch)
        return [(start, start + length) for start in starts]

    def rest(self, valid: list[Stretch]) -> list[Stretch]:
        """The bytes of its shape that are not in the valid part. A window has none of its own."""
        if self.is_window or self.valid == self.shape:
            return []
        starts = [self.address, *(end for _, end in valid)]
        ends = [*(start for start, _ in valid), self.address + self.size]
        return [(start, end) for start, end in zip(starts, ends, strict=True) if start < end]

    def offset(self, row: int, column: int) -> int:
        """The bytes from its address to an element."""
        handle, element = self.handle, self.handle.element or 1
        line, along = (column, row) if handle.by_column else (row, column)
        length = self.shape[0 if handle.by_column else 1] + handle.row_plus_one
        width = self._strip_width()
        return ((line - line % width) * length + along * width + line % width) * element

    def overlaps(self, other: "Tile") -> bool:
        own, theirs = self.stretches(), other.stretches()
        if self.memory != other.memory or not (own and theirs):
            return False
        if own[-1][1] <= theirs[0][0] or theirs[-1][1] <= own[0][0]:
            return False
        return any(a < d and c < b for a, b in own for c, d in theirs)

    def _strip_width(self) -> int:
        """Fractals make strips of several lines, whose elements are interleaved."""
        if not self.handle.boxed:
            return 1
        if self.handle.space == "l0c":
            return _ACCUMULATOR_COLUMNS
        return max(1, BLOCK // (self.handle.element or 1))

    def _runs(self, rows: int, columns: int) -> tuple[int, int, int]:
        """How many there are, their length and their pitch."""
        handle, width = self.handle, self._strip_width()
        lines, length = (columns, rows) if handle.by_column else (rows, columns)
        pitch = self.shape[0 if handle.by_column else 1] + handle.row_plus_one
        across = width * (handle.element or 1)
        if self.shape[1 if handle.by_column else 0] % width:
            return lines, length * across // width, pitch * across // width
        return round_up(lines, width) // width, length * across, pitch * across
