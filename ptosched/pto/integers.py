"""Integer values as affine forms: constants folded, loop counters and their followers related.

A constant is exact. A form with unknowns is exact modulo 2**32, which is enough to tell two
addresses apart; narrower arithmetic is followed only where it provably does not wrap.
"""

import math
from functools import cached_property

from ptosched.ir.affine import Affine, Interval
from ptosched.ir.ops import Op, Value
from ptosched.pto import arithmetic, syntax
from ptosched.pto.control import Loop, loop_of
from ptosched.pto.module import Module

_MAX_TERMS = 16
_MAX_FACTOR = 2**63


class Integers:
    def __init__(self, module: Module, follow_loops: bool = True) -> None:
        self.module = module
        self._follow_loops = follow_loops
        self._forms: dict[Value, Affine] = {}
        self._started: set[Value] = set()

    def constant(self, value: Value) -> int | None:
        """The value as a signed number (an i1 is 0 or 1), if it is known before the run."""
        return self.affine(value).value

    def affine(self, value: Value) -> Affine:
        """A value that cannot be followed is an unknown, whose identity is the value."""
        forms, pending = self._forms, [value]
        while pending:
            current = pending[-1]
            if current not in forms and current not in self._started:
                self._started.add(current)
                pending += [needed for needed in self._needs(current) if needed not in forms]
            elif pending.pop() not in forms:
                # A form that is missing here belongs to a cycle, in code that cannot be reached.
                ready = all(needed in forms for needed in self._needs(current))
                form = self._evaluate(current) if ready else None
                forms[current] = form if form and _is_small(form) else self._opaque(current)
        return forms[value]

    def trip_count(self, loop: Loop) -> int | None:
        span = self.constant(loop.upper), self.constant(loop.lower)
        step = self.constant(loop.step)
        if span[0] is None or span[1] is None or not step or step < 0 or self.is_unsigned(loop):
            return None
        return max(0, -((span[1] - span[0]) // step))

    def is_unsigned(self, loop: Loop) -> bool:
        return "unsigned" in self.module.shape(loop.op)

    def bits(self, value: Value) -> int | None:
        return syntax.integer_bits(self.module.type_of(value))

    def _needs(self, value: Value) -> list[Value]:
        """The values whose forms `_evaluate` reads."""
        op = value.op
        if loop := loop_of(op or value.block.parent):
            position = value.index - (op is None)
            initial = loop.initial[position : position + 1] if position >= 0 else []
            return [loop.lower, loop.upper, loop.step, *initial]
        return op.operands if op and arithmetic.operation(op.name) in arithmetic.FOLDED else []

    def _evaluate(self, value: Value) -> Affine | None:
        op = value.op
        if loop := loop_of(op or value.block.parent):
            return self._in_loop(value, loop) if self._follow_loops or op else None
        name = arithmetic.operation(op.name) if op else ""
        if not op or (name != "constant" and name not in arithmetic.FOLDED):
            return None
        header = self.module.header(op)
        bits = self.bits(value)
        if name == "constant":
            number = arithmetic.literal(header)
            bits = bits or int(any(word in header for word in ("true", "false")))
            return Affine(arithmetic.signed(number, bits)) if bits and number is not None else None
        forms = [self._forms[operand] for operand in op.operands]
        from_bits = self.bits(op.operands[-1]) if op.operands else None
        if not bits or not from_bits:
            return None
        if any(form.terms for form in forms):
            return self._unwrapped(op, _linear(name, forms, from_bits), bits)
        folded = arithmetic.fold(name, header, [form.constant for form in forms], from_bits, bits)
        return None if folded is None else Affine(folded)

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


def _is_small(form: Affine) -> bool:
    factors = (abs(factor) for _, factor in form.terms)
    return len(form.terms) <= _MAX_TERMS and max((abs(form.constant), *factors)) <= _MAX_FACTOR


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
