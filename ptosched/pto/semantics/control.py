"""Counted loops and two-way branches, with their parts named."""

from typing import NamedTuple

from ptosched.ir.ops import Block, Op, Value


class Loop(NamedTuple):
    """An `scf.for`. `carried`, `initial` and `yielded` run in step, and so do `op.results`."""

    op: Op
    body: Block
    counter: Value
    lower: Value
    upper: Value
    step: Value
    carried: list[Value]
    initial: list[Value]
    yielded: list[Value]


class Branch(NamedTuple):
    """An `scf.if`."""

    op: Op
    condition: Value
    then: Block
    otherwise: Block | None


def yielded(block: Block) -> list[Value]:
    """What the block hands to the op around it."""
    return block.ops[-1].operands if block.ops and block.ops[-1].name == "scf.yield" else []


def loop_of(op: Op | None) -> Loop | None:
    """None for any other op, and for an `scf.for` whose parts do not match up."""
    if op is None or op.name != "scf.for" or len(blocks := op.blocks()) != 1:
        return None
    body, initial = blocks[0], op.operands[3:]
    if len(op.operands) < 3 or not len(initial) == len(body.arguments) - 1 == len(yielded(body)):
        return None
    counter, *carried = body.arguments
    lower, upper, step = op.operands[:3]
    return Loop(op, body, counter, lower, upper, step, carried, initial, yielded(body))


def branch_of(op: Op | None) -> Branch | None:
    if op is None or op.name != "scf.if" or len(op.operands) != 1:
        return None
    arms = op.blocks()
    if len(arms) != len(op.regions) or len(arms) not in (1, 2):
        return None
    return Branch(op, op.operands[0], arms[0], arms[1] if len(arms) == 2 else None)
