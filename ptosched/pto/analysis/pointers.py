"""Where each access may lie, as far as that can be told before the run."""

from collections import Counter
from collections.abc import Hashable

from ptosched.ir.affine import Affine, Interval
from ptosched.ir.ops import Op, Value
from ptosched.pto.analysis.integers import Integers, derived
from ptosched.pto.memory import views
from ptosched.pto.memory.regions import MemoryRegion, Use, anywhere_in
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.semantics import control

_MAX_ALTERNATIVES = 16


class Addresses:
    """A value that a loop or a branch hands on may be in any of several places."""

    def __init__(self, kernel: Kernel, function: Op) -> None:
        self._kernel = kernel
        self._function = function
        self.integers = Integers(kernel.module, nonlinear=True)
        self._places: dict[Value, list[MemoryRegion]] = {}
        self._chosen: MemoryRegion | None = None
        ops = list(function.walk())
        self._rebound = _rebound(ops)
        self._started: set[Value] = set()
        self._has_loop_registers = any(op.name.startswith("pto.set_loop_size_") for op in ops)
        for op in ops:
            # In the order of the text, so that no chain of views is followed by recursion.
            for result in op.results:
                if not op.regions and kernel.handle(result):
                    self._alternatives(result)

    def touched(self, use: Use, repeated: bool) -> list[MemoryRegion]:
        """`repeated` is for a copy that obeys the loop registers."""
        found = []
        for self._chosen in self._alternatives(use.operand) if use.operand else [None]:  # noqa: B020
            place = use.touched(self)
            found.append(place.anywhere() if repeated and self._has_loop_registers else place)
        return found

    def number(self, value: Value) -> Affine:
        return self.integers.affine(value)

    def known(self, value: Value) -> int | None:
        return self.integers.constant(value)

    def product(self, left: Affine, right: Affine) -> Affine:
        return derived("mul", left, right) or Affine.unknown(object(), Interval())

    def guess(self, value: Value, part: Hashable, likely: int) -> Affine:
        return Affine.unknown((value, part), Interval())

    def place(self, value: Value) -> MemoryRegion:
        assert self._chosen
        return self._chosen

    def _alternatives(self, value: Value) -> list[MemoryRegion]:
        if value not in self._started and value not in self._rebound:
            self._started.add(value)
            self._places[value] = list(dict.fromkeys(self._locate(value)))
        return self._places.get(value) or [self._unknown(value)]

    def _unknown(self, value: Value) -> MemoryRegion:
        handle = self._kernel.handle(value)
        return anywhere_in(handle.space if handle else "gm")

    def _source(self, value: Value) -> Value | None:
        operands = value.op.operands if value.op else ()
        return next((operand for operand in operands if self._kernel.handle(operand)), None)

    def _view_of(self, value: Value) -> Value | None:
        """The value in whose allocation this one lies."""
        is_view = value.op and value.op.name not in ("func.call", "pto.tassign")
        return self._source(value) if is_view else None

    def _locate(self, value: Value) -> list[MemoryRegion]:
        kernel, handle = self._kernel, self._kernel.handle(value)
        if handle is None or control.merged(kernel.module, value) is not None:
            return self._advanced(value) or self._merged(value)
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

    def _advanced(self, value: Value) -> list[MemoryRegion]:
        """A pointer into local memory that a loop moves on by a constant in each trip."""
        handle = self._kernel.handle(value)
        if not (handle and handle.kind == "pointer" and handle.space != "gm" and handle.element):
            return []
        address = self.integers.affine(value)
        if any(unknown.identity is value for unknown, _ in address.terms):
            return []
        return [MemoryRegion(handle.space, None, address, handle.element, ())]

    def _merged(self, value: Value) -> list[MemoryRegion]:
        """A source that is not placed yet comes round a loop, and may be anywhere in its own."""
        found: dict[MemoryRegion, None] = {}
        pending, seen = [(value, False)], set()
        while pending:
            if (item := pending.pop()) in seen:
                continue
            seen.add(item)
            current, moved = item
            sources = control.merged(self._kernel.module, current)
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


def _timeless(place: MemoryRegion) -> MemoryRegion:
    """The place without its unknowns, which may have had other values when it was made."""
    if place.allocation and place.allocation[0].terms:
        place = place._replace(allocation=None)
    forms = [place.offset, *(form for axis in place.axes or () for form in axis if form)]
    return place.anywhere()._replace(offset=Affine()) if any(f.terms for f in forms) else place
