"""Integer constants, and what plain arithmetic makes of them. Checkers may use this too."""

import math

from ptosched.ir.affine import Affine, Interval
from ptosched.ir.ops import Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.control import Loop
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module

CORE_NUMBERS = {
    "pto.get_block_idx": Interval(0, math.inf),
    "pto.get_block_num": Interval(1, math.inf),
    "pto.get_subblock_idx": Interval(0, 1),
    "pto.get_subblock_num": Interval(1, 2),
}
"""An index is also less than its count (PTOAS, docs/isa/micro-isa/18-special-scalar.md)."""

_MAX_TERMS = 16
_MAX_FACTOR = 2**63


class Constants:
    """A subclass follows more values by extending `_needs` and `_evaluate`."""

    def __init__(self, module: Module) -> None:
        self.module = module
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

    def length(self, loop: Loop) -> int | None:
        """From bound to bound, if both are constants or one is the other plus a constant."""
        ends, adder = [loop.upper], loop.upper.op
        if adder and arithmetic.operation(adder.name) == "addi":
            ends = adder.operands
        length = self.affine(loop.lower).times(-1)
        for value in ends:
            length = length.plus(self.affine(value))
        return length.value

    def is_unsigned(self, loop: Loop) -> bool:
        return "unsigned" in self.module.shape(loop.op)

    def bits(self, value: Value) -> int | None:
        return spelling.integer_bits(self.module.type_of(value))

    def _needs(self, value: Value) -> list[Value]:
        """The values whose forms `_evaluate` reads."""
        op = value.op
        return op.operands if op and arithmetic.operation(op.name) in arithmetic.FOLDED else []

    def _evaluate(self, value: Value) -> Affine | None:
        op = value.op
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
        if not bits or not from_bits or any(form.terms for form in forms):
            return None
        folded = arithmetic.fold(name, header, [form.constant for form in forms], from_bits, bits)
        return None if folded is None else Affine(folded)

    def _opaque(self, value: Value) -> Affine:
        return Affine.unknown(value, Interval())


def _is_small(form: Affine) -> bool:
    factors = (abs(factor) for _, factor in form.terms)
    return len(form.terms) <= _MAX_TERMS and max((abs(form.constant), *factors)) <= _MAX_FACTOR
