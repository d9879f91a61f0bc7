"""Checks one function, alone and with its other half, and says what that has covered."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from ptosched.check.sync import all_paths
from ptosched.check.sync.acceptance import is_accepted
from ptosched.check.sync.all_paths import Observations, Survey
from ptosched.check.sync.cross_core import check_block, ordered_by_round_trips
from ptosched.check.sync.fifo_slots import slot_faults
from ptosched.check.sync.findings import NOT_CHECKED, Finding, Gap, Limit, Race
from ptosched.check.sync.flag_usage import FlagUsage, UsageLog
from ptosched.check.sync.happens_before import Replay
from ptosched.check.sync.hazards import Rules
from ptosched.check.sync.run import machine
from ptosched.check.sync.run.inputs import MAX_RUNS, RUNS_WITHOUT_PROOF, Inputs
from ptosched.check.sync.run.machine import Patience
from ptosched.check.sync.run.numbers import Chooser
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import Issue, Trace
from ptosched.check.sync.scopes import Scopes
from ptosched.ir.ops import Op
from ptosched.pto.memory import cube
from ptosched.pto.pipes.exchanges import CoreFlag, FifoOp
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mixed import MixedKernel, mixed_kernel
from ptosched.pto.pipes.outline import outlines
from ptosched.pto.pipes.pipetable import ALL, CORES, Core
from ptosched.pto.pipes.work import Step

_UNBALANCED = Limit.MAYBE_SET, Limit.MAYBE_CLEAR, Limit.MAYBE_LEFT_SET, Limit.PATHS_DIFFER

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
    accepted: int = 0
    """The findings that comments have accepted. They are not among the others."""

    def with_findings(self, more: Iterable[Finding]) -> "Verdict":
        module, kept, accepted = self.program.kernel.module, list(self.findings), self.accepted
        for finding in more:
            if any(is_accepted(module, finding.code, op) for op in finding.ops):
                accepted += 1
            else:
                kept.append(finding)
        return self._replace(findings=kept, accepted=accepted)

    def implied_flags(self) -> list[FlagUsage]:
        """Not where work is unknown, or scalar: a flag may be there for what we cannot see."""
        if self.findings or not self.steps_run or any(gap.warns for gap in self.gaps):
            return []
        return [flag for flag in self.flags if flag.implied and flag.route[0] != "S"]


def check(kernel: Kernel, function: Op, past_errors: bool = False) -> Verdict:
    """`past_errors` goes on after an error, for a pass that compares two versions' findings."""
    program, mixed = Program(kernel, function), mixed_kernel(kernel, function)
    search, survey = _search(program, Rules(program), past_errors)
    has_race = survey.suspects or any(type(found) is Race for found in search.findings.values())
    if mixed and has_race and (ordered := ordered_by_round_trips(kernel, mixed)):
        search, survey = _search(program, Rules(program, ordered), past_errors)
    if past_errors or not search.has_error():
        for suspect in survey.suspects:
            search.findings.setdefault(suspect.key, suspect)
    steps, unseen = search.steps, search.unseen()
    shared, shared_gaps = _between_cores(program, mixed)
    gaps = [*_reading_gaps(search.program), *search.gaps(survey, unseen), *shared_gaps]
    silenced = [gap for gap in gaps if gap.warns and search.rules.accepts(NOT_CHECKED, gap.op)]
    verdict = Verdict(
        search.program,
        [],
        search.usage.flags(),
        search.inputs.runs,
        len(steps),
        len(steps) - len(unseen),
        not survey.obstacle,
        [gap._replace(warns=False) if gap in silenced else gap for gap in gaps],
        len(silenced),
    )
    return verdict.with_findings([*search.findings.values(), *shared])


def _search(program: Program, rules: Rules, past_errors: bool) -> "tuple[_Search, Survey]":
    per_core = outlines(program.kernel, program.function)
    search = _Search(program, rules)
    search.inputs.cover()
    if unseen := search.unseen():
        search.observations.add(machine.out_of_turn(program, unseen))
    survey = all_paths.survey(per_core, search.observations, rules)
    if past_errors or not search.has_error():
        search.look_into(survey)
    return search, survey


def _between_cores(program: Program, mixed: MixedKernel | None) -> tuple[list[Finding], list[Gap]]:
    """Of what the check of the whole block finds, that which is in this half."""
    kernel = program.kernel
    if mixed is None:
        talks = [op for op in program.ops if isinstance(kernel.exchange(op), CoreFlag | FifoOp)]
        return [], [Gap(op, Limit.HALF_A_KERNEL) for op in talks[:1]]
    found, gaps = check_block(kernel, mixed)
    own = {program.function, *program.ops}
    return [f for f in found if f.op in own], [gap for gap in gaps if gap.op in own]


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


class _Search:
    def __init__(self, program: Program, rules: Rules) -> None:
        self.program = program
        self.rules = rules
        self.observations = Observations(program)
        self.usage = UsageLog()
        self.findings: dict[Hashable, Finding] = {}
        budget = _BUDGET + _BUDGET_PER_OP * len(program.ops)
        self.inputs = Inputs([program], lambda choose: [self._run(choose)], budget, _OVERDRAFT)
        ops = (op for op in program.ops if not program.kernel.callee(op))
        self.steps = [step for op in ops for step in program.kernel.work(op).steps]
        self._scopes = Scopes(program.kernel, self.rules)
        self._exchanges = any(map(program.kernel.exchange, program.ops))
        self._reached: set[Op] = set()
        self._endless: dict[Op, None] = {}
        self._overshooting: dict[Op, None] = {}
        self._finished = False
        self._shortened = False
        self._overflowed = False

    def unseen(self) -> list[Step]:
        return [step for step in self.steps if step.op not in self._reached]

    def has_error(self) -> bool:
        return any(
            finding.sure and not any(self.rules.accepts(finding.code, op) for op in finding.ops)
            for finding in self.findings.values()
        )

    def look_into(self, survey: Survey) -> None:
        """More runs, where following all paths has not settled the matter."""
        if survey.suspects or survey.doubted or survey.obstacle:
            self.inputs.vary(MAX_RUNS if survey.suspects else RUNS_WITHOUT_PROOF)
        elif not self._scopes.skipped_overlap:
            return
        if self._shortened:
            longer = self._run(self.inputs.largest, patience=_LONG_RUN)
            self.inputs.count([longer])
            self._shortened = longer.shortened

    def gaps(self, survey: Survey, unseen: list[Step]) -> list[Gap]:
        function, gaps = self.program.function, []
        if not self._finished:
            gaps.append(Gap(function, Limit.NO_FINISHED_RUN, warns=True))
        if obstacle := survey.obstacle:
            is_open = obstacle.limit in _UNBALANCED and bool(self.inputs.untaken())
            gaps.append(obstacle._replace(warns=is_open and not self.has_error()))
        for limit, ops in (
            (Limit.UNKNOWN_LENGTHS, list(self._endless)),
            (Limit.UNKNOWN_LANES, list(self._scopes.unplaced)),
            (Limit.WRONG_EXTRACT, list(self._overshooting)),
            (Limit.UNREACHED_OPS, [step.op for step in unseen]),
            (Limit.RUN_TIME_ADDRESSES, survey.doubted),
        ):
            if ops:
                gaps.append(Gap(ops[0], limit, ops=len(ops)))
        if self._shortened and (survey.doubted or survey.obstacle or self._scopes.skipped_overlap):
            gaps.append(Gap(function, Limit.SKIPPED_TRIPS))
        if self._overflowed:
            gaps.append(Gap(function, Limit.WINDOW))
        return gaps

    def _run(self, choose: Chooser, patience: Patience = _QUICK_RUN) -> Trace:
        trace = machine.run(self.program, choose, self.inputs.hints, patience)
        self.rules.next_run()
        found: list[Finding] = list(self._scopes.replay(trace))
        cores: tuple[Core | None, ...] = CORES if self.program.is_mixed else (None,)
        for core in cores:
            replay = Replay(trace, self.rules, self.usage, core)
            self._overflowed |= replay.overflowed
            found += replay.findings.values()
            if self._exchanges:
                found += slot_faults(self.program, trace, core)
        for finding in found:
            if finding.key not in self.findings or finding.sure > self.findings[finding.key].sure:
                self.findings[finding.key] = finding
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
        self._finished |= trace.finished
        self._shortened |= trace.shortened
        return trace
