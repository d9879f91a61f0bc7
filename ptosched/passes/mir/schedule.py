"""The pass: reorder each region for latency, within the registers that keep the occupancy.

Before and after:

    %1 = GLOBAL_LOAD_DWORD %from         %1 = GLOBAL_LOAD_DWORD %from
    GLOBAL_STORE_DWORD %1, %to     ->    %2 = GLOBAL_LOAD_DWORD %from, 128
    %2 = GLOBAL_LOAD_DWORD %from, 128    GLOBAL_STORE_DWORD %1, %to
    GLOBAL_STORE_DWORD %2, %to, 128      GLOBAL_STORE_DWORD %2, %to, 128
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from ptosched.amdgpu.isa.targets import MODELS
from ptosched.amdgpu.mir.program import Block, Function, Instruction, Program
from ptosched.amdgpu.mir.reader import read
from ptosched.check.mir.compare import find_fault
from ptosched.ir.checked import rewrite_checked
from ptosched.ir.diagnostics import Log, note
from ptosched.ir.lines import Line, move_lines
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Edit, Source, Span
from ptosched.passes.mir.describe import instruction_of
from ptosched.passes.mir.planning import Planner
from ptosched.passes.mir.round_trip import losses, with_padding_kept, with_whole_vcc
from ptosched.sched.model_file import load_model
from ptosched.sched.search.result import FunctionResult, ScheduleSection

_DIRECTIVES = ("SCHED_GROUP_BARRIER", "IGLP_OPT")
_KILLED = re.compile(r"killed[ \t]+")
_COMMENT = re.compile(r"[ \t]*;")


@dataclass(frozen=True)
class Schedule:
    apply: bool
    model: str | None = None
    effort: int = 1

    def run(self, program: Program, log: Log) -> Outcome:
        given, program = program, self._made_safe_for_llc(program, log)
        source, names, model_named = program.source, set(program.function_names), cache(load_model)
        planners: dict[int, Planner] = {}
        for index, function in enumerate(program.functions):
            if function.name in names:
                _warn_of_surprises(source, function, log)
                model = model_named(self.model or function.target.model, MODELS)
                planners[index] = Planner(source, function, model, self.effort)
        results = {index: planner.scheduled() for index, planner in planners.items()}

        @cache
        def read_again(text: Source) -> Program:
            return program if text is source else read(text, program.mcpu, None)

        output, rejected = rewrite_checked(
            source,
            {n: list(_edits(source, program.functions[n], results[n])) for n in results},
            read_again,
            lambda index, new: find_fault(program, new, index),
        )
        for index, fault in rejected.items():
            problem = f"the new order failed its check, so the input's is kept: {fault.message}"
            log.warning(source.locate(fault.offset), problem, code="check-failed")
            results[index] = planners[index].unchanged()
        section = ScheduleSection(self.apply, list(results.values()))
        output = with_whole_vcc(read_again(output)) if self.apply else given.source
        return Outcome(output, [section])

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
                report(
                    place,
                    problem,
                    note(place._replace(line_text=""), advice),
                    code="llc-round-trip",
                )
        return program


def _warn_of_surprises(source: Source, function: Function, log: Log) -> None:
    name, chip = function.name, function.target.name
    code = list(function.instructions())
    if function.stated_chip not in ("", chip):
        problem = f"'{name}' is compiled for {function.stated_chip}, but scheduled for {chip}"
        log.warning(source.locate(function.start), problem, code="other-target")
    if not function.classes and sum(bool(instruction.operands) for instruction in code) > 2:
        problem = (
            f"'{name}' is left as it is: its registers are allocated, so its waits and spacing "
            "may depend on its order; use -stop-before=machine-scheduler"
        )
        log.warning(source.locate(function.start), problem, code="left-alone")
    if directive := next((each for each in code if each.opcode in _DIRECTIVES), None):
        problem = f"{directive.opcode} stays in place, but the order that it asks for is not built"
        log.warning(source.locate(directive.span.start), problem, code="left-alone")


def _edits(source: Source, function: Function, result: FunctionResult) -> Iterator[Edit]:
    for block, scheduled in zip(function.blocks, result.blocks, strict=True):
        for region in scheduled.regions:
            if region.changed:
                old = [_line(source, block, instruction_of(each)) for each in region.problem.instrs]
                yield move_lines(source, old, region.after.order, indent="")


def _line(source: Source, block: Block, instruction: Instruction) -> Line:
    """An instruction takes along the comments above it and the debug instructions below it."""
    lead = start = source.line_start(instruction.span.start)
    while _COMMENT.match(source.text, above := source.line_start(lead - 1)):
        lead = above
    code = block.instructions
    following = bisect_right(code, instruction.span, key=lambda each: each.span)
    while following < len(code) and code[following].is_debug:
        following += 1
    end = source.line_end(code[following - 1].span.end)
    return Line(lead, Span(start, end), cuts=list(_kill_flags(instruction)))


def _kill_flags(instruction: Instruction) -> Iterator[Span]:
    """Which read is the last may change. llc works it out again."""
    for operand, place in zip(instruction.operands, instruction.places, strict=True):
        if "killed" in operand.flags and (found := _KILLED.search(operand.text)):
            yield Span(place + found.start(), place + found.end())
