"""The one dependence query: may two accesses share a byte, and how many trips apart?

scf.for %i ... {
  store %ring[%i % 2]        depends(load, store, loop) is ("anti", 2): the store may
  load %ring[%i % 2]         overwrite what the load read two trips before, and no fewer
}
"""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from ptosched.ir.affine import Affine, Interval, Terms, Unknown
from ptosched.ir.ops import Op
from ptosched.pto.analysis.integers import Derived, defined_by, derived
from ptosched.pto.analysis.relations import are_apart, has_relations
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.semantics.control import loop_of

_MAX_CASES = 64
_MAX_SELECTS = 6
_MAX_BRANCHES = 4
_MAX_TERMS = 6


class HasOp(Protocol):
    """Any view of a loop."""

    @property
    def op(self) -> Op: ...


Repeated = TypeVar("Repeated", bound=HasOp, covariant=True)


class Lag(NamedTuple, Generic[Repeated]):
    """The later access is `trips` trips of the loop after the earlier one, or else more."""

    loop: Repeated
    trips: int
    or_more: bool = False


class Access(NamedTuple):
    place: MemoryRegion
    writes: bool


class Dependence(NamedTuple):
    kind: Literal["flow", "anti", "output"]
    trips: int
    """No fewer trips lie between the two accesses."""


def depends(
    earlier: Access, later: Access, loop: HasOp | None = None, horizon: int = 4
) -> Dependence | None:
    """Within one trip; or with a `loop`, the nearest dependence that this loop carries.

    Distances are told apart up to `horizon` trips, which also stands for any that is longer.
    """
    if not (earlier.writes or later.writes):
        return None
    lags: list[Lag[HasOp] | None] = [None]
    if loop:
        lags = [Lag(loop, trips, trips == horizon) for trips in range(1, horizon + 1)]
    for lag in lags:
        if may_meet(earlier.place, later.place, lag):
            trips = lag.trips if lag else 0
            if not earlier.writes:
                return Dependence("anti", trips)
            return Dependence("output" if later.writes else "flow", trips)
    return None


def is_wild(place: MemoryRegion) -> bool:
    """Whether it may lie in any buffer of its space."""
    return place.buffer is None and (place.space == "gm" or hull(place) == Interval())


def hull(place: MemoryRegion) -> Interval:
    """The first and last byte that the place may have."""
    whole = Interval()
    if place.allocation:
        whole = place.allocation[0].bounds().plus(Interval(0, place.allocation[1] - 1))
    steps = _steps(place)
    if steps is None:
        return whole
    own = place.offset.bounds().plus(Interval(0, place.element - 1))
    for stride, counted in steps:
        own = own.plus(counted.times(stride))
    # A view with a run-time offset is taken to stay in its tile; a fixed one is taken as it is.
    clipped = Interval(max(own.low, whole.low), min(own.high, whole.high))
    is_loose = place.offset.terms or math.isinf(own.high)
    return clipped if is_loose and clipped.low <= clipped.high else own


def may_meet(earlier: MemoryRegion, later: MemoryRegion, lag: Lag[HasOp] | None = None) -> bool:
    """What `depends` rests on: the question for one distance, whoever writes."""
    if earlier.space != later.space:
        return False
    if earlier.buffer is not later.buffer:
        return is_wild(earlier) or is_wild(later)
    a, b = hull(earlier), hull(later)
    if a.high < b.low or b.high < a.low:
        return False
    earlier_steps, later_steps = _steps(earlier), _steps(later)
    if earlier_steps is None or later_steps is None:
        return True
    steps = earlier_steps + [(-stride, counted) for stride, counted in later_steps]
    apart = earlier.offset.minus(_in_later_trip(later.offset, lag) if lag else later.offset)
    for case in _cases(apart):
        terms = steps + [(factor, unknown.bounds) for unknown, factor in case.terms]
        wanted = Interval(1 - earlier.element - case.constant, later.element - 1 - case.constant)
        if _can_sum(_combined(terms), wanted):
            return not _related_apart(earlier, later, lag)
    return False


def _related_apart(earlier: MemoryRegion, later: MemoryRegion, lag: Lag[HasOp] | None) -> bool:
    """Ranges alone let them meet. What ties quotients, clamps and sizes together may not."""
    if not (has_relations(earlier) or has_relations(later)):
        return False
    if lag:
        axes = [(count and _in_later_trip(count, lag), by) for count, by in later.axes or ()]
        later = later._replace(offset=_in_later_trip(later.offset, lag), axes=tuple(axes))
    return are_apart(earlier, later)


def _steps(place: MemoryRegion) -> list[tuple[int, Interval]] | None:
    """Each stride with the numbers of steps; None if a stride that matters is not known."""
    if place.axes is None:
        return None
    steps = []
    for count, stride in place.axes:
        most = math.inf if count is None else count.bounds().high
        if most > 1 and stride.terms:
            return None
        if most > 1 and stride.constant:
            steps.append((stride.constant, Interval(0, most - 1)))
    return steps


def _in_later_trip(form: Affine, lag: Lag[HasOp]) -> Affine:
    moved = Affine(form.constant)
    for unknown, factor in form.terms:
        moved = moved.plus(_later(unknown, lag).times(factor))
    return moved


def _later(unknown: Unknown, lag: Lag[HasOp]) -> Affine:
    same = Affine.unknown(*unknown)
    another = Affine.unknown(("later", unknown.identity), unknown.bounds)
    identity, loop = unknown.identity, lag.loop
    if isinstance(identity, Derived):
        operands = (_in_later_trip(operand, lag) for operand in identity.operands)
        return derived(identity.operation, *operands) or another
    if (counted := loop_of(loop.op)) and identity == (counted.counter, "trip"):
        more = Affine.unknown("more", Interval(0, max(0, unknown.bounds.high - lag.trips)))
        return same.plus(Affine(lag.trips)).plus(more if lag.or_more else Affine())
    if counted and identity == (counted.counter, "units"):
        return same.plus(Affine(lag.trips)).plus(Affine.unknown("further", unknown.bounds))
    value = defined_by(unknown)
    return same if value and not loop.op.name_start < value.start < loop.op.end else another


Cycle = tuple[Terms, int]
"""A sum of unknowns, and a modulus. All remainders of that sum plus a constant move together."""


def _cases(form: Affine) -> Iterator[Affine]:
    """The form for each value of its small remainders, and each arm of its selects."""
    cycles = list(dict.fromkeys(_cycles(form)))
    if math.prod(modulus for _, modulus in cycles) > _MAX_CASES:
        cycles = []
    for residues in product(*(range(modulus) for _, modulus in cycles)):
        yield from _arms(_at(form, dict(zip(cycles, residues, strict=True))), _MAX_SELECTS)


def _cycles(form: Affine) -> Iterator[Cycle]:
    for unknown, _ in form.terms:
        if isinstance(of := unknown.identity, Derived):
            if of.operation == "rem":
                yield of.operands[0].terms, of.operands[1].constant
            elif of.operation in ("select", "eq", "lt"):
                for operand in of.operands:
                    yield from _cycles(operand)


def _at(form: Affine, residues: dict[Cycle, int]) -> Affine:
    total = Affine(form.constant)
    for unknown, factor in form.terms:
        of, part = unknown.identity, None
        if isinstance(of, Derived) and of.operation == "rem":
            dividend, modulus = of.operands[0], of.operands[1].constant
            if (residue := residues.get((dividend.terms, modulus))) is not None:
                part = Affine((residue + dividend.constant) % modulus)
        elif isinstance(of, Derived) and of.operation in ("select", "eq", "lt"):
            part = derived(of.operation, *(_at(operand, residues) for operand in of.operands))
        total = total.plus((part or Affine.unknown(*unknown)).times(factor))
    return total


def _arms(form: Affine, depth: int) -> Iterator[Affine]:
    selects = [
        (unknown, factor, of)
        for unknown, factor in form.terms
        if isinstance(of := unknown.identity, Derived) and of.operation == "select"
    ]
    if not selects or len(selects) > depth:
        yield form
        return
    rest = form
    for unknown, factor, _ in selects:
        rest = rest.minus(Affine.unknown(*unknown).times(factor))
    choices = ([arm.times(factor) for arm in of.operands[1:]] for _, factor, of in selects)
    for chosen in product(*choices):
        yield from _arms(reduce(Affine.plus, chosen, rest), depth - len(selects))


def _combined(terms: list[tuple[int, Interval]]) -> list[tuple[int, Interval]]:
    """One term for each positive factor, the largest first."""
    ranges: dict[int, Interval] = {}
    for factor, steps in terms:
        own = steps.times(1 if factor > 0 else -1)
        ranges[abs(factor)] = own.plus(ranges.get(abs(factor), Interval(0, 0)))
    return sorted(ranges.items(), reverse=True)


def _can_sum(terms: list[tuple[int, Interval]], wanted: Interval) -> bool:
    """False only if no whole multiples of the factors, each in its range, add up into `wanted`."""
    if not terms:
        return wanted.low <= 0 <= wanted.high
    # Small terms widen the target, and the large ones must then hit it with a common divisor.
    window = wanted
    for split in range(len(terms), 0, -1):
        divisor = math.gcd(*(factor for factor, _ in terms[:split]))
        if (
            math.isfinite(window.high - window.low)
            and window.high // divisor * divisor < window.low
        ):
            return False
        if split > 1:
            window = window.plus(terms[split - 1][1].times(-terms[split - 1][0]))
    factor, steps = terms[0]
    first = steps.low if math.isinf(window.low) else max(steps.low, -(-window.low // factor))
    last = steps.high if math.isinf(window.high) else min(steps.high, window.high // factor)
    if first > last:
        return False
    if not last - first < _MAX_BRANCHES or len(terms) > _MAX_TERMS:
        return True
    shifts = (-factor * count for count in range(int(first), int(last) + 1))
    return any(_can_sum(terms[1:], wanted.plus(Interval(shift, shift))) for shift in shifts)
