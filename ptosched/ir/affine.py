"""Sums of a constant and multiples of unknowns, and the intervals that they lie in."""

import math
from collections.abc import Hashable
from typing import NamedTuple


class Interval(NamedTuple):
    """Both ends belong to it. An end that is not known is infinite."""

    low: float = -math.inf
    high: float = math.inf

    def plus(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, factor: int) -> "Interval":
        return Interval(*sorted((self.low * factor, self.high * factor)))

    def hull(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high


class Unknown(NamedTuple):
    """A number that is fixed at run time. Two are the same if their identities are."""

    identity: Hashable
    bounds: Interval = Interval()


Terms = frozenset[tuple[Unknown, int]]


class Affine(NamedTuple):
    constant: int = 0
    terms: Terms = frozenset()

    @staticmethod
    def unknown(identity: Hashable, bounds: Interval) -> "Affine":
        return Affine(0, frozenset([(Unknown(identity, bounds), 1)]))

    @property
    def value(self) -> int | None:
        """The number itself, if it has no unknown in it."""
        return None if self.terms else self.constant

    def plus(self, other: "Affine") -> "Affine":
        if not (self.terms and other.terms):
            return Affine(self.constant + other.constant, self.terms or other.terms)
        factors = dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + factor
        terms = frozenset(term for term in factors.items() if term[1])
        return Affine(self.constant + other.constant, terms)

    def minus(self, other: "Affine") -> "Affine":
        return self.plus(other.times(-1))

    def times(self, factor: int) -> "Affine":
        terms = frozenset((unknown, old * factor) for unknown, old in self.terms if factor)
        return Affine(self.constant * factor, terms)

    def bounds(self) -> Interval:
        total = Interval(self.constant, self.constant)
        for unknown, factor in self.terms:
            total = total.plus(unknown.bounds.times(factor))
        return total
