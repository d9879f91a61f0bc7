"""Symbolic values: equal terms get one number, and integers and pointers get a linear form."""

from collections.abc import Hashable, Sequence

from ptosched.ir.affine import Affine, Interval
from ptosched.pto.semantics import arithmetic
from ptosched.pto.syntax import spelling

_MAX_UNKNOWNS = 64
_MAX_NUMBER = 2**80


class Terms:
    """A form is its term's value modulo 2**32; for a narrower integer it is the value itself."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self.types: dict[int, str] = {}
        self.forms: dict[int, Affine] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def of(self, *parts: Hashable) -> int:
        return self._numbers.setdefault(parts, len(self._numbers))

    def value(self, maker: int, index: Hashable, written_type: str) -> int:
        term = self.of(maker, index)
        self.types.setdefault(term, written_type)
        return term

    def bits(self, term: int) -> int | None:
        return spelling.integer_bits(self.types.get(term, ""))

    def form(self, term: int) -> Affine:
        if term not in self.forms:
            bits = self.bits(term) or 64
            self.forms[term] = Affine.unknown(term, _span(bits) if bits < 32 else Interval())
        return self.forms[term]

    def set_form(self, term: int, form: Affine | None) -> None:
        if form is not None and len(form.terms) <= _MAX_UNKNOWNS:
            numbers = (form.constant, *(factor for _, factor in form.terms))
            if max(map(abs, numbers)) < _MAX_NUMBER:
                self.forms.setdefault(term, form)

    def advance(self, term: int, start: int, distance: Affine) -> None:
        """The term is `distance` on from `start`, unless a narrow integer would wrap on the way."""
        form, bits = self.form(start).plus(distance), self.bits(term) or 64
        if form.bounds().within(_span(bits)) or (bits >= 32 and form.terms):
            self.set_form(term, form)

    def constant(self, number: int, written_type: str) -> int:
        number = arithmetic.signed(number, spelling.integer_bits(written_type) or 64)
        term = self.value(self.of("constant", number, written_type), 0, written_type)
        self.set_form(term, Affine(number))
        return term

    def integer(self, name: str, words: str, operands: Sequence[int], written_type: str) -> int:
        """`words` are the op's flags or predicate."""
        term = self.value(self.of(name, words, written_type, *operands), 0, written_type)
        bits, from_bits = self.bits(term), self.bits(operands[-1]) if operands else None
        if term in self.forms or not bits or not from_bits:
            return term
        forms = [self.form(operand) for operand in operands]
        if not any(form.terms for form in forms):
            number = arithmetic.fold(name, words, [f.constant for f in forms], from_bits, bits)
            self.set_form(term, None if number is None else Affine(number))
        elif (form := _combine(name, forms, from_bits)) and form.terms:
            cannot_wrap = bits >= 32 or "nsw" in words or form.bounds().within(_span(bits))
            self.set_form(term, form if cannot_wrap else None)
        return term


def _span(bits: int) -> Interval:
    half = 1 << bits - 1
    return Interval(-half, half - 1) if bits > 1 else Interval(0, 1)


def _combine(name: str, forms: list[Affine], bits: int) -> Affine | None:
    match name, forms:
        case "addi", [left, right]:
            return left.plus(right)
        case "subi", [left, right]:
            return left.minus(right)
        case "muli", [Affine(value=int(factor)), other] | [other, Affine(value=int(factor))]:
            return other.times(factor)
        case "shli", [left, Affine(value=int(shift))] if 0 <= shift < bits:
            return left.times(2**shift)
        case "index_cast" | "extsi" | "trunci", [operand] if bits > 1:
            return operand
        case "index_castui" | "extui", [operand] if bits >= 32 or operand.bounds().low >= 0:
            return operand
    return None
