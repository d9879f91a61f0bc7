"""The one model of integers and pointers: affine forms over unknowns, each with its range.

    scf.for %i = %c0 to %c256 step %c64 {      %i = 64 * trip, for a trip from 0 to 3
      %p = pto.addptr %base, %i : <f32, ub>    %p = %base + 256 * trip, in bytes

A constant is exact. A form with unknowns is exact modulo 2**32, which is enough to tell two
addresses apart; narrower arithmetic is followed only where it provably does not wrap.
"""

import math
from functools import cached_property
from typing import NamedTuple

from ptosched.ir.affine import Affine, Interval, Unknown
from ptosched.ir.ops import Op, Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.constants import CORE_NUMBERS, Constants
from ptosched.pto.semantics.control import Loop, loop_of
from ptosched.pto.semantics.ops import PointerAccess, access_of
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module

_MAX_DEPTH = 20
_QUOTIENTS = ("divsi", "divui", "floordivsi", "shrsi", "shrui")
_POINTER_CASTS = ("pto.castptr", "pto.inttoptr", "pto.ptrtoint")


class Integers(Constants):
    """The form of a pointer is its address.

    `nonlinear` also follows the remainders, quotients and clamps that pick slots and windows, as
    `Derived` unknowns. A pass leaves it off if its checker cannot follow them.
    """

    def __init__(self, module: Module, nonlinear: bool = False, follow_loops: bool = True) -> None:
        super().__init__(module)
        self._nonlinear, self._follow_loops = nonlinear, follow_loops

    def range(self, value: Value) -> Interval:
        return self.affine(value).bounds()

    def less(self, left: Value, right: Value) -> bool | None:
        """As signed numbers, where nothing wraps. None if it depends on the run."""
        holds = _simplified("lt", self.affine(left), self.affine(right))
        return None if holds is None else bool(holds.constant)

    def address(self, access: PointerAccess) -> Affine | None:
        """Of the first byte that a load or a store touches."""
        if not self._is_followed(access):
            return None
        if access.returns_pointer:
            return self.affine(access.pointer)
        if access.updates_in_place:
            return None
        return self.affine(access.pointer).plus(self.affine(access.offset).times(access.unit or 0))

    def _is_followed(self, access: PointerAccess) -> bool:
        pointer = self.module.type_of(access.pointer)
        is_plain = spelling.pointer_type(pointer) and spelling.is_flat(pointer)
        return bool(is_plain and access.unit and self.bits(access.offset))

    def _advance_to(self, value: Value) -> PointerAccess | None:
        """The `addptr`, or the load or store, that returns this pointer."""
        op = value.op
        if op and (op.name == "pto.addptr" or self.module.facts(op).footprint):
            access = access_of(self.module, op)
            if access and access.advanced is value and self._is_followed(access):
                return access
        return None

    def _needs(self, value: Value) -> list[Value]:
        if loop := loop_of(value.op or value.block.parent):
            position = value.index if value.op else value.index - 1
            initial = loop.initial[position : position + 1] if position >= 0 else []
            return [loop.lower, loop.upper, loop.step, *initial]
        if value.op and value.op.name in _POINTER_CASTS:
            return value.op.operands
        if access := self._advance_to(value):
            return [access.pointer, access.offset]
        return super()._needs(value)

    def _evaluate(self, value: Value) -> Affine | None:
        op = value.op
        if loop := loop_of(op or value.block.parent):
            return self._in_loop(value, loop) if self._follow_loops or op else None
        if op is None:
            return None
        if op.name in _POINTER_CASTS:
            return self._cast(value, op.operands)
        forms = [self._forms[operand] for operand in self._needs(value)]
        if access := self._advance_to(value):
            return forms[0].plus(forms[1].times(access.unit or 0))
        form = self._arithmetic(op, value, forms)
        if form is None and self._nonlinear and forms:
            return self._derived(op, value, forms)
        return form

    def _arithmetic(self, op: Op, value: Value, forms: list[Affine]) -> Affine | None:
        if not any(form.terms for form in forms):
            return super()._evaluate(value)
        bits, from_bits = self.bits(value), self.bits(op.operands[-1])
        if not bits or not from_bits:
            return None
        return self._unwrapped(op, _linear(arithmetic.operation(op.name), forms, from_bits), bits)

    def _derived(self, op: Op, value: Value, forms: list[Affine]) -> Affine | None:
        name = arithmetic.operation(op.name)
        measured = [op.operands[-1]] if name == "cmpi" else [op.operands[-1], value]
        if any((self.bits(one) or 0) < 32 for one in measured):
            return None
        if name == "select" and len(forms) == 3:
            return derived("select", *forms)
        if len(forms) != 2:
            return None
        left, right = forms
        if name == "cmpi":
            return _compared(arithmetic.predicate(self.module.header(op)), left, right)
        if name in ("maxsi", "minsi", "muli"):
            return derived(name[:3], left, right)
        if name in ("maxui", "minui") and min(left.bounds().low, right.bounds().low) >= 0:
            return derived(name[:3], left, right)
        return None if right.terms else _divided(name, left, right.constant)

    def _cast(self, result: Value, operands: list[Value]) -> Affine | None:
        """Only a cast that can lose no bits and stays in one space keeps the address."""
        types = [self.module.type_of(value) for value in (result, *operands)]
        spaces = {pointer.space for text in types if (pointer := spelling.pointer_type(text))}
        is_wide = all(spelling.pointer_type(t) or spelling.integer_bits(t) == 64 for t in types)
        fits = len(operands) == len(spaces) == 1 and is_wide and all(map(spelling.is_flat, types))
        return self._forms[operands[0]] if fits else None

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
        if step is None and value is loop.counter and self._nonlinear:
            return self._with_unknown_step(loop)
        if not step or step < 0 or self.is_unsigned(loop):
            return None
        last_trip = math.inf if trips is None else max(trips - 1, 0)
        trip = Affine.unknown((loop.counter, "trip"), Interval(0, last_trip))
        if value is loop.counter:
            return self._forms[loop.lower].plus(trip.times(step))
        position = value.index if value.op else value.index - 1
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

    def _with_unknown_step(self, loop: Loop) -> Affine:
        """A step is positive, so each trip moves the counter by one or more of its units."""
        step = self._forms[loop.step]
        unit = math.gcd(step.constant, *(factor for _, factor in step.terms))
        travelled = Affine.unknown((loop.counter, "units"), Interval(0, math.inf))
        return self._forms[loop.lower].plus(travelled.times(unit))

    @cached_property
    def _within_one_trip(self) -> "Integers":
        return Integers(self.module, self._nonlinear, False) if self._follow_loops else self

    def _opaque(self, value: Value) -> Affine:
        if self._nonlinear and value.op and value.op.name in CORE_NUMBERS:
            return Affine.unknown(value, CORE_NUMBERS[value.op.name])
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


def _compared(predicate: str, left: Affine, right: Affine) -> Affine | None:
    natural = min(left.bounds().low, right.bounds().low) >= 0
    if not predicate or (predicate[0] == "u" and not natural):
        return None
    relation = predicate[-2:]
    if relation in ("gt", "le"):
        left, right = right, left
    holds = derived("eq" if relation in ("eq", "ne") else "lt", left, right)
    return Affine(1).minus(holds) if holds and relation in ("ne", "le", "ge") else holds


def _divided(name: str, left: Affine, right: int) -> Affine | None:
    if name.startswith("shr") and 0 <= right < 32:
        right = 1 << right
    if name == "andi":
        right += 1
    if right <= 0:
        return None
    natural, power_of_two = left.bounds().low >= 0, right & (right - 1) == 0
    if (name in ("remui", "andi") and power_of_two) or (name in ("remui", "remsi") and natural):
        return derived("rem", left, Affine(right))
    return derived("div", left, Affine(right)) if name in _QUOTIENTS and natural else None


class Derived(NamedTuple):
    """The identity of an unknown that is a function of other numbers."""

    operation: str
    """rem or div, which round down and take a positive constant; mul, max or min; eq or lt, which
    give 0 or 1; or select."""
    operands: tuple[Affine, ...]
    depth: int


def derived(operation: str, *operands: Affine) -> Affine | None:
    """None where that would be nested too deeply."""
    if (simple := _simplified(operation, *operands)) is not None:
        return simple
    inner = (unknown.identity for form in operands for unknown, _ in form.terms)
    depth = 1 + max((one.depth for one in inner if isinstance(one, Derived)), default=0)
    bounds = _bounds(operation, operands[-2].bounds(), operands[-1].bounds())
    if depth > (_MAX_DEPTH if operation == "select" else _MAX_DEPTH // 3):
        return None
    return Affine.unknown(Derived(operation, operands, depth), bounds)


def _simplified(operation: str, *operands: Affine) -> Affine | None:
    left, right = operands[-2:]
    a, b = left.bounds(), right.bounds()
    if operation == "select":
        condition = operands[0].value
        return None if condition is None else left if condition else right
    if operation in ("eq", "lt"):
        low, high = left.minus(right).bounds()
        if operation == "lt":
            return Affine(int(high < 0)) if high < 0 or low >= 0 else None
        return Affine(int(low == 0 == high)) if low == high or not low <= 0 <= high else None
    if operation == "mul" and not (left.terms and right.terms):
        return left.times(right.constant) if left.terms else right.times(left.constant)
    if operation in ("max", "min") and (a.low >= b.high or b.low >= a.high):
        return left if (a.low >= b.high) == (operation == "max") else right
    if operation in ("rem", "div") and all(f % right.constant == 0 for _, f in left.terms):
        whole, rest = divmod(left.constant, right.constant)
        terms = frozenset((unknown, factor // right.constant) for unknown, factor in left.terms)
        return Affine(rest) if operation == "rem" else Affine(whole, terms)
    return None


def _bounds(operation: str, a: Interval, b: Interval) -> Interval:
    if operation == "select":
        return a.hull(b)
    if operation in ("eq", "lt"):
        return Interval(0, 1)
    if operation == "rem":
        return Interval(0, b.low - 1)
    if operation == "div":
        return Interval(*(end if math.isinf(end) else end // b.low for end in a))
    if operation == "mul":
        return (
            Interval(0, a.high * b.high if a.high and b.high else 0)
            if min(a.low, b.low) >= 0
            else Interval()
        )
    choose = max if operation == "max" else min
    return Interval(choose(a.low, b.low), choose(a.high, b.high))


def defined_by(unknown: Unknown) -> Value | None:
    """The value that an unknown is, or belongs to."""
    identity = unknown.identity
    value = identity[0] if isinstance(identity, tuple) else identity
    return value if isinstance(value, Value) else None
