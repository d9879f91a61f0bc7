"""Which bytes an access touches, and whether two that changed places can meet."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ptosched.check.vector.terms import Terms
from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op
from ptosched.pto.dialect.optable import footprint_bytes
from ptosched.pto.semantics.ops import offset_unit
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module


class Touch(NamedTuple):
    """`start` is None where the access may touch any byte, and `space` where any space."""

    term: int
    writes: bool
    space: str | None = None
    start: Affine | None = None
    size: int = 0


def displaced(terms: Terms, operands: Sequence[int], unit: int | None) -> Affine | None:
    """The first pointer among the operands, moved by the operand after it, in `unit`s of bytes."""
    for pointer, offset in pairwise(operands):
        written = terms.types[pointer]
        if spelling.pointer_type(written):
            if unit and spelling.is_flat(written) and terms.bits(offset):
                return terms.form(pointer).plus(terms.form(offset).times(unit))
            break
    return None


def touch(module: Module, op: Op, term: int, operands: Sequence[int], terms: Terms) -> Touch:
    facts, header = module.facts(op), module.header(op)
    pointers = [(p, kind) for p in operands if (kind := spelling.pointer_type(terms.types[p]))]
    if facts.memory == "any" or len(pointers) != 1:
        return Touch(term, facts.memory != "read")
    pointer, (element, space) = pointers[0]
    anywhere = Touch(term, facts.memory == "write", space)
    start = displaced(terms, operands, offset_unit(module, op)) if facts.footprint else None
    if start is None:
        return anywhere
    if any(map(spelling.pointer_type, module.result_types(op)[-1:])):
        start = terms.form(pointer)
    elif header.count("POST_UPDATE") > header.count("NO_POST_UPDATE"):
        return anywhere
    if facts.footprint == "element":
        size = spelling.element_bytes(element)
    else:
        size = footprint_bytes(facts.footprint, spelling.distribution(header))
    return anywhere._replace(start=start, size=size) if size else anywhere


class Epoch:
    """The accesses between two ops that no access crosses, in their order."""

    def __init__(self) -> None:
        self.accesses: list[Touch] = []
        self._written: dict[Hashable, Touch] = {}
        """Spans that cover all the writes, one for each set of unknowns."""
        self._last_read: dict[int, tuple[int, int]] = {}

    def add(self, access: Touch) -> None:
        self.accesses.append(access)
        if not access.writes:
            return
        key = access.space, access.start and access.start.terms
        old = self._written.setdefault(key, access)
        if old.start and access.start:
            low = min(old.start, access.start, key=lambda start: start.constant)
            end = max(old.start.constant + old.size, access.start.constant + access.size)
            self._written[key] = old._replace(start=low, size=end - low.constant)

    def version(self, what: int, read: Touch) -> int:
        """The same for two reads `what` that see the same bytes, as nothing wrote between them."""
        since, version = self._last_read.get(what, (len(self.accesses), 0))
        if since < len(self.accesses) and any(_may_meet(read, w) for w in self._written.values()):
            version += any(a.writes and _may_meet(read, a) for a in self.accesses[since:])
        self._last_read[what] = len(self.accesses), version
        return version


def swapped_conflict(accesses: Sequence[Touch], new: Sequence[Touch]) -> tuple[Touch, Touch] | None:
    """Two accesses, in their old order, that are now the other way round and may conflict."""
    if [access.term for access in accesses] == [access.term for access in new]:
        return None
    place = {access.term: index for index, access in enumerate(new)}
    for group in _groups(accesses):
        seen: tuple[list[tuple[int, int]], ...] = [], []  # reads and writes, by their new place
        for index in sorted(group):
            access = accesses[index]
            entry = place[access.term], index
            for earlier in seen if access.writes else seen[1:]:
                for _, other in earlier[bisect_left(earlier, entry) :]:
                    if _may_meet(accesses[other], access):
                        return accesses[other], access
            seen[access.writes].insert(bisect_left(seen[access.writes], entry), entry)
    return None


def _groups(accesses: Sequence[Touch]) -> Iterator[list[int]]:
    """Accesses in different groups are apart, which spares comparing most pairs."""
    symbolic = Counter(access.start.terms for access in accesses if access.start)
    origin = Affine(0, symbolic.most_common(1)[0][0]) if symbolic else Affine()
    ranges = []
    for index, access in enumerate(accesses):
        known = access.start and access.space
        low, high = (
            access.start.minus(origin).bounds() if access.start and known else (-math.inf, math.inf)
        )
        ranges.append((low, high + access.size, index))
    group: list[int] = []
    reach = -math.inf
    for low, high, index in sorted(ranges):
        if low >= reach:
            yield group
            group = []
        group.append(index)
        reach = max(reach, high)
    yield group


def _may_meet(first: Touch, second: Touch) -> bool:
    if first.space is None or second.space is None:
        return True
    if first.space != second.space:
        return False
    if first.start is None or second.start is None:
        return True
    low, high = second.start.minus(first.start).bounds()
    return low < first.size and high > -second.size
