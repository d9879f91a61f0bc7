"""Tells regions apart by how their unknowns are related, where their ranges alone cannot.

rows [0, min(n, 8)) and [n, n + 8)            the clamp is at most n
blocks (i / 16, i % 16) of two trips          i is 16 times the one, plus the other
"""

from collections.abc import Hashable
from typing import Any

from ptosched.ir.affine import Affine, Unknown
from ptosched.ir.inequalities import System
from ptosched.ir.ops import Value
from ptosched.pto.analysis.integers import Derived
from ptosched.pto.memory.regions import MemoryRegion

_SMALL_MODULUS = 8
"""The dependence query tries each remainder of these itself."""


def has_relations(region: MemoryRegion) -> bool:
    if any(count and count.terms for count, _ in region.axes or ()):
        return True
    identities = (unknown.identity for unknown, _ in region.offset.terms)
    return any(
        of.operation in ("div", "min", "max")
        or (of.operation == "rem" and of.operands[1].constant > _SMALL_MODULUS)
        for of in identities
        if isinstance(of, Derived)
    )


def are_apart(a: MemoryRegion, b: MemoryRegion) -> bool:
    """For two regions of one buffer, whose strides are constants wherever they step."""
    translation = _Translation()
    translation.system.equal(translation.byte_of(a), translation.byte_of(b))
    return not translation.system.may_hold()


class _Translation:
    def __init__(self) -> None:
        self.system = System()
        self._variables: dict[Unknown, Affine] = {}

    def byte_of(self, region: MemoryRegion) -> Affine:
        axes = [(count and self._form(count), by.constant) for count, by in region.axes or ()]
        return self.system.point(self._form(region.offset), [*axes, (Affine(region.element), 1)])

    def _form(self, form: Affine) -> Affine:
        total = Affine(form.constant)
        for unknown, factor in sorted(form.terms, key=lambda term: _rank(term[0].identity)):
            if unknown not in self._variables:
                self._variables[unknown] = self._define(unknown)
            total = total.plus(self._variables[unknown].times(factor))
        return total

    def _define(self, unknown: Unknown) -> Affine:
        system, of = self.system, unknown.identity
        if isinstance(of, Derived) and of.operation in ("div", "rem"):
            quotient, remainder = system.divide(self._form(of.operands[0]), of.operands[1].constant)
            return quotient if of.operation == "div" else remainder
        variable = system.variable(unknown.bounds)
        if isinstance(of, Derived) and of.operation in ("min", "max"):
            for operand in map(self._form, of.operands):
                if of.operation == "min":
                    system.at_most(variable, operand)
                else:
                    system.at_most(operand, variable)
        return variable


def _rank(identity: Hashable) -> tuple[Any, ...]:
    """An order that does not depend on hashes, so that the same proofs are found in every run."""
    if isinstance(identity, Value):
        return 0, identity.start, identity.index
    if isinstance(identity, Affine):
        return 1, identity.constant, sorted((_rank(u.identity), n) for u, n in identity.terms)
    if isinstance(identity, tuple):
        return 2, [_rank(part) for part in identity]
    return 3, str(identity) if isinstance(identity, str | int) else ""
