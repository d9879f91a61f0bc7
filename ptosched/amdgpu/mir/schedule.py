"""The pass: reorder each region for latency, within the registers that keep the occupancy."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ptosched.amdgpu.mir.planning import Planner
from ptosched.amdgpu.mir.program import Function, Program
from ptosched.amdgpu.mir.reader import read
from ptosched.amdgpu.mir.rewrite import rewritten
from ptosched.amdgpu.mir.round_trip import losses, with_padding_kept
from ptosched.check.mir.compare import find_fault
from ptosched.ir.diagnostics import Log, note
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Source
from ptosched.sched.model_file import load_model
from ptosched.sched.search.result import ScheduleSection

_MODELS = Path(__file__).parents[1] / "models"
_DIRECTIVES = ("SCHED_GROUP_BARRIER", "IGLP_OPT")


@dataclass(frozen=True)
class Schedule:
    apply: bool
    model: str | None = None
    effort: int = 1

    def run(self, program: Program, log: Log) -> Outcome:
        given, program = program, self._made_safe_for_llc(program, log)
        source, names, model_named = program.source, set(program.function_names), cache(load_model)
        planners = []
        for function in program.functions:
            if function.name in names:
                _warn_of_surprises(source, function, log)
                model = model_named(self.model or function.target.model, _MODELS)
                planners.append(Planner(source, function, model, self.effort))
        results = [planner.scheduled() for planner in planners]
        output = rewritten(program, results)
        if output is not source and (
            fault := find_fault(program, read(output, program.mcpu, None))
        ):
            problem = f"the new order failed its check, so the input's is kept: {fault.problem}"
            log.warning(source.locate(fault.offset), problem)
            results = [planner.unchanged() for planner in planners]
            output = rewritten(program, results)
        section = ScheduleSection(self.apply, results)
        return Outcome(output if self.apply else given.source, [section])

    def _made_safe_for_llc(self, given: Program, log: Log) -> Program:
        """What llc would get wrong, and cannot be mended, stops a run that writes MIR."""
        source = with_padding_kept(given)
        program = given
        if source is not given.source:
            program = read(source, given.mcpu, None)._replace(function_names=given.function_names)
        written = program if self.apply else given
        report = log.error if self.apply else log.warning
        for function, mended in zip(written.functions, program.functions, strict=True):
            remaining = {loss.problem for loss in losses(mended)}
            for offset, problem, advice in losses(function):
                place = written.source.locate(offset)
                advice = advice if problem in remaining else "--sched=on mends this"
                report(place, problem, note(place._replace(line_text=""), advice))
        return program


def _warn_of_surprises(source: Source, function: Function, log: Log) -> None:
    name, chip = function.name, function.target.name
    code = [instruction for block in function.blocks for instruction in block.instructions]
    if function.stated_chip not in ("", chip):
        problem = f"'{name}' is compiled for {function.stated_chip}, but scheduled for {chip}"
        log.warning(source.locate(function.start), problem)
    if not function.classes and sum(bool(instruction.operands) for instruction in code) > 2:
        problem = (
            f"'{name}' is left as it is: its registers are allocated, so its waits and spacing "
            "may depend on its order; use -stop-before=machine-scheduler"
        )
        log.warning(source.locate(function.start), problem)
    if directive := next((each for each in code if each.opcode in _DIRECTIVES), None):
        problem = f"{directive.opcode} stays in place, but the order that it asks for is not built"
        log.warning(source.locate(directive.span.start), problem)
