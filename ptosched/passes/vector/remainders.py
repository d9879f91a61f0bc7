"""Loops that share one run-time count: an unrolled loop, and the one that runs its remainder.

    %rest = arith.remui %span, %c256
    %split = arith.subi %top, %rest
    scf.for %i = %c0 to %split step %c256 { four trips }
    scf.for %i = %split to %n step %c64 { one trip }

Of 11 trips, the first loop makes 2 and the second 3. The pair is known by its text alone, so
that a kernel gets the same figures when it is read again.
"""

from collections.abc import Callable, Iterator
from functools import partial

from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.control import Loop, loop_of


def trip_shares(constants: Constants, block: Block) -> Iterator[tuple[Op, Callable[[int], int]]]:
    """For each such loop of the block, its own trips as a function of the count that they share."""
    chains: list[list[Loop]] = []
    for loop in filter(None, map(loop_of, block.ops)):
        if chains and _runs_remainder(constants, chains[-1][-1], loop):
            chains[-1].append(loop)
        else:
            chains.append([loop])
    for chain in (chain for chain in chains if len(chain) > 1):
        steps = [constants.constant(loop.step) or 1 for loop in chain]
        for position, loop in enumerate(chain):
            yield loop.op, partial(_share, steps, position)


def _share(steps: list[int], position: int, trips: int) -> int:
    """`trips` counts steps of the last loop."""
    span = trips * steps[-1]
    for step in steps[:position]:
        span %= step
    return span // steps[position]


def _runs_remainder(constants: Constants, main: Loop, loop: Loop) -> bool:
    long_step, step = constants.constant(main.step) or 0, constants.constant(loop.step) or 0
    if loop.lower is not main.upper or long_step <= 0 or step <= 0:
        return False
    rest = _right_operand(main.upper, "subi")
    divisor = _right_operand(rest, "remui", "remsi") if rest else None
    return divisor is not None and constants.constant(divisor) == long_step


def _right_operand(value: Value, *operations: str) -> Value | None:
    op = value.op
    matches = op and arithmetic.operation(op.name) in operations and len(op.operands) == 2
    return op.operands[1] if op and matches else None
