"""The pass: check the input's waits, reorder, put waits back, and check the result."""

from dataclasses import dataclass, field
from functools import cache

from ptosched.amdgpu.asm.program import Function, Obstacle, Program, Unschedulable
from ptosched.amdgpu.asm.reader import read
from ptosched.amdgpu.isa.targets import MODELS
from ptosched.check.asm.compare import find_fault
from ptosched.check.asm.faults import AccessBeforeLdsFill, Fault, MissingWait
from ptosched.check.asm.inflight import check_waits
from ptosched.check.asm.spacing import certain_faults, close_pairs, unsafe_replays
from ptosched.ir.diagnostics import Log, note
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Edit, Source
from ptosched.passes.asm.flow import Live, live_out, register_use
from ptosched.passes.asm.messages import describe
from ptosched.passes.asm.planning import Code, Plan, Settings, plan_function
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
from ptosched.passes.asm.timing import Classes, length, simulate, with_trips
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
            jobs.append(Job(source, function, model, log, self.relaxed_memory))
        for job in jobs:
            job.schedule(self.effort)
        output = source.rewritten(edit for job in jobs for edit in job.edits())
        if output is not source:
            rewritten = read(output, program.mcpu, program.only_function).functions
            passed = [job.check(new, output) for job, new in zip(jobs, rewritten, strict=True)]
            if not all(passed):
                output = source.rewritten(edit for job in jobs for edit in job.edits())
        for job in jobs:
            job.warn_of_faults(self.apply)
        results = [job.results() for job in jobs]
        sections = (
            ScheduleSection(self.apply, [schedule for schedule, _ in results]),
            WaitsSection(self.apply, [waits for _, waits in results]),
        )
        return Outcome(output if self.apply else source, sections)


@dataclass
class Job:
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
        self._input: Code = {block: block.instructions for block in self.function.blocks}

    @property
    def _output(self) -> Code:
        is_taken = self.status in ("scheduled", "repaired")
        return self.plan.code if self.plan and is_taken else self._input

    def schedule(self, effort: int) -> None:
        if self.function.obstacle:
            self._leave_alone(self.function.obstacle)
            return
        try:
            self._live = live_out(self.function)
            self._examine()
            settings = Settings(effort, self.relaxed_memory, self._must_assume_worst())
            self.plan = plan_function(self.source, self.function, self.model, settings, self._live)
        except Unschedulable as error:
            self._leave_alone(error.obstacle)
            return
        self._note_what_stays(self.plan)
        if self.faults:
            self.status = "repaired"
        else:
            self.status = "scheduled" if self._is_gain(self.plan) else "no-gain"

    def _leave_alone(self, obstacle: Obstacle) -> None:
        self.status = "left-alone"
        message = f"'{self.function.name}' is left as it is: {obstacle.reason}"
        self.log.warning(self.source.locate(obstacle.offset), message)
        self.findings.append(Finding("left-alone", self.source.line(obstacle.offset), message))

    def _examine(self) -> None:
        waits, line = check_waits(self.function), self.source.line
        self.faults = [*waits.missing, *certain_faults(close_pairs(self.function))]
        if self.function.demands_replay:  # otherwise its author may know that XNACK is off
            self.faults += unsafe_replays(self.function)
        for fault in self.faults:
            kind: FindingKind = "missing-wait" if isinstance(fault, MissingWait) else "hazard"
            place = line(fault.instruction.start)
            earlier = line(fault.cause.start) if fault.cause else 0
            self.findings.append(Finding(kind, place, describe(fault), earlier))
        for wait in waits.needless:
            message = f"'{wait.text}' has nothing to wait for"
            self.findings.append(Finding("needless-wait", line(wait.start), message))

    def _must_assume_worst(self) -> bool:
        """Whether the input has shown that its waits do not say which accesses meet."""
        if any(instruction.counts for instruction in self.function.instructions()):
            return any(isinstance(fault, AccessBeforeLdsFill) for fault in self.faults)
        return any(isinstance(fault, MissingWait) for fault in self.faults)

    def _note_what_stays(self, plan: Plan) -> None:
        unknown = {
            i.name: i for i in reversed([*self.function.instructions()]) if "unknown" in i.traits
        }
        for instruction in reversed(unknown.values()):
            message = f"'{instruction.name}' is not known in this form, so nothing moves across it"
            self.log.warning(self.source.locate(instruction.start), message)
        for count, (cause, stretch) in enumerate(plan.frozen.items()):
            lines = [self.source.line(instruction.start) for instruction in stretch]
            why = "pads for" if "nop" in cause.traits else "may have"
            message = (
                f"lines {min(lines)} to {max(lines)} stay as they are: "
                f"'{cause.name}' {why} a hazard that is not modelled"
            )
            self.findings.append(Finding("left-alone", self.source.line(cause.start), message))
            if count < _MOST_WARNINGS:
                self.log.remark(self.source.locate(cause.start), message)

    def _is_gain(self, plan: Plan) -> bool:
        """Registers over the limit come first, and then cycles, with loops weighing more."""
        regions = [region for results in plan.regions.values() for region in results]
        if any(r.changed and r.after.excess < r.before.excess for r in regions):
            return True
        costs = [self._costs(code) for code in (self._input, plan.code)]
        return costs[1] != costs[0] and all(map(int.__le__, costs[1], costs[0]))

    def _costs(self, code: Code) -> list[int]:
        """The model has no figure for a hint, so one that is lost counts as a cycle."""
        once = [instruction for instructions in code.values() for instruction in instructions]
        looped = list(with_trips(code))
        return [
            length(simulate(run, self._classes)) - sum("hint" in i.traits for i in run)
            for run in ([once] if len(looped) == len(once) else [once, looped])
        ]

    def edits(self) -> list[Edit]:
        changed = ((b, new) for b, new in self._output.items() if list(new) != b.instructions)
        return [block_edit(self.source, block, new) for block, new in changed]

    def check(self, new: Function, output: Source) -> bool:
        if self._output is self._input:
            return True
        try:
            fault = find_fault(
                self.function,
                new,
                relaxed_memory=self.relaxed_memory,
                assume_worst=self._must_assume_worst(),
            )
        except Unschedulable as error:
            self._leave_alone(error.obstacle)
            return False
        if fault:
            text = output if fault.instruction in new.instructions() else self.source
            name = self.function.name
            message = f"the new order failed its check, so '{name}' is kept: {describe(fault)}"
            self.log.warning(text.locate(fault.instruction.start), message)
            self.status = "check-failed"
        return not fault

    def warn_of_faults(self, applied: bool) -> None:
        is_mended = applied and self.status == "repaired"
        faults = sorted(self.faults, key=lambda fault: fault.instruction.start)
        locate = self.source.locate
        for fault in faults[:_MOST_WARNINGS]:
            notes = [note(locate(fault.cause.start), "it is issued here")] if fault.cause else []
            message = describe(fault)
            if is_mended:
                message += "; the output mends this"
            self.log.warning(locate(fault.instruction.start), message, *notes)
        if rest := faults[_MOST_WARNINGS:]:
            message = f"{len(rest)} more from here on; the report lists them"
            self.log.warning(locate(rest[0].instruction.start), message)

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
        )
        return FunctionResult(name, target.name, self.model, blocks, coverage), waits
