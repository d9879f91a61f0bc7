"""Pointers as affine forms in bytes, and the bytes that an op reads and writes."""

from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op, Value
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.dialect.optable import footprint_bytes
from ptosched.pto.semantics.ops import offset_unit
from ptosched.pto.syntax import spelling
from ptosched.sched.instr import Access

_CASTS = ("pto.castptr", "pto.inttoptr", "pto.ptrtoint")


class Addresses(Integers):
    """The form of a pointer is its address."""

    def pointer(self, value: Value) -> spelling.PointerType | None:
        return spelling.pointer_type(self.module.type_of(value))

    def updated_pointer(self, op: Op) -> bool:
        """Whether the op is an access that returns its pointer, moved on."""
        types = self.module.result_types(op) if self.module.facts(op).memory else ()
        return bool(types and spelling.pointer_type(types[-1]))

    def accesses(self, op: Op) -> tuple[Access, ...]:
        facts = self.module.facts(op)
        if not facts.memory:
            return ()
        ordered = facts.order == "atomic" or spelling.is_volatile(self.module.header(op))
        if facts.memory == "any":
            return (Access(None, True, ordered=ordered),)
        writes = facts.memory == "write"
        pointers = [n for n, value in enumerate(op.operands) if self.pointer(value)]
        if len(pointers) != 1 or not (pointer := self.pointer(op.operands[pointers[0]])):
            return (Access(None, writes, ordered=ordered),)
        start, size = self._start(op), self._size(op, pointer)
        return (Access(pointer.space, writes, start if size else None, size, ordered),)

    def _size(self, op: Op, pointer: spelling.PointerType) -> int | None:
        table = self.module.facts(op).footprint
        if table == "element":
            return spelling.element_bytes(pointer.element)
        return (
            footprint_bytes(table, spelling.distribution(self.module.header(op))) if table else None
        )

    def _start(self, op: Op) -> Affine | None:
        parts = self._pointer_and_offset(op)
        if parts is None:
            return None
        pointer, offset, unit = parts
        if self.updated_pointer(op):
            return self.affine(pointer)
        if "POST_UPDATE" in self.module.header(op).replace("NO_POST_UPDATE", ""):
            return None
        return self.affine(pointer).plus(self.affine(offset).times(unit))

    def _pointer_and_offset(self, op: Op) -> tuple[Value, Value, int] | None:
        """For `%pointer[%offset]` and addptr: those two, and the bytes in a unit of the offset."""
        facts = self.module.facts(op)
        if not (facts.footprint or op.name == "pto.addptr"):
            return None
        for value, offset in zip(op.operands, op.operands[1:], strict=False):
            if self.pointer(value):
                unit = offset_unit(self.module, op)
                is_flat = spelling.is_flat(self.module.type_of(value))
                return (value, offset, unit) if unit and is_flat and self.bits(offset) else None
        return None

    def _moves_pointer(self, value: Value) -> tuple[Value, Value, int] | None:
        op = value.op
        if op and (
            op.name == "pto.addptr" or (value is op.results[-1] and self.updated_pointer(op))
        ):
            return self._pointer_and_offset(op)
        return None

    def _needs(self, value: Value) -> list[Value]:
        if value.op and value.op.name in _CASTS:
            return value.op.operands
        if parts := self._moves_pointer(value):
            return [parts[0], parts[1]]
        return super()._needs(value)

    def _evaluate(self, value: Value) -> Affine | None:
        if value.op and value.op.name in _CASTS:
            return self._cast(value, value.op.operands)
        if parts := self._moves_pointer(value):
            pointer, offset, unit = parts
            return self._forms[pointer].plus(self._forms[offset].times(unit))
        return super()._evaluate(value)

    def _cast(self, result: Value, operands: list[Value]) -> Affine | None:
        """Only a cast that can lose no bits and stays in one space keeps the address."""
        ends = [result, *operands]
        spaces = {pointer.space for value in ends if (pointer := self.pointer(value))}
        is_wide = all(self.pointer(value) or self.bits(value) == 64 for value in ends)
        is_flat = all(spelling.is_flat(self.module.type_of(value)) for value in ends)
        fits = len(operands) == len(spaces) == 1 and is_wide and is_flat
        return self._forms[operands[0]] if fits else None
