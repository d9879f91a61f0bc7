"""The pass: check the input's waits, reorder, put waits back, and check the result."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ptosched.amdgpu.assembly import read
from ptosched.amdgpu.job import Job
from ptosched.amdgpu.program import Program
from ptosched.amdgpu.section import WaitsSection
from ptosched.ir.diagnostics import Log
from ptosched.ir.passes import Outcome
from ptosched.sched.model_file import load_model
from ptosched.sched.search.result import ScheduleSection

_MODELS = Path(__file__).with_name("models")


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
            model = model_named(self.model or function.target.model, _MODELS)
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
