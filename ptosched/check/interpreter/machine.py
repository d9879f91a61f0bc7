"""Runs the control flow and the integers of a function, and hands every other op to a core."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.semantics import arithmetic, control
from ptosched.pto.semantics.control import Loop, loop_of

Datum = Any
"""An integer is an `int`. The core has its own kinds for all else."""
Values = dict[Value, Datum]
Action = Callable[[Values], None]

_CASE = re.compile(r"\bcase\s+(-?\d{1,18})")
_MAX_CALL_DEPTH = 8


class TooLongError(Exception):
    pass


class CannotRunError(Exception):
    """With these inputs, or with any."""

    def __init__(self, op: Op | None) -> None:
        assert op
        self.op = op


class Limits(NamedTuple):
    ops: int
    trips: int | None = None
    """Where loops outside vector scopes stop early."""
    forced: Mapping[int, int] = {}
    """The arm of a branch, or the fewest trips of a loop, by its place in the user's file."""
    whole: Container[int] = ()
    """The loops that never stop early, by the same places."""


class Machine:
    """Each block is turned into a list of actions once, and can then be run on many inputs."""

    def __init__(self, kernel: Kernel, action_of: Callable[[Op], Action | None]) -> None:
        self._kernel, self._module = kernel, kernel.module
        self._action_of = action_of
        self._blocks: dict[Block, list[Action]] = {}
        self._limits = Limits(0)
        self._ops_left = self._calls = 0
        self.entered: set[Block] = set()
        """The blocks that some run has reached."""

    def run(self, function: Op, arguments: Sequence[Datum], limits: Limits) -> list[Datum]:
        self._limits, self._ops_left, self._calls = limits, limits.ops, 0
        return self._region(function.blocks()[0], arguments, {})

    @property
    def ops_run(self) -> int:
        return self._limits.ops - self._ops_left

    def origin(self, op: Op) -> int:
        return self._module.source.origin(op.name_start)

    def _region(self, block: Block, arguments: Sequence[Datum], values: Values) -> list[Datum]:
        while True:
            if block not in self._blocks:
                self._blocks[block] = list(filter(None, map(self._action, block.ops)))
            self.entered.add(block)
            self._ops_left -= len(block.ops) + 1
            if self._ops_left < 0:
                raise TooLongError
            values.update(zip(block.arguments, arguments, strict=False))
            for action in self._blocks[block]:
                action(values)
            last = block.ops[-1] if block.ops else None
            if not (last and last.name.startswith("cf.")):
                return [values[value] for value in control.handed_on(block)]
            targets = control.successors(self._module, last)
            arm = 1 if last.name == "cf.cond_br" and not _number(last, values, 0) else 0
            if arm >= len(targets):
                raise CannotRunError(last)
            block, arguments = targets[arm][0], [values[value] for value in targets[arm][1]]

    def _action(self, op: Op) -> Action | None:
        if self._module.facts(op).terminates:
            return None
        if run := self._compound(op):
            return lambda values: values.update(zip(op.results, run(values), strict=False))
        return self._integer(op) or self._action_of(op)

    def _compound(self, op: Op) -> Callable[[Values], Sequence[Datum]] | None:
        if loop := loop_of(op):
            in_scope = any(self._module.facts(outer).vector_scope for outer in op.ancestors())
            return partial(self._counted, loop, in_scope)
        if op.name in ("scf.if", "scf.index_switch"):
            cases = [int(case) for case in _CASE.findall(self._module.header(op))]
            return partial(self._choice, op, cases)
        if op.name == "scf.while" and len(op.regions) == 2:
            return partial(self._conditional, op)
        if callee := self._kernel.callee(op):
            return partial(self._call, op, callee)
        return partial(self._once, op) if op.regions else None

    def _counted(self, loop: Loop, in_scope: bool, values: Values) -> list[Datum]:
        lower, upper, step = (_number(loop.op, values, position) for position in range(3))
        if step <= 0 or (min(lower, upper) < 0 and self._kernel.constants.is_unsigned(loop)):
            raise CannotRunError(loop.op)
        if self._limits.forced:
            upper = max(upper, lower + step * self._limits.forced.get(self.origin(loop.op), 0))
        carried = [values[value] for value in loop.initial]
        is_whole = in_scope or (self._limits.whole and self.origin(loop.op) in self._limits.whole)
        for counter in range(lower, upper, step)[: None if is_whole else self._limits.trips]:
            carried = self._region(loop.body, [counter, *carried], values)
        return carried

    def _choice(self, op: Op, cases: list[int], values: Values) -> list[Datum]:
        number = _number(op, values, 0)
        if op.name == "scf.if":
            arm = 0 if number else 1
        else:
            arm = cases.index(number) if number in cases else len(op.regions) - 1
        if self._limits.forced:
            arm = self._limits.forced.get(self.origin(op), arm)
        if arm >= len(op.regions) or not op.regions[arm].blocks:
            return []
        return self._region(op.regions[arm].blocks[0], (), values)

    def _conditional(self, op: Op, values: Values) -> list[Datum]:
        test, body = (region.blocks[0] for region in op.regions)
        carried = [values[value] for value in op.operands]
        while True:
            carried = self._region(test, carried, values)
            if not (test.ops and _number(test.ops[-1], values, 0)):
                return carried
            carried = self._region(body, carried, values)

    def _call(self, op: Op, callee: Op, values: Values) -> list[Datum]:
        if self._calls >= _MAX_CALL_DEPTH:
            raise CannotRunError(op)
        self._calls += 1
        results = self._region(callee.blocks()[0], [values[value] for value in op.operands], {})
        self._calls -= 1
        return results

    def _once(self, op: Op, values: Values) -> list[Datum]:
        if not self._module.facts(op).known or len(op.regions) != 1:
            raise CannotRunError(op)
        captured = [values[value] for value in op.operands]
        return self._region(op.regions[0].blocks[0], captured, values)

    def _integer(self, op: Op) -> Action | None:
        name, constants = arithmetic.operation(op.name), self._kernel.constants
        if len(op.results) != 1 or (name != "constant" and name not in arithmetic.FOLDED):
            return None
        result, operands = op.results[0], op.operands
        if (known := constants.constant(result)) is not None:
            return lambda values: values.__setitem__(result, known)
        if name == "select" and len(operands) == 3:
            return lambda values: values.__setitem__(
                result, values[operands[1 if _number(op, values, 0) else 2]]
            )
        bits, to_bits = constants.bits(operands[-1]) if operands else None, constants.bits(result)
        if not (bits and to_bits):
            return None
        header = self._module.header(op)

        def compute(values: Values) -> None:
            numbers = [_number(op, values, position) for position in range(len(operands))]
            # What is undefined, such as a division by 0, has some value on the device too.
            values[result] = arithmetic.fold(name, header, numbers, bits, to_bits) or 0

        return compute


def _number(op: Op, values: Values, position: int) -> int:
    number = values[op.operands[position]] if position < len(op.operands) else None
    if type(number) is not int:
        raise CannotRunError(op)
    return number
