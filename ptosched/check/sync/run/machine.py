"""Runs a function on one choice of its inputs."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ptosched.check.sync.run import loop_skipping
from ptosched.check.sync.run.loop_skipping import Datum, Start
from ptosched.check.sync.run.numbers import Atoms, Chooser, Hints, concrete
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import (
    Decision,
    Exchanged,
    Issue,
    Passed,
    ScopeEvent,
    Signalled,
    Skip,
    Trace,
    Trip,
    TripStart,
)
from ptosched.check.sync.run.values import Launch, Values
from ptosched.ir.affine import Affine
from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.cores import SECTIONS, declared_core
from ptosched.pto.pipes.exchanges import CoreFlag, Exchange, FifoOp
from ptosched.pto.pipes.mem_bars import MEM_BAR
from ptosched.pto.pipes.signals import Barrier, Signal
from ptosched.pto.pipes.work import Step
from ptosched.pto.semantics import control
from ptosched.pto.semantics.control import Loop, loop_of

_CASE = re.compile(r"\bcase\s+(-?\d{1,18})")
_TRIPS_WORTH_TRYING = (0, 1, 2, 3, 4, 7)
_MAX_UNCOUNTED_TRIPS = 256
_MAX_CALLS_DEEP = 8
_MAX_OPS = 300_000


class _AbandonedError(Exception):
    """The run is too long, or its inputs are not ones that the function can take."""


class Patience(NamedTuple):
    """A periodic loop is shortened once the run has this many ops, or the loop so many trips."""

    ops: int = 0
    trips: float = math.inf


def run(program: Program, choose: Chooser, hints: Hints, patience: Patience) -> Trace:
    """Of a mixed function, every part: each event says whose it is."""
    return run_core(program, Atoms(choose, hints), patience, None)


def run_core(program: Program, atoms: Atoms, patience: Patience, launch: Launch | None) -> Trace:
    """Cores that share their `atoms` see the same inputs."""
    machine = _Machine(program, atoms, patience, launch)
    try:
        machine.region(program.function.blocks()[0], ())
        machine.trace.finished = True
    except _AbandonedError:
        pass
    return machine.trace


def out_of_turn(program: Program, steps: Sequence[Step]) -> list[Issue]:
    """Steps that no run has reached, each with those accesses that need no run to place."""
    values, fixed = Values(program, Atoms(lambda value, nth: 0, {})), program.fixed
    for op in program.ops:
        if op.results and op.results[0] in fixed:
            values.compute(op)
    issues = []
    for step in steps:
        work = program.kernel.work(step.op)
        uses = [use for use in step.uses if fixed.issuperset(use.values())]
        if uses and not work.loop_registers:
            accesses = values.accesses(step._replace(uses=tuple(uses)), work)
            issues.append(Issue(step, work, accesses, None, program.kernel.core_of(step.op)))
    return issues


class _Machine:
    def __init__(
        self, program: Program, atoms: Atoms, patience: Patience, launch: Launch | None
    ) -> None:
        self.trace = Trace(atoms)
        self._program = program
        self._kernel = program.kernel
        self._values = Values(program, atoms, launch)
        self._only = launch.seat.kind if launch else None
        self._scope: list[ScopeEvent] | None = None
        self._patience = patience
        self._limit = _MAX_OPS + len(program.ops)
        self._trip: Trip | None = None
        self._calls = [program.function]
        self._section: pipetable.Core | None = None

    def region(self, block: Block, arguments: Sequence[Datum]) -> list[Datum]:
        """Run from a region's first block to the one that ends it."""
        for _ in range(_MAX_UNCOUNTED_TRIPS):
            self._bind(block.arguments, arguments)
            ops = self._program.to_run(block)
            self.trace.ops_run += len(ops) + 1
            if self.trace.ops_run > self._limit:
                break
            for op in ops:
                self._op(op)
            if not (ops and ops[-1].name.startswith("cf.")):
                return [self._values.datum(value) for value in control.handed_on(block)]
            block, arguments = self._jump(ops[-1])
        raise _AbandonedError

    def _bind(self, values: Sequence[Value], data: Sequence[Datum]) -> None:
        self._values.data.update(zip(values, data, strict=False))

    def _data(self, values: Sequence[Value]) -> list[Datum]:
        return [self._values.datum(value) for value in values]

    def _decide(self, op: Op, outcome: int) -> None:
        self.trace.decisions.append(Decision(len(self.trace.events), op, outcome))

    def _op(self, op: Op) -> None:
        if op.regions:
            self._bind(op.results, self._compound(op))
        elif signal := self._kernel.signal(op):
            self._signal(op, signal)
        elif (callee := self._kernel.callee(op)) and self._may_enter(callee):
            self._calls.append(callee)
            core = declared_core(self._kernel.module, callee) if self._program.is_mixed else None
            self._bind(op.results, self._on(core, callee.blocks()[0], self._data(op.operands)))
            self._calls.pop()
        elif op.name == MEM_BAR:
            self._note(op)
        else:
            self._values.compute(op)
            if exchange := self._kernel.exchange(op):
                self._exchange(op, exchange)
            work = self._kernel.work(op)
            for step in work.steps:
                accesses = self._values.accesses(step, work)
                facts = self._values.facts(step, accesses)
                issue = Issue(step, work, accesses, self._trip, self._core(op), facts)
                self.trace.events.append(issue)
                self._note(issue)

    def _on(self, core: pipetable.Core | None, block: Block, given: Sequence[Datum]) -> list[Datum]:
        """Run a region that may be for one kind of core alone."""
        if core and self._only not in (None, core):
            return []
        outer, self._section = self._section, core or self._section
        results = self.region(block, given)
        self._section = outer
        return results

    def _note(self, event: ScopeEvent) -> None:
        if self._scope is not None:
            self._scope.append(event)

    def _hand_on(self, targets: list[Value], sources: list[Value]) -> None:
        if targets and self._scope is not None:
            self._scope.append(Passed(targets, sources))

    def _core(self, op: Op) -> pipetable.Core | None:
        return (self._section or self._kernel.core_of(op)) if self._program.is_mixed else None

    def _exchange(self, op: Op, exchange: Exchange) -> None:
        number, buffer = 0, None
        if isinstance(exchange, CoreFlag):
            given = exchange.id
            number = given if isinstance(given, int) else self._values.known(given)
            self._values.marks.append(((op, number), 0))
        elif isinstance(exchange, FifoOp) and exchange.entry in self._program.needed:
            buffer = self._values.place(exchange.entry).buffer
        event = Exchanged(op, exchange, number, buffer, self._trip, self._core(op))
        self.trace.events.append(event)

    def _may_enter(self, callee: Op) -> bool:
        return callee not in self._calls and len(self._calls) <= _MAX_CALLS_DEEP

    def _signal(self, op: Op, signal: Signal) -> None:
        number, guessed = 0, False
        if not isinstance(signal, Barrier):
            if isinstance(signal.id, int):
                number = signal.id
            else:
                form = self._values.number(signal.id)
                guessed = self.trace.atoms.is_callers(form) or self.trace.atoms.is_guessed(
                    form.terms
                )
                number = concrete(form) % pipetable.event_ids()[-1] if guessed else concrete(form)
                self._values.marks.append(((op, number), 0))
        self.trace.events.append(Signalled(op, signal, number, guessed, self._trip, self._core(op)))

    def _compound(self, op: Op) -> list[Datum]:
        blocks = [region.blocks[0] for region in op.regions if region.blocks]
        if loop := loop_of(op):
            return self._counted(loop)
        if op.name == "scf.while" and len(blocks) == 2 and blocks[0].ops:
            return self._conditional(op, *blocks)
        if op.name in ("scf.if", "scf.index_switch") and op.operands:
            arm = self._arm(op, len(blocks))
            self._values.marks.append(((op, arm), 0))
            self._decide(op, arm)
            blocks = blocks[arm : arm + 1]
        elif self._kernel.module.facts(op).vector_scope and blocks:
            return self._vector_scope(op, blocks[0])
        results: list[Datum] = []
        for block in blocks:
            results = self._on(SECTIONS.get(op.name), block, ())
            self._hand_on(op.results, control.handed_on(block))
        return results

    def _vector_scope(self, op: Op, block: Block) -> list[Datum]:
        outer, self._scope = self._scope, []
        self.trace.scopes.append((len(self.trace.events), self._scope))
        results = self.region(block, self._data(op.operands))
        self._scope = outer
        return results

    def _arm(self, op: Op, count: int) -> int:
        if op.name != "scf.index_switch":
            return int(not self._values.is_true(op, op.operands[0]))
        cases = [int(case) for case in _CASE.findall(self._kernel.module.header(op))]
        form = self._values.number(op.operands[0])
        self._values.aim(op, form, cases)
        return cases.index(concrete(form)) if concrete(form) in cases else count - 1

    def _jump(self, op: Op) -> tuple[Block, list[Datum]]:
        targets = control.successors(self._kernel.module, op)
        arm = self._arm(op, 2) if op.name == "cf.cond_br" and op.operands else 0
        if arm >= len(targets):
            raise _AbandonedError
        if op.name == "cf.cond_br":
            self._decide(op, arm)
        return targets[arm][0], self._data(targets[arm][1])

    def _counted(self, loop: Loop) -> list[Datum]:
        values, outer = self._values, self._trip
        lower, upper, step = map(values.number, (loop.lower, loop.upper, loop.step))
        length, stride = upper.minus(lower), concrete(step)
        if stride <= 0:
            raise _AbandonedError
        values.aim(loop.op, length, [trips * stride for trips in _TRIPS_WORTH_TRYING])
        trips = max(0, -(-concrete(length) // stride))
        values.marks.append((loop.op, trips))
        self._decide(loop.op, trips)
        carried, number = self._data(loop.initial), 0
        starts: list[Start] = []
        self._hand_on(loop.carried, loop.initial)
        while number < trips:
            starts.append(Start(len(values.marks), carried))
            hurried = self.trace.ops_run > self._patience.ops or len(starts) > self._patience.trips
            if hurried and (jump := loop_skipping.skippable(starts, values.marks, trips - number)):
                skip = Skip(loop.op, jump.period, jump.times)
                self.trace.events.append(skip)
                self._note(skip)
                self.trace.shortened = True
                number, carried = number + jump.period * jump.times, jump.carried
                starts = [Start(len(values.marks), carried)]
            self._trip = Trip(loop.op, number, trips, outer)
            self.trace.events.append(TripStart(loop.op))
            counter: Affine = lower.plus(step.times(number))
            values.bounds.pop(loop.op, None)
            if upper.terms or counter.terms:
                values.bounds[loop.op] = upper.minus(counter).minus(Affine(1))
            carried = self.region(loop.body, [counter, *carried])
            self._hand_on(loop.carried, loop.yielded)
            number += 1
        self._hand_on(loop.op.results, loop.carried)
        self._trip = outer
        return carried

    def _conditional(self, op: Op, test: Block, body: Block) -> list[Datum]:
        carried, outer = self._data(op.operands), self._trip
        decision = len(self.trace.decisions)
        self._decide(op, 0)
        for number in range(_MAX_UNCOUNTED_TRIPS):
            self._trip = Trip(op, number, None, outer)
            self._hand_on(test.arguments, control.handed_on(body) if number else op.operands)
            carried = self.region(test, carried)
            self._hand_on(body.arguments, control.handed_on(test))
            self._hand_on(op.results, control.handed_on(test))
            condition = test.ops[-1].operands[:1]
            self.trace.decisions[decision] = self.trace.decisions[decision]._replace(outcome=number)
            if not (condition and self._values.is_true(op, condition[0])):
                self._trip = outer
                return carried
            carried = self.region(body, carried)
        raise _AbandonedError
