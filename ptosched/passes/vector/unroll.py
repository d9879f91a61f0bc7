"""Unrolling a loop. The scheduler then interleaves the trips, as their addresses allow.

    scf.for %i = %c0 to %c5 step %c1 {        scf.for %i = %c0 to %c4 step %c2 {
      body(%i)                                  body(%i); body(%i + 1)
    }                                         }
                                              body(4)

With a known count, whole groups of trips stay in a loop and the rest follow it in line; if there
is only one group, no loop is left. With a run-time count, the loop itself runs the remainder.
"""

from collections.abc import Sequence

from ptosched.ir.ops import Op, Value
from ptosched.ir.source import Source
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.semantics.control import FIRST_INITIAL, LOWER, STEP, UPPER, Loop
from ptosched.pto.syntax.rewriter import Builder, Names, NewValue, Operand, Rewriter

MAX_FACTOR = 16
MAX_OPS = 512
"""The most schedulable ops that a loop may grow to, with its remainder."""
_FACTORS = (2, 3, 4, 8)


def obstacle(integers: Integers, loop: Loop) -> str | None:
    """Why the loop cannot be unrolled, if it cannot."""
    module = integers.module
    for op in _body(loop):
        if op.regions or module.facts(op).role not in ("schedulable", "structural"):
            return f"nothing moves across the '{op.name}' on line {module.line(op)}"
    if (integers.constant(loop.step) or 0) <= 0:
        return "its step is not a positive constant"
    if integers.is_unsigned(loop) or module.has_attributes(loop.op):
        return "it has attributes, which may not hold for the unrolled loop"
    if not factors(integers, loop):
        return f"it has too few trips, or would grow past {MAX_OPS} ops"
    return None


def factors(integers: Integers, loop: Loop) -> list[int]:
    """Those worth trying, smallest first. The trip count as a factor leaves no loop."""
    size = sum(integers.module.facts(op).role == "schedulable" for op in _body(loop))
    trips, step = integers.trip_count(loop), integers.constant(loop.step) or 0
    limit = 1 << (integers.bits(loop.counter) or 64) - 1
    if trips is None:
        copies = {factor: factor + 1 for factor in _FACTORS[:3]}
    elif (integers.constant(loop.lower) or 0) + trips * step >= limit:
        return []
    else:
        copies = {factor: factor + trips % factor for factor in _FACTORS if trips >= 2 * factor}
        copies |= {trips: trips} if 2 <= trips <= MAX_FACTOR else {}
    return [f for f, count in copies.items() if 0 < count * size <= MAX_OPS and f * step < limit]


def unrolled(integers: Integers, loop: Loop, factor: int, names: Names) -> Source:
    rewriter = Rewriter(integers.module, names)
    unroller = _Unroller(integers, loop, factor, rewriter)
    trips = integers.trip_count(loop)
    if trips is None:
        unroller.with_run_time_count()
    else:
        for result, last in zip(loop.op.results, unroller.with_count(trips), strict=False):
            rewriter.replace_uses(result, last)
    return rewriter.source()


def _body(loop: Loop) -> list[Op]:
    return [op for op in loop.body.ops if op.name != "scf.yield"]


class _Unroller:
    def __init__(self, integers: Integers, loop: Loop, factor: int, rewriter: Rewriter) -> None:
        self._integers, self._loop, self._factor = integers, loop, factor
        self._rewriter, self._here = rewriter, rewriter.replace(loop.op)
        self._step = integers.constant(loop.step) or 0
        self._ops = _body(loop)
        # ptoas would merge the copies of a pure op that is the same on every trip.
        self._invariant: set[Op] = set()
        for op in self._ops:
            facts = integers.module.facts(op)
            outside = (v.block is not loop.body or v.op in self._invariant for v in op.operands)
            if facts.pure and not facts.state and all(outside):
                self._invariant.add(op)

    def with_count(self, trips: int) -> Sequence[Operand]:
        """Returns what stands for the loop's results."""
        loop, first = self._loop, self._integers.constant(self._loop.lower) or 0
        done = trips - trips % self._factor if trips >= 2 * self._factor else 0
        carried: Sequence[Operand] = loop.initial
        if done:
            upper = self._constant(first + done * self._step)
            carried = self._main_loop(upper, self._constant(self._factor * self._step))
        clones: dict[Value, Operand] = {}
        for trip in range(done, trips):
            if loop.counter.users:
                clones[loop.counter] = self._constant(first + trip * self._step)
            clones.update(zip(loop.carried, carried, strict=True))
            if trip == 0:
                self._here.clone_body(loop.op, clones, "_t0")
            else:
                self._trip(self._here, clones, f"_t{trip}", with_invariants=trip == done)
            carried = [clones.get(value, value) for value in loop.yielded]
        return carried

    def with_run_time_count(self) -> None:
        loop, here = self._loop, self._here
        step = self._constant(self._factor * self._step)
        top = here.arith("maxsi", loop.upper, loop.lower, "top")
        span = here.arith("subi", top, loop.lower, "span")
        rest = here.arith("remui", span, step, "rest")
        split = here.arith("subi", top, rest, "split")
        remainder = self._rewriter.fork()
        remainder.set_operand(loop.op, LOWER, split)
        for position, value in enumerate(self._main_loop(split, step), FIRST_INITIAL):
            remainder.set_operand(loop.op, position, value)
        here.variant(loop.op, remainder)

    def _main_loop(self, upper: Operand, step: Operand) -> list[NewValue]:
        """The loop as written, for its first trip of each group, with the others added."""
        loop, main = self._loop, self._rewriter.fork()
        # Without the flag, an address that is worked out from a narrow counter could wrap.
        is_narrow = (self._integers.bits(loop.counter) or 64) < 32
        added = main.after(self._ops[-1])
        clones: dict[Value, Operand] = {}
        for trip in range(1, self._factor):
            carried = [clones.get(value, value) for value in loop.yielded]
            clones.update(zip(loop.carried, carried, strict=True))
            if loop.counter.users:
                ahead, stem = self._constant(trip * self._step), f"{loop.counter.name}_u{trip}"
                clones[loop.counter] = added.arith("addi", loop.counter, ahead, stem, nsw=is_narrow)
            self._trip(added, clones, f"_u{trip}", with_invariants=False)
        main.set_operand(loop.op, UPPER, upper)
        main.set_operand(loop.op, STEP, step)
        for position, value in enumerate(loop.yielded):
            if value in clones:
                main.set_operand(loop.body.ops[-1], position, clones[value])
        return self._here.variant(loop.op, main, "unrolled")

    def _trip(
        self, here: Builder, clones: dict[Value, Operand], suffix: str, with_invariants: bool
    ) -> None:
        for op in self._ops:
            if with_invariants or op not in self._invariant:
                here.clone(op, clones, suffix)

    def _constant(self, number: int) -> NewValue:
        return self._here.constant(number, self._rewriter.type_of(self._loop.counter))
