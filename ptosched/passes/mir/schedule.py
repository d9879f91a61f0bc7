"""The pass: reorder each region for latency, within the registers that keep the occupancy."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from ptosched.amdgpu.isa.targets import MODELS
from ptosched.amdgpu.mir.program import Block, Function, Instruction, Program
from ptosched.amdgpu.mir.reader import read
from ptosched.check.mir.compare import find_fault
from ptosched.ir.diagnostics import Log, note
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Edit, Source, Span
from ptosched.passes.mir.describe import instruction_of
from ptosched.passes.mir.planning import Planner
from ptosched.passes.mir.round_trip import losses, narrow_vcc_suffixes, with_padding_kept
from ptosched.sched.model_file import load_model
from ptosched.sched.search.result import FunctionResult, RegionResult, ScheduleSection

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
        planners = []
        for function in program.functions:
            if function.name in names:
                _warn_of_surprises(source, function, log)
                model = model_named(self.model or function.target.model, MODELS)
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


def rewritten(program: Program, results: Sequence[FunctionResult]) -> Source:
    """Every function is made readable for llc, whether or not it has a result."""
    scheduled = {result.name: result.blocks for result in results}
    edits: list[Edit] = []
    for function in program.functions:
        for index, block in enumerate(function.blocks):
            regions = scheduled[function.name][index].regions if function.name in scheduled else ()
            edits += _block_edits(program.source, block, [r for r in regions if r.changed])
    return program.source.rewritten(edits)


def _block_edits(source: Source, block: Block, regions: Sequence[RegionResult]) -> Iterator[Edit]:
    moved: set[Span] = set()
    for region in regions:
        instructions = list(map(instruction_of, region.problem.instrs))
        moved.update(instruction.span for instruction in instructions)
        slots = [_lines(source, block, instruction) for instruction in instructions]
        for slot, node in zip(slots, region.after.order, strict=True):
            cuts = [*_kill_flags(instructions[node]), *narrow_vcc_suffixes(instructions[node])]
            yield Edit(*slot, list(_without(slots[node], sorted(cuts))))
    for instruction in block.instructions:
        if instruction.span not in moved:
            yield from (Edit(*cut, ()) for cut in narrow_vcc_suffixes(instruction))


def _lines(source: Source, block: Block, instruction: Instruction) -> Span:
    """An instruction takes along the comments above it and the debug instructions below it."""
    start = source.line_start(instruction.span.start)
    while _COMMENT.match(source.text, above := source.line_start(start - 1)):
        start = above
    code = block.instructions
    following = bisect_right(code, instruction.span, key=lambda each: each.span)
    while following < len(code) and code[following].is_debug:
        following += 1
    return Span(start, source.line_end(code[following - 1].span.end))


def _kill_flags(instruction: Instruction) -> Iterator[Span]:
    """Which read is the last may change. llc works it out again."""
    for operand, place in zip(instruction.operands, instruction.places, strict=True):
        if "killed" in operand.flags and (found := _KILLED.search(operand.text)):
            yield Span(place + found.start(), place + found.end())


def _without(whole: Span, cuts: Sequence[Span]) -> Iterator[Span]:
    start = whole.start
    for cut in cuts:
        yield Span(start, cut.start)
        start = cut.end
    yield Span(start, whole.end)
