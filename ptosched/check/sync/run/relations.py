"""Whether other inputs could make two accesses meet that did not in this run.

The question is put to a solver, with what ties the run's atoms together: quotients and remainders,
and the facts on the way to each access. Where two unknowns are multiplied or divided, the second
keeps the value that it has in this run; other runs give it others.
"""

from collections.abc import Iterable

from ptosched.check.sync.run.numbers import DIVISIONS, REMAINDERS, Atoms, concrete, modulus
from ptosched.ir.affine import Affine, Unknown
from ptosched.ir.inequalities import System
from ptosched.pto.memory.regions import MemoryRegion

_MAX_ATOMS = 24


def could_meet(a: MemoryRegion, b: MemoryRegion, facts: Iterable[Affine], atoms: Atoms) -> bool:
    if a.axes is None or b.axes is None:
        return True
    translation = _Translation(atoms)
    system = translation.system
    system.equal(translation.byte_of(a), translation.byte_of(b))
    for fact in dict.fromkeys([*facts, *atoms.core_facts()]):
        system.at_most(Affine(), translation.form(fact))
    return system.may_hold()


class _Translation:
    def __init__(self, atoms: Atoms) -> None:
        self.system = System()
        self._atoms = atoms
        self._defined = 0
        self._variables: dict[Unknown, Affine] = {}

    def byte_of(self, region: MemoryRegion) -> Affine:
        axes = [(count and self.form(count), self._pinned(by)) for count, by in region.axes or ()]
        return self.system.point(self.form(region.offset), [*axes, (Affine(region.element), 1)])

    def form(self, form: Affine) -> Affine:
        total = Affine(form.constant)
        for unknown, factor in sorted(form.terms):
            if unknown not in self._variables:
                self._variables[unknown] = self._define(unknown)
            total = total.plus(self._variables[unknown].times(factor))
        return total

    def _pinned(self, form: Affine) -> int:
        if form.terms:
            self.system.equal(self.form(form), Affine(concrete(form)))
        return concrete(form)

    def _define(self, unknown: Unknown) -> Affine:
        atom = self._atoms.atom(unknown)
        self._defined += 1
        if atom.definition is None or self._defined > _MAX_ATOMS:
            return self.system.variable(atom.range)
        name, left, right = atom.definition
        if name == "muli":
            return self.form(left).times(self._pinned(right))
        number = concrete(right)
        divisor = modulus(name, number) if min(number, concrete(left)) >= 0 else None
        if not divisor or (name == "andi" and divisor != number + 1):
            return self.system.variable(atom.range)
        self._pinned(right)
        dividend = self.form(left)
        self.system.at_most(Affine(), dividend)
        if name in DIVISIONS and name.startswith("ceil"):
            dividend = dividend.plus(Affine(divisor - 1))
        quotient, remainder = self.system.divide(dividend, divisor)
        return remainder if name in (*REMAINDERS, "andi") else quotient
