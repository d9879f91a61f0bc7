"""The bytes that one access touches in one run, and whether two such sets meet."""

from typing import Literal, NamedTuple

from ptosched.ir.affine import Terms
from ptosched.ir.ops import Value

ENDLESS = 1 << 60
_MAX_ROWS = 4096

Rows = tuple[tuple[int, int], ...]
"""Counts and strides, the longest stride first."""


class Footprint(NamedTuple):
    """Runs of `length` bytes, the first at `start` and the last ending at `end`."""

    memory: tuple[str, Value | None]
    start: int
    end: int
    length: int
    rows: Rows
    certain: Literal["all", "first", "none"]
    terms: Terms
    """How `start` depends on the inputs."""
    elastic: bool
    """Its size depends on the inputs."""
    allocation: tuple[int, int] | None

    @property
    def is_endless(self) -> bool:
        """It has a start, and nothing says where it ends."""
        return self.certain == "first" and self.end >= ENDLESS

    def surely(self) -> "Footprint | None":
        if self.certain == "first":
            return self._replace(end=self.start + 1, length=1, rows=())
        return self if self.certain == "all" else None


def normalised(start: int, length: int, axes: list[tuple[int, int]]) -> tuple[int, int, int, Rows]:
    """Start, end, length and rows, with strides made positive and adjoining runs joined."""
    rows: list[tuple[int, int]] = []
    for count, stride in sorted(axes, key=lambda axis: abs(axis[1])):
        start += min(0, (count - 1) * stride)
        if abs(stride) <= length and not rows:
            length += (count - 1) * abs(stride)
        elif count > 1:
            rows.append((count, abs(stride)))
    outermost_first = tuple(reversed(rows))
    return start, start + _reach(length, outermost_first), length, outermost_first


def shared_bytes(a: Footprint, b: Footprint) -> tuple[int, int] | None:
    """The start and end of some bytes that both have."""
    if a.end <= b.start or b.end <= a.start:
        return None
    return _shared((a.start, a.length, a.rows), (b.start, b.length, b.rows))


_Runs = tuple[int, int, Rows]


def _reach(length: int, rows: Rows) -> int:
    return length + sum((count - 1) * stride for count, stride in rows)


def _shared(a: _Runs, b: _Runs) -> tuple[int, int] | None:
    if b[2] and (not a[2] or a[2][0][1] < b[2][0][1]):
        a, b = b, a
    (start, length, rows), (other, other_length, other_rows) = a, b
    if not rows:
        low, high = max(start, other), min(start + length, other + other_length)
        return (low, high) if low < high else None
    (count, stride), inner = rows[0], rows[1:]
    reach = _reach(length, inner)
    first = max(0, (other - start - reach) // stride + 1)
    last = min(count - 1, (other + _reach(other_length, other_rows) - 1 - start) // stride)
    if other_rows and other_rows[0][1] == stride:
        # With equal strides, later rows meet as the first few do.
        last = min(last, first + (reach + _reach(other_length, other_rows[1:])) // stride + 1)
    for row in range(first, min(last + 1, first + _MAX_ROWS)):
        if found := _shared((start + row * stride, length, inner), b):
            return found
    return None
