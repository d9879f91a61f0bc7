"""Explicit round trips: a register is saved, set to that value but for some bits, and restored.

A trip lies in one block, and may hold other trips and regions that leave the register as they found
it. Every write that is not part of a trip is the author's own, and stays.
"""

from collections import Counter

from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.registers import ALL_BITS, WIDTH, Override, Register


def is_bit_op(register: Register, op: Op) -> bool:
    named = op.name in (register.set_bit, register.clear_bit)
    is_bitwise = named or arithmetic.operation(op.name) in ("andi", "ori")
    return is_bitwise and len(op.operands) == 2 and len(op.results) == 1


class RoundTrips:
    def __init__(self, constants: Constants, register: Register, function: Op) -> None:
        self._constants = constants
        self._module = constants.module
        self._register = register
        self._origins: dict[Value, tuple[Value, Override]] = {}
        self.writes: dict[Op, tuple[Value, Override]] = {}
        """The writes of trips, each as a saved value and what it changes in that."""
        self.changers: dict[Op, Op] = {}
        """Ops that may leave another value in the register, each with the innermost cause."""
        for block in function.blocks():
            self._scan(block)
        self.removable = self._removable()
        """The writes of trips, and the ops that only serve them."""

    def _scan(self, block: Block) -> Op | None:
        """Returns the first op that makes a lasting change."""
        unfinished = _Unfinished()
        lasting: list[Op] = []
        for op in block.ops:
            access = self._register.access(self._module, op)
            causes = [cause for inner in op.blocks() if (cause := self._scan(inner))]
            if access == "query" and op.results:
                self._origins[op.results[0]] = (op.results[0], Override())
                unfinished.save(op.results[0])
            elif is_bit_op(self._register, op):
                self._follow(op)
            elif access == "write" and (origin := self._origin_of_write(op, unfinished)):
                self.writes.update(unfinished.write(op, *origin))
            elif access in ("write", "clobber") or causes:
                self.changers[op] = causes[0] if causes and not access else op
                lasting += [*unfinished.writes, op]
                unfinished = _Unfinished()
        lasting += unfinished.writes
        for op in lasting:
            self.changers.setdefault(op, op)
        return self.changers[lasting[0]] if lasting else None

    def _origin_of_write(self, op: Op, unfinished: "_Unfinished") -> tuple[Value, Override] | None:
        origin = self._origins.get(op.operands[0]) if len(op.operands) == 1 else None
        if origin and origin[0] in unfinished.saved:
            return None if origin[1].controlled & ~self._register.documented_bits else origin
        return None

    def _follow(self, op: Op) -> None:
        word, other = op.operands
        kind = arithmetic.operation(op.name)
        if word not in self._origins and kind in ("andi", "ori"):
            word, other = other, word
        if word not in self._origins or (number := self._constants.constant(other)) is None:
            return
        if kind == "andi":
            change = Override.clearing(~number & ALL_BITS)
        elif kind == "ori":
            change = Override.setting(number & ALL_BITS)
        elif not 0 <= number < WIDTH:
            return
        elif op.name == self._register.set_bit:
            change = Override.setting(1 << number)
        else:
            change = Override.clearing(1 << number)
        saved, earlier = self._origins[word]
        self._origins[op.results[0]] = (saved, earlier.then(change))

    def _removable(self) -> set[Op]:
        gone = Counter[Value]()
        pending = list(self.writes)
        removable = set(pending)
        while pending:
            for operand in pending.pop().operands:
                gone[operand] += 1
                maker, is_unused = operand.op, gone[operand] == len(operand.users)
                if maker and is_unused and (operand in self._origins or _is_constant(maker)):
                    removable.add(maker)
                    pending.append(maker)
        return removable


class _Unfinished:
    """The writes of a block that a restore could still undo, and the values that could do it."""

    def __init__(self) -> None:
        self.writes: dict[Op, tuple[Value, Override]] = {}
        self.saved: dict[Value, int] = {}
        """How many of the writes came before each."""

    def save(self, value: Value) -> None:
        self.saved[value] = len(self.writes)

    def write(self, op: Op, saved: Value, change: Override) -> dict[Op, tuple[Value, Override]]:
        """Returns the writes of the trip that this one ends, if it ends one."""
        self.writes[op] = (saved, change)
        depth = self.saved[saved]
        # A trip that began later cannot end any more: it would hold a write that is not its own.
        while next(reversed(self.saved.values())) > depth:
            self.saved.popitem()
        ended = 0 if change.controlled else len(self.writes) - depth
        return dict(self.writes.popitem() for _ in range(ended))


def _is_constant(op: Op) -> bool:
    return arithmetic.operation(op.name) == "constant"
