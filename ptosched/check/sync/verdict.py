"""Checks one function: chooses the inputs to run it on, and says what that has covered."""

import random
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from ptosched.check.sync import all_paths, machine
from ptosched.check.sync.all_paths import Observations, Survey
from ptosched.check.sync.cores import races_between_cores
from ptosched.check.sync.findings import Finding, Gap, Limit
from ptosched.check.sync.flag_usage import FlagUsage, UsageLog
from ptosched.check.sync.happens_before import Replay
from ptosched.check.sync.hazards import Rules
from ptosched.check.sync.machine import Patience
from ptosched.check.sync.numbers import Atoms, Chooser, Hints
from ptosched.check.sync.program import Program
from ptosched.check.sync.trace import Issue, Trace
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory import cube
from ptosched.pto.pipes.cores import CORES
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.outline import outlines
from ptosched.pto.pipes.pipetable import ALL, Core
from ptosched.pto.pipes.work import Step

_EVEN_INPUTS = (0, 1, 2, 3, 5)
_SMALL_INPUTS = (0, 1, 2, 3, 4, 5, 9)
_LOOPS = ("scf.for", "scf.while")
_UNBALANCED = Limit.MAYBE_SET, Limit.MAYBE_CLEAR, Limit.MAYBE_LEFT_SET, Limit.PATHS_DIFFER
_MAX_RUNS = 64
_RUNS_WITHOUT_PROOF = 24
_VARIED_READS = 8

# Budgets count ops run.
_BUDGET = 40_000
_BUDGET_PER_OP = 8
_OVERDRAFT = 200_000
_LONG_RUN = Patience(ops=20_000)
_QUICK_RUN = Patience()


class Verdict(NamedTuple):
    program: Program
    findings: list[Finding]
    flags: list[FlagUsage]
    runs: int
    steps: int
    steps_run: int
    all_paths: bool
    """Whether flags and hazards were followed on every path, not only in the runs."""
    gaps: list[Gap]
    busiest: Trace
    """The run that did the most."""

    def implied_flags(self) -> list[FlagUsage]:
        """Not where work is unknown, or scalar: a flag may be there for what we cannot see."""
        if self.findings or not self.steps_run or any(gap.warns for gap in self.gaps):
            return []
        return [flag for flag in self.flags if flag.implied and flag.route[0] != "S"]


def check(kernel: Kernel, function: Op) -> Verdict:
    per_core = outlines(kernel, function)
    search = _Search(Program(kernel, function))
    search.cover()
    if unseen := search.unseen():
        search.observations.add(machine.out_of_turn(search.program, unseen))
    survey = all_paths.survey(per_core, search.observations, search.rules)
    if not search.has_error():
        search.look_into(survey)
    if not search.has_error():
        for suspect in survey.suspects:
            search.findings.setdefault(suspect.key, suspect)
    steps, unseen = search.steps, search.unseen()
    gaps = [*_reading_gaps(search.program), *search.gaps(survey, unseen)]
    return Verdict(
        search.program,
        list(search.findings.values()),
        search.usage.flags(),
        search.runs,
        len(steps),
        len(steps) - len(unseen),
        not survey.obstacle,
        gaps,
        search.busiest[1],
    )


def _reading_gaps(program: Program) -> list[Gap]:
    kernel, gaps = program.kernel, []
    if unplanned := kernel.unplanned(program.function):
        gaps.append(Gap(unplanned[0], Limit.UNPLACED_TILES, warns=True, ops=len(unplanned)))
    for op in program.ops:
        if any(step.pipe == ALL for step in kernel.work(op).steps) and not kernel.callee(op):
            gaps.append(Gap(op, Limit.UNKNOWN_OP, warns=True))
        elif op.regions and not kernel.module.facts(op).known:
            gaps.append(Gap(op, Limit.UNKNOWN_REGIONS, warns=True))
        elif op.name in ("pto.inttoptr", "pto.castptr") and _makes_global_pointer(kernel, op):
            gaps.append(Gap(op, Limit.UNKNOWN_POINTER, warns=True))
    return gaps


def _makes_global_pointer(kernel: Kernel, op: Op) -> bool:
    handles = [kernel.handle(value) for value in (*op.operands, *op.results)]
    if [handle and handle.space for handle in handles] != [None, "gm"]:
        return False
    pending = op.operands[:]
    for value in pending:
        if kernel.handle(value):
            return False
        pending += [v for v in value.op.operands if v not in pending] if value.op else ()
    return True


def _fullness(trace: Trace) -> tuple[int, int]:
    """How many different ops it ran, and then how many trips its loops made, up to a point."""
    ops = {event.step.op for event in trace.events if isinstance(event, Issue)}
    trips = {
        d.op: min(d.outcome, _SMALL_INPUTS[-1]) for d in trace.decisions if d.op.name in _LOOPS
    }
    return len(ops) if trace.finished else 0, sum(trips.values())


def _always(number: int) -> Chooser:
    return lambda value, nth: number


class _Search:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.rules = Rules(program)
        self.observations = Observations(program)
        self.usage = UsageLog()
        self.findings: dict[Hashable, Finding] = {}
        self.hints: Hints = {}
        self.runs = 0
        ops = (op for op in program.ops if not program.kernel.callee(op))
        self.steps = [step for op in ops for step in program.kernel.work(op).steps]
        self._reached: set[Op] = set()
        self._endless: dict[Op, None] = {}
        self._overshooting: dict[Op, None] = {}
        self.busiest = (-1, 0), Trace(Atoms(self._largest, self.hints))
        self._random = random.Random(0)
        self._budget = _BUDGET + _BUDGET_PER_OP * len(program.ops)
        self._outcomes: dict[Op, set[int]] = defaultdict(set)
        self._inputs: dict[Value, None] = {}
        self._finished = False
        self._shortened = False
        self._overflowed = False

    def cover(self) -> None:
        """Small inputs first, so that the path shown with a fault is a short one."""
        for number in _EVEN_INPUTS:
            if not self.runs or (self._inputs and self._budget > -_OVERDRAFT):
                self._run(_always(number))
        if self.hints and self._has_time():
            self._run(self._largest)
        stale = 0
        while self._untaken() and stale < _RUNS_WITHOUT_PROOF // 2 and self._has_time():
            known = sum(map(len, self._outcomes.values()))
            self._run(self._mixed())
            stale = stale + 1 if known == sum(map(len, self._outcomes.values())) else 0

    def unseen(self) -> list[Step]:
        return [step for step in self.steps if step.op not in self._reached]

    def has_error(self) -> bool:
        return any(fault.sure for fault in self.findings.values())

    def look_into(self, survey: Survey) -> None:
        """More runs, where following all paths has not settled the matter."""
        if not (survey.suspects or survey.doubted or survey.obstacle):
            return
        wanted = _MAX_RUNS if survey.suspects else _RUNS_WITHOUT_PROOF
        while self.runs < wanted and self._has_time():
            self._run(self._mixed())
        if self._shortened:
            self._shortened = self._run(self._largest, patience=_LONG_RUN).shortened

    def gaps(self, survey: Survey, unseen: list[Step]) -> list[Gap]:
        function, gaps = self.program.function, []
        if not self._finished:
            gaps.append(Gap(function, Limit.NO_FINISHED_RUN, warns=True))
        if obstacle := survey.obstacle:
            warns = obstacle.limit in _UNBALANCED and bool(self._untaken()) and not self.has_error()
            gaps.append(obstacle._replace(warns=warns))
        for limit, ops in (
            (Limit.UNKNOWN_LENGTHS, list(self._endless)),
            (Limit.WRONG_EXTRACT, list(self._overshooting)),
            (Limit.UNREACHED_OPS, [step.op for step in unseen]),
            (Limit.RUN_TIME_ADDRESSES, survey.doubted),
        ):
            if ops:
                gaps.append(Gap(ops[0], limit, ops=len(ops)))
        if self._shortened and (survey.doubted or survey.obstacle):
            gaps.append(Gap(function, Limit.SKIPPED_TRIPS))
        if self._overflowed:
            gaps.append(Gap(function, Limit.WINDOW))
        return gaps

    def _has_time(self) -> bool:
        return bool(self._inputs) and self._budget > 0 and self.runs < _MAX_RUNS

    def _untaken(self) -> list[Op]:
        """Branches with an arm that was never taken, and loops whose trips could vary more."""
        untaken = []
        for op in self.program.controls:
            seen = self._outcomes.get(op, set())
            if op.name in _LOOPS:
                varies = any(self.program.constants.constant(v) is None for v in op.operands[:3])
                wanted = 3 if varies and (len(seen) != 1 or seen <= {0, 1}) else 1
            else:
                wanted = max(2, len(op.regions))
            if len(seen) < wanted:
                untaken.append(op)
        return untaken

    def _largest(self, value: Value, nth: int) -> int:
        return max([_SMALL_INPUTS[-1], *self.hints.get(value, ())])

    def _mixed(self) -> Chooser:
        lasting: dict[Value, int] = {}

        def choose(value: Value, nth: int) -> int:
            # An input that is read again and again settles, so that its loop becomes periodic.
            if nth < _VARIED_READS and (value not in lasting or self._random.random() < 0.5):
                hinted = list(self.hints.get(value, ()))
                pool = hinted if hinted and self._random.random() < 0.7 else _SMALL_INPUTS
                lasting[value] = pool[int(self._random.random() * len(pool))]
            return lasting[value]

        return choose

    def _run(self, choose: Chooser, patience: Patience = _QUICK_RUN) -> Trace:
        trace = machine.run(self.program, choose, self.hints, patience)
        cores: tuple[Core | None, ...] = CORES if self.program.has_sections else (None,)
        replays = [Replay(trace, self.rules, self.usage, core) for core in cores]
        faults = [fault for replay in replays for fault in replay.findings.values()]
        if self.program.has_sections and not self.rules.cores_synchronise:
            faults += races_between_cores(trace)
        for fault in faults:
            if fault.key not in self.findings or fault.sure > self.findings[fault.key].sure:
                self.findings[fault.key] = fault
        for decision in trace.decisions:
            self._outcomes[decision.op].add(min(decision.outcome, _EVEN_INPUTS[-1]))
        self.observations.add(trace.events)
        for issue in trace.events:
            if isinstance(issue, Issue):
                self._reached.add(issue.step.op)
                if any(access.footprint.is_endless for access in issue.accesses):
                    self._endless[issue.step.op] = None
                elif issue.step.op.name in cube.LOWERED_EXTRACTS and any(
                    access.footprint.certain == "first" for access in issue.accesses
                ):
                    self._overshooting[issue.step.op] = None
        if (rank := _fullness(trace)) > self.busiest[0]:
            self.busiest = rank, trace
        self.runs += 1
        self._budget -= trace.ops_run
        self._inputs.update(dict.fromkeys(trace.atoms.inputs))
        self._finished |= trace.finished
        self._shortened |= trace.shortened
        self._overflowed |= any(replay.overflowed for replay in replays)
        return trace
