"""Sets of bytes as plain numbers: runs of one length, repeated along strides."""

from collections.abc import Iterable

ENDLESS = 1 << 60
_MAX_ROWS = 4096

Rows = tuple[tuple[int, int], ...]
"""Counts and strides, the longest stride first."""
Runs = tuple[int, int, Rows]
"""The start of the first run, the length of each, and how they repeat."""


def normalised(start: int, length: int, axes: list[tuple[int, int]]) -> Runs:
    """With strides made positive and adjoining runs joined."""
    rows: list[tuple[int, int]] = []
    for count, stride in sorted(axes, key=lambda axis: abs(axis[1])):
        start += min(0, (count - 1) * stride)
        if abs(stride) <= length and not rows:
            length += (count - 1) * abs(stride)
        elif count > 1:
            rows.append((count, abs(stride)))
    return start, length, tuple(reversed(rows))


def reach(length: int, rows: Rows) -> int:
    return length + sum((count - 1) * stride for count, stride in rows)


def shared_bytes(a: Runs, b: Runs) -> tuple[int, int] | None:
    """The start and end of some bytes that both have."""
    if b[2] and (not a[2] or a[2][0][1] < b[2][0][1]):
        a, b = b, a
    (start, length, rows), (other, other_length, other_rows) = a, b
    if not rows:
        low, high = max(start, other), min(start + length, other + other_length)
        return (low, high) if low < high else None
    (count, stride), inner = rows[0], rows[1:]
    own = reach(length, inner)
    first = max(0, (other - start - own) // stride + 1)
    last = min(count - 1, (other + reach(other_length, other_rows) - 1 - start) // stride)
    if other_rows and other_rows[0][1] == stride:
        # With equal strides, later rows meet as the first few do.
        last = min(last, first + (own + reach(other_length, other_rows[1:])) // stride + 1)
    for row in range(first, min(last + 1, first + _MAX_ROWS)):
        if found := shared_bytes((start + row * stride, length, inner), b):
            return found
    return None


def covered(spans: Iterable[tuple[int, int]]) -> int:
    """How much of the numbers from 0 up lies in at least one span."""
    total = reached = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
