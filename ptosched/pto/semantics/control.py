"""Loops and branches with their parts named, and the values that flow through them."""

import re
from typing import NamedTuple

from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.syntax.module import Module

_SUCCESSOR = re.compile(r"(\^[\w$.-]+)\s*(?:\(([^()]*)\))?")

LOWER, UPPER, STEP, FIRST_INITIAL = range(4)
"""The positions of a loop's operands, for those who change them."""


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


def handed_on(block: Block) -> list[Value]:
    """What the block's terminator gives to the op around it."""
    last = block.ops[-1] if block.ops else None
    if last and last.name == "scf.condition":
        return last.operands[1:]
    return last.operands if last and last.name in ("scf.yield", "pto.yield", "func.return") else []


def successors(module: Module, jump: Op) -> list[tuple[Block, list[Value]]]:
    """Where a `cf` op may go, each with its arguments."""
    parent = jump.parent
    blocks = {block.label: block for block in parent.blocks()} if parent else {}
    found = [f for f in _SUCCESSOR.findall(module.shape(jump)) if f[0] in blocks]
    remaining = jump.operands if jump.name == "cf.br" else jump.operands[1:]
    targets = []
    for label, _ in found:
        count = len(blocks[label].arguments)
        targets.append((blocks[label], remaining[:count]))
        remaining = remaining[count:]
    return targets


def merged(module: Module, value: Value) -> list[Value] | None:
    """The values of which this is one, depending on the path. None if it is made afresh."""
    op = value.op
    if op is None:
        return _argument_sources(module, value)
    if arithmetic.operation(op.name) == "select":
        return op.operands[1:]
    if not op.regions:
        return None
    blocks = op.blocks()[:1] if op.name == "scf.while" else op.blocks()
    lists = [handed_on(block) for block in blocks]
    if op.name == "scf.for":
        lists.append(op.operands[3:])
    return _column(lists, value.index)


def _argument_sources(module: Module, value: Value) -> list[Value] | None:
    block, parent = value.block, value.block.parent
    if parent is None:
        return None
    blocks = parent.blocks()
    if parent.name == "scf.for":
        carried = [parent.operands[3:], handed_on(block)]
        return _column(carried, value.index - 1) if value.index else None
    if parent.name == "scf.while":
        first = block is blocks[0]
        lists = [parent.operands, handed_on(blocks[-1])] if first else [handed_on(blocks[0])]
        return _column(lists, value.index)
    if block is not blocks[0]:
        jumps = (other.ops[-1] for other in blocks if other.ops)
        edges = (edge for jump in jumps for edge in successors(module, jump))
        return _column([given for target, given in edges if target is block], value.index)
    captures = module.facts(parent).vector_scope
    return _column([parent.operands], value.index) if captures else None


def _column(lists: list[list[Value]], index: int) -> list[Value] | None:
    return [values[index] for values in lists if index < len(values)] or None
