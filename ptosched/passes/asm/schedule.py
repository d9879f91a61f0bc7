"""The pass: check the input's waits, reorder, put waits and padding back, and check the result.

Before and after:

    global_load_dword v1, ...            global_load_dword v1, ...
    s_waitcnt vmcnt(0)                   global_load_dword v2, ...
    v_mul_f32 v3, v1, v1          ->     s_waitcnt vmcnt(1)
    global_load_dword v2, ...            v_mul_f32 v3, v1, v1
    s_waitcnt vmcnt(0)                   s_waitcnt vmcnt(0)
    v_add_f32 v4, v3, v2                 v_add_f32 v4, v3, v2
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function, Obstacle, Program, Unschedulable
from ptosched.amdgpu.asm.reader import read
from ptosched.amdgpu.isa.targets import MODELS
from ptosched.check.asm.alu_waits import missing_alu_waits
from ptosched.check.asm.compare import find_fault
from ptosched.check.asm.faults import (
    AccessBeforeLdsFill,
    Fault,
    LdsStoreBeforeRead,
    MissingAluWait,
    MissingWait,
)
from ptosched.check.asm.inflight import check_waits
from ptosched.check.asm.spacing import certain_faults, unsafe_replays
from ptosched.ir.checked import rewrite_checked
from ptosched.ir.diagnostics import Diagnostic, Log, note
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Edit, Source
from ptosched.passes.asm.flow import Live, innermost_loops, live_out, register_use
from ptosched.passes.asm.obligations import Obligations
from ptosched.passes.asm.planning import Code, Plan, Planner, Settings
from ptosched.passes.asm.profile import occupancy_of, profile_loop
from ptosched.passes.asm.rewrite import block_edit
from ptosched.passes.asm.section import (
    Finding,
    FindingKind,
    FunctionWaits,
    Status,
    WaitsSection,
    WrittenBlock,
    as_written,
    summarise,
)
from ptosched.passes.asm.timing import SLOW_MEMORY, Classes, length, simulate, steady_trips
from ptosched.sched.cost import Cost
from ptosched.sched.model import Model
from ptosched.sched.model_file import load_model
from ptosched.sched.regions import Coverage
from ptosched.sched.search.result import BlockResult, FunctionResult, RegionResult, ScheduleSection

_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Schedule:
    apply: bool
    model: str | None = None
    effort: int = 1
    relaxed_memory: bool = False

    def run(self, program: Program, log: Log) -> Outcome:
        source, model_named = program.source, cache(load_model)
        log.diagnostics += program.warnings
        jobs = []
        for function in program.functions:
            model = model_named(self.model or function.target.model, MODELS)
            jobs.append(_Job(source, function, model, log, self.relaxed_memory))
        for job in jobs:
            job.schedule(self.effort)
        places = {job: place for place, job in enumerate(jobs)}
        output, rejected = rewrite_checked(
            source,
            {job: job.edits() for job in jobs},
            lambda text: read(text, program.mcpu, program.only_function),
            lambda job, new: job.check(new.functions[places[job]], new.source),
        )
        for job, (status, warning) in rejected.items():
            job.status = status
            log.diagnostics.append(warning)
        for job in jobs:
            job.warn_of_faults(self.apply)
        results = [job.results() for job in jobs]
        sections = (
            ScheduleSection(self.apply, [schedule for schedule, _ in results]),
            WaitsSection(self.apply, [waits for _, waits in results]),
        )
        return Outcome(output if self.apply else source, sections)


class _Rejection(NamedTuple):
    status: Status
    warning: Diagnostic


@dataclass(eq=False)
class _Job:
    """One function on its way through the pass: examined, planned, checked and reported."""

    source: Source
    function: Function
    model: Model
    log: Log
    relaxed_memory: bool = False
    status: Status = "left-alone"
    plan: Plan | None = None
    faults: list[Fault] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._live: Live = [set() for _ in self.function.blocks]
        self._classes = Classes(self.model, self.function.target)
        self._slow = Classes(self.model, self.function.target, SLOW_MEMORY)
        self._loops = [] if self.function.obstacle else innermost_loops(self.function)
        self._obligations = Obligations()
        self._input: Code = {block: block.instructions for block in self.function.blocks}

    @property
    def _output(self) -> Code:
        is_taken = self.status in ("scheduled", "repaired")
        return self.plan.code if self.plan and is_taken else self._input

    def schedule(self, effort: int) -> None:
        if self.function.obstacle:
            self.log.diagnostics.append(self._leave_alone(self.function.obstacle))
            return
        try:
            self._live = live_out(self.function)
            self._examine()
            lacking = [
                (f.instruction, f.field) for f in self.faults if isinstance(f, MissingAluWait)
            ]
            settings = Settings(effort, self.relaxed_memory, self._must_assume_worst(), lacking)
            planner = Planner(self.source, self.function, self.model, settings, self._live)
            self._obligations, self.plan = planner.obligations, planner.plan()
            if not self.faults and (slower := self._slower_loops(self.plan)):
                self.plan = planner.plan(kept=slower)
        except Unschedulable as error:
            self.log.diagnostics.append(self._leave_alone(error.obstacle))
            return
        self._note_what_stays(self.plan)
        if self.faults:
            self.status = "repaired"
        else:
            self.status = "scheduled" if self._is_gain(self.plan) else "no-gain"

    def _leave_alone(self, obstacle: Obstacle) -> Diagnostic:
        message = f"'{self.function.name}' is left as it is: {obstacle.reason}"
        self.findings.append(Finding("left-alone", self.source.line(obstacle.offset), message))
        return Diagnostic(
            "warning", self.source.locate(obstacle.offset), message, code="left-alone"
        )

    def _examine(self) -> None:
        waits, line = check_waits(self.function), self.source.line
        self.faults = [
            *waits.missing,
            *certain_faults(self.function),
            *missing_alu_waits(self.function),
        ]
        if self.function.demands_replay:  # otherwise its author may know that XNACK is off
            self.faults += unsafe_replays(self.function)
        for fault in self.faults:
            place = line(fault.instruction.start)
            earlier = line(fault.cause.start) if fault.cause else 0
            self.findings.append(Finding(_kind_of(fault), place, fault.message, earlier))
        for wait in waits.needless:
            message = f"'{wait.text}' has nothing to wait for"
            self.findings.append(Finding("needless-wait", line(wait.start), message))

    def _must_assume_worst(self) -> bool:
        """Whether the input has shown that its waits do not say which accesses meet."""
        if any(instruction.counts for instruction in self.function.instructions()):
            return any(
                isinstance(fault, AccessBeforeLdsFill | LdsStoreBeforeRead) for fault in self.faults
            )
        return any(isinstance(fault, MissingWait) for fault in self.faults)

    def _note_what_stays(self, plan: Plan) -> None:
        unknown = {
            i.name: i for i in reversed([*self.function.instructions()]) if "unknown" in i.traits
        }
        for instruction in reversed(unknown.values()):
            message = f"'{instruction.name}' is not known in this form, so nothing moves across it"
            self.log.warning(
                self.source.locate(instruction.start), message, code="unknown-instruction"
            )
        for count, (cause, stretch) in enumerate(plan.frozen.items()):
            lines = [self.source.line(instruction.start) for instruction in stretch]
            why = "pads for" if "nop" in cause.traits else "may have"
            message = (
                f"lines {min(lines)} to {max(lines)} stay as they are: "
                f"'{cause.name}' {why} a hazard that is not modelled"
            )
            self.findings.append(Finding("left-alone", self.source.line(cause.start), message))
            if count < _MOST_WARNINGS:
                self.log.remark(self.source.locate(cause.start), message, code="left-alone")

    def _is_gain(self, plan: Plan) -> bool:
        regions = [region for results in plan.regions.values() for region in results]
        before = self._cost(self._input, sum(r.before.excess for r in regions if r.changed))
        after = self._cost(plan.code, sum(r.after.excess for r in regions if r.changed))
        return after.beats(before)

    def _slower_loops(self, plan: Plan) -> list[Block]:
        """Their blocks. Regions are rated one by one, so a whole trip can still come out worse."""
        slower = []
        for loop in self._loops:
            before, after = self._trip_cost(self._input, loop), self._trip_cost(plan.code, loop)
            if after != before and not after.beats(before):
                slower += loop
        return slower

    def _trip_cost(self, code: Code, loop: Sequence[Block]) -> Cost:
        body = [instruction for block in loop for instruction in code[block]]
        usual, slow = (steady_trips(body, classes)[1] for classes in (self._classes, self._slow))
        return Cost(usual, other_cycles=(slow,))

    def _cost(self, code: Code, excess: int) -> Cost:
        """A run from top to bottom, and a trip of each loop; also with slow memory."""
        once = [instruction for instructions in code.values() for instruction in instructions]
        usual, slow = (length(simulate(once, classes)) for classes in (self._classes, self._slow))
        trips = [self._trip_cost(code, loop) for loop in self._loops]
        others = [slow, *(n for trip in trips for n in (trip.cycles, *trip.other_cycles))]
        return Cost(usual, (excess,), other_cycles=tuple(others))

    def edits(self) -> list[Edit]:
        changed = ((b, new) for b, new in self._output.items() if list(new) != b.instructions)
        return [block_edit(self.source, block, new) for block, new in changed]

    def check(self, new: Function, output: Source) -> _Rejection | None:
        try:
            fault = find_fault(
                self.function,
                new,
                relaxed_memory=self.relaxed_memory,
                assume_worst=self._must_assume_worst(),
            )
        except Unschedulable as error:
            return _Rejection("left-alone", self._leave_alone(error.obstacle))
        if not fault:
            return None
        text = output if fault.instruction in new.instructions() else self.source
        name, place = self.function.name, text.locate(fault.instruction.start)
        message = f"the new order failed its check, so '{name}' is kept: {fault.message}"
        return _Rejection(
            "check-failed", Diagnostic("warning", place, message, code="check-failed")
        )

    def warn_of_faults(self, applied: bool) -> None:
        is_mended = applied and self.status == "repaired"
        faults = sorted(self.faults, key=lambda fault: fault.instruction.start)
        locate = self.source.locate
        for fault in faults[:_MOST_WARNINGS]:
            notes = [note(locate(fault.cause.start), "it is issued here")] if fault.cause else []
            message = fault.message
            if is_mended:
                message += "; the output mends this"
            self._warn(fault, message, *notes)
        if rest := faults[_MOST_WARNINGS:]:
            self._warn(rest[0], f"{len(rest)} more from here on; the report lists them")

    def _warn(self, fault: Fault, message: str, *notes: Diagnostic) -> None:
        place = self.source.locate(fault.instruction.start)
        if _kind_of(fault) == "missing-wait":
            self.log.warning(place, message, *notes, code="missing-wait")
        else:
            self.log.warning(place, message, *notes, code="hazard")

    def results(self) -> tuple[FunctionResult, FunctionWaits]:
        function, live = self.function, self._live
        runs = []
        for code in (self._input, self._output):
            events = simulate((i for block in code.values() for i in block), self._classes)
            runs.append(summarise(self.source, events, register_use(function, code, live)))
        blocks = []
        for block, regions in self.plan.regions.items() if self.plan else ():
            if self._output is self._input:
                regions = [RegionResult.unchanged(region.problem) for region in regions]
            if regions:
                before = WrittenBlock(self._input[block], self._classes)
                after = WrittenBlock(self._output[block], self._classes)
                timed = [as_written(region, before, after) for region in regions]
                blocks.append(BlockResult(timed, block.label))
        coverage = self.plan.coverage if self.plan else Coverage.of(())
        name, target = function.name, function.target
        waits = FunctionWaits(
            name=name,
            line=self.source.line(function.start),
            target=target.name,
            wave_size=target.wave_size,
            is_allocated=function.is_allocated,
            status=self.status,
            before=runs[0],
            after=runs[1],
            findings=sorted(self.findings, key=lambda finding: finding.line),
            loops=[
                profile_loop(self.source, loop, self._output, self._classes, self._obligations)
                for loop in self._loops
            ],
            descriptor=function.descriptor,
            occupancy=occupancy_of(function, runs[0].registers),
        )
        return FunctionResult(name, target.name, self.model, blocks, coverage), waits


def _kind_of(fault: Fault) -> FindingKind:
    return "missing-wait" if isinstance(fault, MissingWait | MissingAluWait) else "hazard"
