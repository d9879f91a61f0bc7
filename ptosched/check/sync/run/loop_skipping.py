"""Which trips of a long loop can be left out without changing the path.

While it runs, each op that steers leaves a mark: what it decided, and by what margin. When two
periods of a loop leave the same marks, the margins say for how many more periods that will hold.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ptosched.ir.affine import Affine
from ptosched.pto.memory.regions import MemoryRegion

Datum = Affine | MemoryRegion | None
Mark = tuple[Hashable, int]

_PERIODS = (1, 2, 3, 4, 6, 8, 12)
_FIRST_TRIPS = 3


class Start(NamedTuple):
    """How a trip began: the number of marks so far, and the values carried into it."""

    marks: int
    carried: Sequence[Datum]


class Jump(NamedTuple):
    period: int
    times: int
    carried: list[Datum]


def skippable(starts: Sequence[Start], marks: Sequence[Mark], trips_left: int) -> Jump | None:
    """`starts` ends with the trip that is about to run. The last trip is never left out."""
    for period in _PERIODS:
        if len(starts) <= max(2 * period, _FIRST_TRIPS) or trips_left <= period:
            return None
        early, middle, now = starts[-1 - 2 * period], starts[-1 - period], starts[-1]
        if middle.marks - early.marks != now.marks - middle.marks:
            continue
        before, last = marks[early.marks : middle.marks], marks[middle.marks : now.marks]
        times = _horizon(before, last, (trips_left - 1) // period)
        columns = list(zip(early.carried, middle.carried, now.carried, strict=True))
        if times and all(_grows_evenly(*column) for column in columns):
            return Jump(period, times, [_advanced(old, new, times) for _, old, new in columns])
    return None


def _horizon(before: Sequence[Mark], last: Sequence[Mark], times: int) -> int:
    for (old_key, old), (key, margin) in zip(before, last, strict=True):
        if old_key != key or (old > 0, old < 0) != (margin > 0, margin < 0):
            return 0
        if abs(margin) < abs(old):
            times = min(times, (abs(margin) - 1) // abs(margin - old))
    return times


def _growth(old: Datum, new: Datum) -> Affine | None:
    if isinstance(old, Affine) and isinstance(new, Affine):
        return new.minus(old)
    if isinstance(old, MemoryRegion) and isinstance(new, MemoryRegion):
        return new.offset.minus(old.offset) if old._replace(offset=new.offset) == new else None
    return Affine()


def _grows_evenly(early: Datum, middle: Datum, now: Datum) -> bool:
    from_early, from_middle = _growth(early, middle), _growth(middle, now)
    if from_early is None or from_middle is None:
        return False
    return from_early.bounds() == from_middle.bounds()


def _advanced(old: Datum, new: Datum, times: int) -> Datum:
    distance = (_growth(old, new) or Affine()).times(times)
    if isinstance(new, MemoryRegion):
        return new.moved(distance)
    return new and new.plus(distance)
