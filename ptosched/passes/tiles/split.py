"""Gives each user of a tile that holds several values in turn an allocation of its own.

Kernels written by hand allocate a few tiles once and fill them again and again. An allocation is
the unit that moves, so those values could never part.

    %a = alloc_tile addr = 0            %a_1 = alloc_tile addr = 0; tload -> %a_1
    tload -> %a                         %a_2 = alloc_tile addr = 0; tstore %a_2
    tstore %a                           %a_3 = alloc_tile addr = 0; tload -> %a_3
    tload -> %a
"""

from ptosched.ir.ops import Op, Value
from ptosched.ir.source import Source
from ptosched.passes.tiles.statements import Statements
from ptosched.pto.semantics.valid_shapes import SETS_VALID_SHAPE
from ptosched.pto.syntax.rewriter import Operand, Rewriter


def split_allocations(code: Statements) -> Source:
    rewriter = Rewriter(code.module)
    for tile in code.extents:
        users, anchor = list(dict.fromkeys(tile.users)), code.anchor(tile)
        if not anchor or anchor.op is not tile.op or anchor.op.name != "pto.alloc_tile":
            continue
        if any(user.regions or user.name == SETS_VALID_SHAPE for user in users):
            continue
        if sum(_starts_a_value(code, user, tile) for user in users) < 2:
            continue
        for user in users:
            mapping: dict[Value, Operand] = {}
            rewriter.before(user).clone(anchor.op, mapping, "_own")
            for position, operand in enumerate(user.operands):
                if operand is tile:
                    rewriter.set_operand(user, position, mapping[tile])
    return rewriter.source()


def _starts_a_value(code: Statements, op: Op, tile: Value) -> bool:
    touches = [touch for touch in code.touches.get(op, ()) if touch.tile is tile]
    return any(touch.replaces for touch in touches) and not any(touch.reads for touch in touches)
