"""Integer values as affine forms: sums of unknowns, with loop counters and their followers.

A constant is exact. A form with unknowns is exact modulo 2**32, which is enough to tell two
addresses apart; narrower arithmetic is followed only where it provably does not wrap.
"""

import math
from functools import cached_property

from ptosched.ir.affine import Affine, Interval
from ptosched.ir.ops import Op, Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.control import Loop, loop_of
from ptosched.pto.syntax.module import Module


class Integers(Constants):
    def __init__(self, module: Module, follow_loops: bool = True) -> None:
        super().__init__(module)
        self._follow_loops = follow_loops

    def _needs(self, value: Value) -> list[Value]:
        if loop := loop_of(value.op or value.block.parent):
            position = value.index - (value.op is None)
            initial = loop.initial[position : position + 1] if position >= 0 else []
            return [loop.lower, loop.upper, loop.step, *initial]
        return super()._needs(value)

    def _evaluate(self, value: Value) -> Affine | None:
        op = value.op
        if loop := loop_of(op or value.block.parent):
            return self._in_loop(value, loop) if self._follow_loops or op else None
        forms = [self._forms[operand] for operand in super()._needs(value)]
        if not op or not any(form.terms for form in forms):
            return super()._evaluate(value)
        bits, from_bits = self.bits(value), self.bits(op.operands[-1])
        if not bits or not from_bits:
            return None
        return self._unwrapped(op, _linear(arithmetic.operation(op.name), forms, from_bits), bits)

    def _unwrapped(self, op: Op, form: Affine | None, bits: int) -> Affine | None:
        """The form, if the op's result in `bits` bits is the same number."""
        if form is None or not form.terms:
            # Unknowns that cancel leave a number that is exact only modulo 2**32.
            return None
        exact = bits >= 32 or "nsw" in self.module.shape(op) or form.bounds().within(_range(bits))
        return form if exact else None

    def _in_loop(self, value: Value, loop: Loop) -> Affine | None:
        """A counter, a carried value that grows by a constant, or such a value after the loop."""
        step, trips = self.constant(loop.step), self.trip_count(loop)
        if not step or step < 0 or self.is_unsigned(loop):
            return None
        last_trip = math.inf if trips is None else max(trips - 1, 0)
        trip = Affine.unknown((loop.counter, "trip"), Interval(0, last_trip))
        if value is loop.counter:
            return self._forms[loop.lower].plus(trip.times(step))
        position = value.index - (value.op is None)
        if position >= len(loop.carried) or (value.op and trips is None):
            return None
        forms = self._within_one_trip
        growth = forms.affine(loop.yielded[position]).minus(forms.affine(loop.carried[position]))
        if growth.value is None:
            return None
        elapsed = Affine(trips or 0) if value.op else trip
        form = self._forms[loop.initial[position]].plus(elapsed.times(growth.value))
        bits = self.bits(value) or 64
        return form if form.bounds().within(_range(bits)) or (bits >= 32 and form.terms) else None

    @cached_property
    def _within_one_trip(self) -> "Integers":
        return type(self)(self.module, follow_loops=False) if self._follow_loops else self

    def _opaque(self, value: Value) -> Affine:
        bits = self.bits(value)
        return Affine.unknown(value, _range(bits) if bits and bits < 32 else Interval())


def _range(bits: int) -> Interval:
    return Interval(0, 1) if bits == 1 else Interval(-(1 << bits - 1), (1 << bits - 1) - 1)


def _linear(name: str, forms: list[Affine], from_bits: int) -> Affine | None:
    if name in arithmetic.CASTS and len(forms) == 1:
        if name in arithmetic.UNSIGNED:
            return forms[0] if from_bits >= 32 or forms[0].bounds().low >= 0 else None
        return forms[0] if from_bits > 1 else None
    if len(forms) != 2:
        return None
    left, right = forms
    if name in ("addi", "subi"):
        return left.plus(right) if name == "addi" else left.minus(right)
    if name == "muli" and not (left.terms and right.terms):
        return left.times(right.constant) if left.terms else right.times(left.constant)
    if name == "shli" and not right.terms and 0 <= right.constant < min(from_bits, 32):
        return left.times(1 << right.constant)
    return None
