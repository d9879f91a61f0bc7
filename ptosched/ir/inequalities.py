"""Whether linear constraints can hold over the integers, by Fourier-Motzkin elimination.

Equalities are solved exactly, and each inequality is tightened by the gcd of its factors, as in
Pugh's Omega test. "No" is a proof; "yes" may only mean that none was found.
"""

import math
from collections.abc import Iterable

from ptosched.ir.affine import Affine, Interval

_MAX_ROWS = 160
_ANY = Interval()

Row = tuple[int, ...]
"""A constant, and then a factor for each variable."""


class System:
    """Its forms are over its own variables."""

    def __init__(self) -> None:
        self._count = 0
        self._natural: list[Affine] = []
        self._zero: list[Affine] = []
        self._divisions: dict[tuple[Affine, int], tuple[Affine, Affine]] = {}

    def variable(self, bounds: Interval = _ANY) -> Affine:
        self._count += 1
        form = Affine.unknown(self._count, _ANY)
        if math.isfinite(bounds.low):
            self.at_most(Affine(int(bounds.low)), form)
        if math.isfinite(bounds.high):
            self.at_most(form, Affine(int(bounds.high)))
        return form

    def at_most(self, left: Affine, right: Affine) -> None:
        self._natural.append(right.minus(left))

    def equal(self, left: Affine, right: Affine) -> None:
        self._zero.append(right.minus(left))

    def divide(self, dividend: Affine, divisor: int) -> tuple[Affine, Affine]:
        """The quotient, rounded down, and the remainder. The divisor is positive."""
        if (dividend, divisor) not in self._divisions:
            quotient, remainder = self.variable(), self.variable(Interval(0, divisor - 1))
            self.equal(dividend, quotient.times(divisor).plus(remainder))
            self._divisions[dividend, divisor] = quotient, remainder
        return self._divisions[dividend, divisor]

    def point(self, start: Affine, axes: Iterable[tuple[Affine | None, int]]) -> Affine:
        """Any point of a grid: for each axis, fewer strides than its count, if it has one."""
        for count, stride in axes:
            if count != Affine(1):
                steps = self.variable(Interval(0, math.inf))
                if count is not None:
                    self.at_most(steps.plus(Affine(1)), count)
                start = start.plus(steps.times(stride))
        return start

    def may_hold(self) -> bool:
        return _may_hold(list(map(self._row, self._zero)), list(map(self._row, self._natural)))

    def _row(self, form: Affine) -> Row:
        row = [form.constant] + [0] * self._count
        for unknown, factor in form.terms:
            assert isinstance(unknown.identity, int)
            row[unknown.identity] = factor
        return tuple(row)


def _may_hold(zero: list[Row], natural: list[Row]) -> bool:
    while len(natural) <= _MAX_ROWS:
        while zero:
            divisor = math.gcd(*zero[-1][1:])
            if zero[-1][0] % divisor if divisor else zero[-1][0]:
                return False
            equation = zero.pop()
            if divisor:
                zero, natural = _reduce(tuple(n // divisor for n in equation), zero, natural)
        tightest: dict[Row, int] = {}
        for row in natural:
            divisor = math.gcd(*row[1:])
            if divisor:
                factors, constant = tuple(n // divisor for n in row[1:]), row[0] // divisor
                tightest[factors] = min(constant, tightest.get(factors, constant))
            elif row[0] < 0:
                return False
        natural = [(constant, *factors) for factors, constant in tightest.items()]
        for row in natural:
            opposite = tightest.get(tuple(-n for n in row[1:]))
            if opposite is not None and row[0] + opposite < 0:
                return False
            if opposite is not None and row[0] + opposite == 0:
                zero.append(row)
        if not natural:
            break
        if not zero:
            natural = _project(natural)
    return True


def _reduce(equation: Row, zero: list[Row], natural: list[Row]) -> tuple[list[Row], list[Row]]:
    """Solve for a variable whose factor is 1, or else take one step of Euclid's algorithm."""
    at = min((n for n in range(1, len(equation)) if equation[n]), key=lambda n: abs(equation[n]))
    change = [factor // equation[at] for factor in equation]
    if abs(equation[at]) != 1:
        change[at] = 0
        zero = [*zero, equation]

    def changed(row: Row) -> Row:
        if not row[at]:
            return row
        return tuple(own - row[at] * by for own, by in zip(row, change, strict=True))

    return list(map(changed, zero)), list(map(changed, natural))


def _project(rows: list[Row]) -> list[Row]:
    """Without one variable: if possible one whose loss is exact, and that adds the fewest rows."""
    choices = []
    for at, column in enumerate(zip(*rows, strict=True)):
        lower, upper = [n for n in column if n > 0], [-n for n in column if n < 0]
        if at and (lower or upper):
            is_lossy = max(lower, default=1) > 1 and max(upper, default=1) > 1
            choices.append((is_lossy, len(lower) * len(upper), max(lower + upper), at))
    at = min(choices)[-1]
    combined = [
        tuple(a * -high[at] + b * low[at] for a, b in zip(low, high, strict=True))
        for low in rows
        if low[at] > 0
        for high in rows
        if high[at] < 0
    ]
    return [row for row in rows if not row[at]] + combined
