"""Where each access may lie, as far as that can be told before the run."""

import math
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from ptosched.ir.affine import Affine, Interval, Unknown
from ptosched.ir.ops import Op, Value
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.memory import views
from ptosched.pto.memory.places import Place, Use, anywhere_in
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.semantics import arithmetic, flow

_MAX_ALTERNATIVES = 16
_MAX_DEPTH = 20
_QUOTIENTS = ("divsi", "divui", "floordivsi", "shrsi", "shrui")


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


class _Forms(Integers):
    """Also follows the remainders, quotients and clamps that pick slots and windows."""

    def _evaluate(self, value: Value) -> Affine | None:
        form, op = super()._evaluate(value), value.op
        name = arithmetic.operation(op.name) if op else ""
        if form or not op or name not in arithmetic.FOLDED or not op.operands:
            return form
        forms = [self.affine(operand) for operand in op.operands]
        if (
            min(self.bits(op.operands[-1]) or 0, 32 if name == "cmpi" else self.bits(value) or 0)
            < 32
        ):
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
        return None if right.terms else _divided(name, left, right.constant)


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
    right += name == "andi"
    if right <= 0:
        return None
    natural, power_of_two = left.bounds().low >= 0, right & (right - 1) == 0
    if (name in ("remui", "andi") and power_of_two) or (name in ("remui", "remsi") and natural):
        return derived("rem", left, Affine(right))
    return derived("div", left, Affine(right)) if name in _QUOTIENTS and natural else None


class Addresses:
    """A value that a loop or a branch hands on may be in any of several places."""

    def __init__(self, kernel: Kernel, function: Op) -> None:
        self._kernel = kernel
        self._function = function
        self._forms = _Forms(kernel.module)
        self._places: dict[Value, list[Place]] = {}
        self._chosen: Place | None = None
        ops = list(function.walk())
        self._rebound = _rebound(ops)
        self._started: set[Value] = set()
        self._has_loop_registers = any(op.name.startswith("pto.set_loop_size_") for op in ops)
        for op in ops:
            # In the order of the text, so that no chain of views is followed by recursion.
            for result in op.results:
                if not op.regions and kernel.handle(result):
                    self._alternatives(result)

    def touched(self, use: Use, repeated: bool) -> list[Place]:
        """`repeated` is for a copy that obeys the loop registers."""
        found = []
        for self._chosen in self._alternatives(use.operand) if use.operand else [None]:  # noqa: B020
            place = use.touched(self)
            found.append(place.anywhere() if repeated and self._has_loop_registers else place)
        return found

    def number(self, value: Value) -> Affine:
        return self._forms.affine(value)

    def known(self, value: Value) -> int | None:
        return self._forms.constant(value)

    def product(self, left: Affine, right: Affine) -> Affine:
        return derived("mul", left, right) or Affine.unknown(object(), Interval())

    def guess(self, value: Value, part: Hashable, likely: int) -> Affine:
        return Affine.unknown((value, part), Interval())

    def place(self, value: Value) -> Place:
        assert self._chosen
        return self._chosen

    def _alternatives(self, value: Value) -> list[Place]:
        if value not in self._started and value not in self._rebound:
            self._started.add(value)
            self._places[value] = list(dict.fromkeys(self._locate(value)))
        return self._places.get(value) or [self._unknown(value)]

    def _unknown(self, value: Value) -> Place:
        handle = self._kernel.handle(value)
        return anywhere_in(handle.space if handle else "gm")

    def _source(self, value: Value) -> Value | None:
        operands = value.op.operands if value.op else ()
        return next((operand for operand in operands if self._kernel.handle(operand)), None)

    def _view_of(self, value: Value) -> Value | None:
        """The value in whose allocation this one lies."""
        is_view = value.op and value.op.name not in ("func.call", "pto.tassign")
        return self._source(value) if is_view else None

    def _locate(self, value: Value) -> list[Place]:
        kernel, handle = self._kernel, self._kernel.handle(value)
        if handle is None or flow.merged(kernel.module, value) is not None:
            return self._merged(value)
        if value.op is None:
            is_argument = value.block.parent is self._function and handle.space == "gm"
            separate = is_argument and not kernel.may_alias(value)
            return [views.outside_place(value, handle, self, separate)]
        source = self._source(value)
        if value.op.name == "func.call" or (source and value.op.regions):
            return [self._unknown(value)]
        found = []
        for self._chosen in self._alternatives(source) if source else [None]:  # noqa: B020
            found.append(views.result_place(kernel.module, value, handle, self))
        return found

    def _merged(self, value: Value) -> list[Place]:
        """A source that is not placed yet comes round a loop, and may be anywhere in its own."""
        found: dict[Place, None] = {}
        pending, seen = [(value, False)], set()
        while pending:
            if (item := pending.pop()) in seen:
                continue
            seen.add(item)
            current, moved = item
            sources = flow.merged(self._kernel.module, current)
            if sources is not None:
                pending += [(source, moved) for source in sources]
            elif current not in self._places and (source := self._view_of(current)):
                pending.append((source, True))
            elif self._kernel.handle(current):
                own = self._alternatives(current)
                found.update((_timeless(p.anywhere() if moved else p), None) for p in own)
        return list(found) if 0 < len(found) <= _MAX_ALTERNATIVES else [self._unknown(value)]


def _rebound(ops: list[Op]) -> set[Value]:
    """`tassign` moves the tile that it is given, and so the results of others on that tile."""
    assigns = [op for op in ops if op.name == "pto.tassign" and op.operands]
    counts = Counter(op.operands[0] for op in assigns)
    shared = (op for op in assigns if counts[op.operands[0]] > 1)
    return {*counts, *(result for op in shared for result in op.results)}


def _timeless(place: Place) -> Place:
    """The place without its unknowns, which may have had other values when it was made."""
    if place.allocation and place.allocation[0].terms:
        place = place._replace(allocation=None)
    forms = [place.offset, *(form for axis in place.axes or () for form in axis if form)]
    return place.anywhere()._replace(offset=Affine()) if any(f.terms for f in forms) else place


def defined_by(unknown: Unknown) -> Value | None:
    """The value that an unknown is, or belongs to."""
    identity = unknown.identity
    value = identity[0] if isinstance(identity, tuple) else identity
    return value if isinstance(value, Value) else None
