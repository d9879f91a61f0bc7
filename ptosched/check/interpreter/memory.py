"""Memory whose bytes are fingerprints: numbers that say how each was made, not where it is."""

import zlib
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache

from ptosched.pto.memory.runs import Runs, reach, shared_bytes

Bytes = Sequence[int]
"""A `range` for what one op made in one piece, which costs nothing for its length."""
Stretch = tuple[int, int]
"""A start and an end."""

_WHOLE = 1 << 62


@lru_cache(maxsize=8192)
def of_text(text: str) -> int:
    """Python's own hash of a string changes from run to run."""
    data = text.encode()
    return zlib.crc32(data) << 32 | zlib.adler32(data)


def fingerprint(*parts: Hashable) -> int:
    """Of numbers, and of tuples of them."""
    return hash(parts)


class LocalMemory:
    """What nothing has written stands for its own address."""

    def __init__(self, name: int) -> None:
        self._starts = [-_WHOLE]
        self._pieces: list[Bytes] = [range(name - _WHOLE, name + _WHOLE - 1)]
        self._name = name

    def load(self, start: int, end: int) -> list[int]:
        return [byte for piece in self._read(start, end) for byte in piece]

    def digest(self, stretches: Iterable[Stretch]) -> int:
        """The same for the same bytes, in whatever pieces they were written."""
        joined: list[range | list[int]] = []
        for start, end in stretches:
            for piece in self._read(start, end):
                last = joined[-1] if joined else None
                if isinstance(piece, range):
                    if isinstance(last, range) and last.stop == piece.start:
                        joined[-1] = range(last.start, piece.stop)
                    else:
                        joined.append(piece)
                elif isinstance(last, list):
                    last += piece
                else:
                    joined.append(list(piece))
        return hash(tuple((p.start, p.stop) if isinstance(p, range) else tuple(p) for p in joined))

    def digest_all(self) -> int:
        return self.digest([(-_WHOLE, _WHOLE - 1)])

    def store(self, start: int, data: Bytes) -> None:
        if data:
            first, last = self._cut(start), self._cut(start + len(data))
            self._starts[first:last] = [start]
            self._pieces[first:last] = [data]

    def fill(self, stretches: Iterable[Stretch], made: int) -> None:
        """With the result of one op, whose bytes are counted along the stretches."""
        for start, end in stretches:
            self.store(start, range(made, made + end - start))
            made += end - start

    def spoil(self, stretches: Iterable[Stretch], by: int) -> None:
        """For bytes that may or may not be written: they now depend on the op and on themselves."""
        for start, end in stretches:
            if start < end:
                for index in range(self._cut(start), self._cut(min(end, _WHOLE - 1))):
                    piece = self._pieces[index]
                    if isinstance(piece, range):
                        self._pieces[index] = range(piece.start + by, piece.stop + by)
                    else:
                        self._pieces[index] = [byte + by for byte in piece]

    def _read(self, start: int, end: int) -> Iterator[Bytes]:
        index = bisect_right(self._starts, start) - 1
        while start < end and index < len(self._starts):
            first = self._starts[index]
            piece = self._pieces[index][start - first : end - first]
            yield piece
            start, index = start + len(piece), index + 1

    def _cut(self, at: int) -> int:
        index = bisect_right(self._starts, at) - 1
        length = at - self._starts[index]
        if length:
            piece = self._pieces[index]
            self._pieces[index : index + 1] = piece[:length], piece[length:]
            self._starts.insert(index := index + 1, at)
        return index


class GlobalMemory:
    """Windows of global buffers have many rows and are seldom read back, so each store is kept."""

    def __init__(self) -> None:
        self._stores: dict[Runs, tuple[int, int, int]] = {}
        """The latest store to each window, with its start and end, oldest first."""

    def digest(self, runs: Runs) -> int:
        start, end = runs[0], runs[0] + reach(*runs[1:])
        earlier = (
            made
            for other, (made, low, high) in self._stores.items()
            if low < end and start < high and shared_bytes(other, runs)
        )
        return fingerprint(runs, *earlier)

    def store(self, runs: Runs, data: int) -> int:
        """Returns the fingerprint of the store, which covers what it overwrites or adds to."""
        made = fingerprint(data, self.digest(runs))
        self._stores.pop(runs, None)
        self._stores[runs] = made, runs[0], runs[0] + reach(*runs[1:])
        return made
