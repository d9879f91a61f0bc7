"""What --optimize-ctrl reports, and how accesses are counted for that."""

from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from ptosched.ir.ops import Op
from ptosched.passes.ctrl.round_trips import is_bit_op
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.control import branch_of, loop_of
from ptosched.pto.semantics.guards import guard_bits
from ptosched.pto.semantics.registers import Register

_LOOPS = ("scf.for", "scf.while")
_ASSUMED_TRIPS = 8

Cause = Literal[
    "mixed",
    "observer",
    "write",
    "clobber",
    "bounds",
    "many-bounds",
    "region",
    "no-trips",
    "no-gain",
]
Status = Literal["optimized", "unchanged", "check-failed"]


class Accesses(NamedTuple):
    """Ops in the text. `bit_ops` are those that compute a value to write."""

    reads: int = 0
    writes: int = 0
    bit_ops: int = 0

    def plus(self, other: "Accesses") -> "Accesses":
        return Accesses(*(a + b for a, b in zip(self, other, strict=True)))


class Depth(NamedTuple):
    """The accesses that have exactly `depth` loops around them."""

    depth: int
    before: Accesses
    after: Accesses


class Blocker(NamedTuple):
    cause: Cause
    line: int
    op: str


class LoopResult(NamedTuple):
    """A loop that held accesses. With no blocker, it holds none now."""

    line: int
    depth: int
    blocker: Blocker | None


class FunctionResult(NamedTuple):
    name: str
    line: int
    register: str
    status: Status
    depths: list[Depth]
    loops: list[LoopResult]


@dataclass(frozen=True)
class CtrlSection:
    kind: ClassVar[str] = "ctrl"
    functions: list[FunctionResult]


@dataclass
class CountedLoop:
    op: Op
    depth: int
    """Of its body."""
    accesses: int = 0
    """The reads and writes in its text."""


class AccessCounts:
    """A function's accesses to a register. A guard counts as the round trip it stands for."""

    def __init__(self, constants: Constants, register: Register, function: Op) -> None:
        self._constants = constants
        self._module = constants.module
        self._register = register
        self._bit_ops = self._feeding_writes(function)
        self._seen = 0
        self.by_depth: dict[int, Accesses] = defaultdict(Accesses)
        self.loops: list[CountedLoop] = []
        run = self._count_inside(function, 0)
        self.cost = (run.reads + run.writes, run.bit_ops, sum(map(sum, self.by_depth.values())))
        """An estimate of what the costliest path runs, to compare two versions by."""

    def _feeding_writes(self, function: Op) -> set[Op]:
        register, found = self._register, set()
        pending = [op for op in function.walk() if register.access(self._module, op) == "write"]
        while pending:
            for maker in (operand.op for operand in pending.pop().operands):
                if maker and maker not in found and is_bit_op(register, maker):
                    found.add(maker)
                    pending.append(maker)
        return found

    def _count_inside(self, holder: Op, depth: int) -> Accesses:
        loop, seen = CountedLoop(holder, depth + 1), self._seen
        if holder.name in _LOOPS:
            self.loops.append(loop)
            depth += 1
        runs = []
        for block in holder.blocks():
            run = Accesses()
            for op in block.ops:
                if any(own := self._own(op)):
                    self.by_depth[depth] = self.by_depth[depth].plus(own)
                    self._seen += own.reads + own.writes
                    run = run.plus(own)
                if op.regions:
                    run = run.plus(self._count_inside(op, depth))
            runs.append(run)
        loop.accesses = self._seen - seen
        if branch_of(holder):
            return max(runs, key=lambda arm: (arm.reads + arm.writes, arm.bit_ops))
        trips = self._trips(holder)
        return Accesses(*(sum(counts) * trips for counts in zip(*runs, strict=True)))

    def _own(self, op: Op) -> Accesses:
        if op.name == self._register.guard:
            return Accesses(1, 2, guard_bits(self._module, op).controlled.bit_count())
        access = self._register.access(self._module, op)
        return Accesses(int(access == "query"), int(access == "write"), int(op in self._bit_ops))

    def _trips(self, op: Op) -> int:
        loop = loop_of(op)
        trips = self._constants.trip_count(loop) if loop else None
        if trips is not None:
            return trips
        return _ASSUMED_TRIPS if op.name in _LOOPS else 1
