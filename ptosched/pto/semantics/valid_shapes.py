"""The part of a tile that an op works on, as far as the text says."""

from ptosched.ir.ops import Op, Value
from ptosched.pto.semantics.ops import allocation_of, handle
from ptosched.pto.syntax.module import Module

Size = int | Value | None
"""None where it depends on the path."""

SETS_VALID_SHAPE = "pto.set_validshape"


def valid_shape_at(module: Module, tile: Value, op: Op) -> tuple[Size, Size]:
    setters = [user for user in tile.users if user.name == SETS_VALID_SHAPE]
    if any(setter.block is not tile.block or len(setter.operands) != 3 for setter in setters):
        return None, None
    if earlier := [setter for setter in setters if setter.start < op.start]:
        _, rows, columns = max(earlier, key=lambda setter: setter.start).operands
        return rows, columns
    typed = handle(module, tile)
    if typed is None or len(typed.valid) != 2:
        return None, None
    allocation = allocation_of(module, tile.op)
    if allocation is None:
        return typed.valid[0], typed.valid[1]
    return allocation.valid_rows or typed.valid[0], allocation.valid_columns or typed.valid[1]
