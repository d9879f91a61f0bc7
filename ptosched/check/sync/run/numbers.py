"""The integers of one run.

Each is an affine form over atoms, and each atom carries its value in this run as its bounds. So a
number has a value to steer the run by, and also says how it would change with the inputs.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Hashable, Sequence
from typing import NamedTuple

from ptosched.ir.affine import Affine, Interval, Terms, Unknown
from ptosched.ir.ops import Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.constants import CORE_NUMBERS

SMALL_MODULUS = 8
DIVISIONS = frozenset(["divsi", "divui", "floordivsi", "ceildivsi", "ceildivui"])
REMAINDERS = ("remsi", "remui")
_EXTREMES = ("minsi", "minui", "maxsi", "maxui")
_MAX_TERMS = 8
_MAX_HINTS = 32
_NATURAL = Interval(0, math.inf)

Chooser = Callable[[Value, int], int]
"""Gives the number that an input has the nth time that it is read."""

Hints = dict[Value, dict[int, None]]
"""Numbers worth trying for each input, in the order that they were found."""


class Atom(NamedTuple):
    input: Value | None = None
    guessed: bool = False
    """Its value is not the caller's to choose, and we do not know it."""
    range: Interval = _NATURAL
    quotient_of: tuple[Affine, int] | None = None
    definition: tuple[str, Affine, Affine] | None = None
    """The op that has made it, and that op's operands."""


def concrete(form: Affine) -> int:
    if not form.terms:
        return form.constant
    return form.constant + sum(int(atom.bounds.low) * factor for atom, factor in form.terms)


def modulus(name: str, right: int) -> int | None:
    """The number by which the op divides its left operand, or takes the remainder of it."""
    if name in DIVISIONS or name in REMAINDERS:
        return abs(right) or None
    if name in ("shrsi", "shrui"):
        return 1 << right if 0 <= right < 64 else None
    return 1 << right.bit_length() if name == "andi" and right > 0 else None


class Atoms:
    def __init__(self, choose: Chooser, hints: Hints) -> None:
        self.inputs: dict[Value, int] = {}
        """The first number that each input had."""
        self._choose = choose
        self._hints = hints
        self._reads: Counter[Value] = Counter()
        self._forms: dict[Hashable, Affine] = {}
        self._atoms: dict[Hashable, Atom] = {}

    def input(self, value: Value, key: Hashable, bits: int, guessed: bool = False) -> Affine:
        """The same key gives the same number."""
        if key not in self._forms:
            number = self._choose(value, self._reads[value])
            number = int(number != 0) if bits == 1 else arithmetic.signed(number, bits)
            self._reads[value] += 1
            self.inputs.setdefault(value, number)
            self._add(key, number, Atom(value, guessed))
        return self._forms[key]

    def core_number(self, value: Value, name: str) -> Affine:
        """A core's index or the count of cores: within its range, and the index the smaller."""
        if name not in self._forms:
            bounds, stem = CORE_NUMBERS[name], name.removesuffix("idx").removesuffix("num")
            low, high = bounds
            if index := self._forms.get(stem + "idx"):
                low = concrete(index) + 1
            if count := self._forms.get(stem + "num"):
                high = concrete(count) - 1
            number = int(max(low, min(high, self._choose(value, 0))))
            self.inputs[value] = number
            self._add(name, number, Atom(value, range=bounds))
        return self._forms[name]

    def core_facts(self) -> list[Affine]:
        """Forms that are never negative."""
        index, count = self._forms.get("pto.get_block_idx"), self._forms.get("pto.get_block_num")
        return [count.minus(index).minus(Affine(1))] if index and count else []

    def atom(self, unknown: Unknown) -> Atom:
        return self._atoms[unknown.identity]

    def guess(self, key: Hashable, likely: int) -> Affine:
        return self._forms.get(key) or self._add(key, likely, Atom(guessed=True))

    def is_guessed(self, terms: Terms) -> bool:
        return any(self._atoms[atom.identity].guessed for atom, _ in terms)

    def has_guessed_input(self, among: Container[Value]) -> bool:
        return any(atom.guessed and atom.input in among for atom in self._atoms.values())

    def is_callers(self, form: Affine) -> bool:
        """Whether an input goes into it unreduced, so that it may be any number at all."""
        return any(self._atoms[atom.identity].input for atom, _ in form.terms)

    def range_of(self, terms: Terms) -> Interval:
        total = Interval(0, 0)
        for atom, factor in terms:
            total = total.plus(self._atoms[atom.identity].range.times(factor))
        return total

    def product(self, left: Affine, right: Affine) -> Affine:
        if left.terms and right.terms:
            return self._derived("muli", [left, right], concrete(left) * concrete(right))
        return left.times(right.constant) if left.terms else right.times(left.constant)

    def result(self, name: str, forms: Sequence[Affine], number: int) -> Affine:
        """The form of `number`, which an integer op has computed from `forms`."""
        if name == "cmpi":
            return Affine(number)
        if name in _EXTREMES or name in arithmetic.CASTS:
            candidates = list(forms)
        else:
            candidates = self._linear(name, forms[0], forms[-1])
        for form in candidates:
            if concrete(form) == number and len(form.terms) <= _MAX_TERMS:
                return form
        return self._derived(name, forms, number)

    def aim(self, form: Affine, targets: Sequence[int], depth: int = 4) -> None:
        """Note the inputs that would bring the form to each target."""
        now = concrete(form)
        for unknown, factor in sorted(form.terms):
            atom = self._atoms[unknown.identity]
            wanted = [int(unknown.bounds.low) - (now - target) // factor for target in targets]
            if atom.input:
                hints = self._hints.setdefault(atom.input, {})
                room = _MAX_HINTS - len(hints)
                hints.update(dict.fromkeys([n for n in wanted if -1 <= n < 2**31][: max(room, 0)]))
            elif atom.quotient_of and depth:
                dividend, divisor = atom.quotient_of
                self.aim(dividend, [n * divisor for n in wanted], depth - 1)

    def _linear(self, name: str, left: Affine, right: Affine) -> list[Affine]:
        if name in ("addi", "subi"):
            return [left.plus(right) if name == "addi" else left.minus(right)]
        if name == "muli" and not (left.terms and right.terms):
            return [self.product(left, right)]
        return [left.times(1 << right.constant)] if name == "shli" and not right.terms else []

    def _derived(self, name: str, forms: Sequence[Affine], number: int) -> Affine:
        key = name, *forms
        if key in self._forms:
            return self._forms[key]
        guessed = any(self.is_guessed(form.terms) for form in forms)
        atom = Atom(guessed=guessed, definition=(name, forms[0], forms[-1]))
        divisor = None if forms[-1].terms else modulus(name, forms[-1].constant)
        if divisor and (name in REMAINDERS or name == "andi"):
            if divisor <= SMALL_MODULUS and not atom.guessed:
                # Other runs meet the other remainders.
                return Affine(number)
            atom = atom._replace(range=Interval(0, divisor - 1), quotient_of=(forms[0], 1))
        elif divisor:
            atom = atom._replace(quotient_of=(forms[0], divisor))
        return self._add(key, number, atom)

    def _add(self, key: Hashable, number: int, atom: Atom) -> Affine:
        identity = len(self._atoms)
        self._atoms[identity] = atom
        form = self._forms[key] = Affine.unknown(identity, Interval(number, number))
        return form
