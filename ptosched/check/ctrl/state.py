"""Checks --optimize-ctrl: every op sees the same register as before, for any entry value and path.

The function before and the function after are run side by side, on symbols. Apart from accesses and
the scalar ops that serve them, both must hold the same ops, with the same operands. The register of
the new one may differ from that of the old in between, depending on which loops have trips.

At the top of a loop, the register is guessed to be as on entry. A guess that the end of the body
refutes is weakened, and the function is run again; a finding counts once no guess has changed.
"""

from collections.abc import Hashable
from itertools import zip_longest

from ptosched.check.ctrl import Finding, Problem
from ptosched.check.ctrl.decision_trees import (
    Cases,
    Split,
    choose,
    combine,
    either_of,
    forget,
    given,
)
from ptosched.check.ctrl.machine import MAX_CASES, Machine, Word, pruned
from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.control import Loop, branch_of, loop_of
from ptosched.pto.semantics.registers import Register

Version = tuple[Constants, Op]
"""A function, with the constants of its module."""


def check_state(register: Register, before: Version, after: Version) -> Finding | None:
    symbols: dict[Hashable, int] = {}
    old_names = {value.name for op in before[1].walk() for value in op.operands}
    old, new = (
        Machine(register, before[0], symbols),
        Machine(register, after[0], symbols, old_names),
    )
    try:
        return _Comparison(register, old, new).first_finding(before[1], after[1])
    except _Mismatch as mismatch:
        return mismatch.finding


class _Mismatch(Exception):
    def __init__(self, problem: Problem, op: Op, name: str = "") -> None:
        self.finding = Finding(problem, op, name)


class _Comparison:
    def __init__(self, register: Register, old: Machine, new: Machine) -> None:
        self._register = register
        self._old = old
        self._new = new
        self._old_varies: set[Op] = set()
        """The loops at whose top the old register is not as on entry."""
        self._new_unknown: dict[Op, Cases] = {}
        """For a loop: true in the cases where nothing is known of the new register at its top."""
        self._guesses_hold = False
        self._is_reachable = True
        self._observations = 0
        self._finding: Finding | None = None

    def first_finding(self, before: Op, after: Op) -> Finding | None:
        while not self._guesses_hold:
            self._guesses_hold, self._finding = True, None
            self._regions(before, after)
        return self._finding

    def _block(self, old: Block, new: Block) -> None:
        assert old.parent
        self._pair(old.parent, old.arguments, new.arguments)
        for was, now in zip_longest(self._old.stops(old), self._new.stops(new)):
            if was is None:
                raise _Mismatch(Problem.ADDED_OP, old.parent, now.name)
            self._match(was, now)
            access = self._register.access(self._old.module, was)
            if access:
                self._observe(Problem.STATE_AT_OP, was)
            loop, new_loop = loop_of(was), loop_of(now)
            if loop and new_loop:
                self._loop(loop, new_loop)
            elif branch_of(was):
                self._branch(was, now)
            elif was.regions:
                self._regions(was, now)
            if access in ("write", "clobber"):
                self._old.state = self._new.state = Word(was)
            self._pair(was, was.results, now.results)

    def _match(self, was: Op, now: Op | None) -> None:
        old, new = self._old, self._new
        if now is None or (was.name, old.module.shape(was)) != (now.name, new.module.shape(now)):
            raise _Mismatch(Problem.OTHER_OP, was)
        if len(was.blocks()) != len(now.blocks()) or len(was.operands) != len(now.operands):
            raise _Mismatch(Problem.OTHER_PARTS, was)
        for operand, new_operand in zip(was.operands, now.operands, strict=True):
            if not _same(old.value(operand), new.value(new_operand)):
                self._fail(Finding(Problem.OPERAND, was, operand.name))

    def _pair(self, op: Op, old: list[Value], new: list[Value]) -> None:
        if len(old) != len(new):
            raise _Mismatch(Problem.OTHER_RESULTS, op)
        for was, now in zip(old, new, strict=True):
            self._old.define(was, Word(was))
            self._new.define(now, Word(was))

    def _observe(self, problem: Problem, op: Op) -> None:
        self._observations += 1
        if not _same(self._old.state, self._new.state):
            self._fail(Finding(problem, op, self._register.name))

    def _fail(self, finding: Finding) -> None:
        if self._is_reachable and not self._finding:
            self._finding = finding

    def _branch(self, was: Op, now: Op) -> None:
        entry = self._states()
        ends = [entry, entry]
        for arm, blocks in enumerate(zip(was.blocks(), now.blocks(), strict=True)):
            self._old.state, self._new.state = entry
            self._block(*blocks)
            ends[arm] = self._states()
        self._old.state, first, second = _merged(was, *ends)
        self._new.state = either_of(first, second)

    def _loop(self, loop: Loop, new_loop: Loop) -> None:
        new, entry = self._new, self._states()
        has_trips = given(new.has_trips(new_loop), new.running)
        outside, counts = (new.running, self._is_reachable), (self._observations, new.accesses)
        if isinstance(has_trips, Split):
            new.running = new.running | {has_trips.question}
        self._is_reachable &= has_trips is not False
        self._trip(loop, new_loop)
        new.running, self._is_reachable = outside

        if has_trips is False:
            self._old.state, new.state = entry
            self._observations, new.accesses = counts
        elif isinstance(has_trips, Split):
            self._old.state, ran, skipped = _merged(loop.op, self._states(), entry)
            if given(skipped, {has_trips.question}) != ran:
                skipped = pruned(skipped, MAX_CASES, self._old.state)
            new.state = choose(has_trips, ran, skipped)

    def _trip(self, loop: Loop, new_loop: Loop) -> None:
        """Run the body from a guess that must hold on entry and at the end of each trip."""
        old, new = self._old, self._new
        varies, unknown = loop.op in self._old_varies, self._new_unknown.get(loop.op, False)
        new.state = given(new.state, new.running)
        if varies:
            old.state, new.state = Word(loop.body), _renamed(Word(loop.body), *self._states())
        old_top, new_top = old.state, choose(unknown, None, new.state)
        new.state = new_top
        self._block(loop.body, new_loop.body)
        new.state = forget(new.state, lambda question: new.is_asked_inside(question, new_loop.op))
        if new.state != new_top:
            # Half, so that what is left is still whole when the restore after the loop needs it.
            new.state = pruned(new.state, MAX_CASES // 2, old.state)

        if not varies and old.state != old_top:
            self._old_varies.add(loop.op)
            self._guesses_hold = False
            return
        again = _renamed(Word(loop.body), *self._states()) if varies else new.state
        refuted = combine(lambda top, end: top is not None and top != end, new_top, again)
        if refuted is not False:
            self._new_unknown[loop.op] = choose(refuted, True, unknown)
            self._guesses_hold = False

    def _regions(self, was: Op, now: Op) -> None:
        """Blocks that run in an order that is not known: each must start and end in agreement."""
        entry, activity = self._states(), self._activity()
        is_kept = True
        for old, new in zip(was.blocks(), now.blocks(), strict=True):
            self._old.state = self._new.state = Word(old)
            self._block(old, new)
            is_kept &= self._old.state == Word(old)
            if not _same(*self._states()):
                last = old.ops[-1] if old.ops else was
                self._observe(Problem.STATE_AFTER_OP, last)
        self._old.state, self._new.state = entry
        if was.name != "func.func" and (not is_kept or self._activity() != activity):
            self._observe(Problem.STATE_AT_OP, was)
        if not is_kept:
            self._old.state = self._new.state = Word(was)

    def _states(self) -> tuple[Cases, Cases]:
        return self._old.state, self._new.state

    def _activity(self) -> int:
        return self._observations + self._new.accesses


def _same(old: Cases, new: Cases) -> bool:
    return old is not None and old == new


def _merged(
    op: Op, first: tuple[Cases, Cases], second: tuple[Cases, Cases]
) -> tuple[Cases, Cases, Cases]:
    """Where two ways meet: the old register, and the new one on each way.

    If the old one differs between them it gets a new symbol, as does the new where they agree.
    """
    if first[0] == second[0]:
        return first[0], first[1], second[1]
    return Word(op), _renamed(Word(op), *first), _renamed(Word(op), *second)


def _renamed(symbol: Word, old: Cases, new: Cases) -> Cases:
    """The new register, once the old one is called `symbol`."""
    return combine(lambda word: symbol if _same(old, word) else None, new)
