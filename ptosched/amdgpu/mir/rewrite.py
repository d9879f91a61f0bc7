"""Writing the new order. Lines move whole, and the gaps between them stay."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from ptosched.amdgpu.mir.describe import instruction_of
from ptosched.amdgpu.mir.program import Block, Instruction, Program
from ptosched.amdgpu.mir.round_trip import narrow_vcc_suffixes
from ptosched.ir.source import Edit, Source, Span
from ptosched.sched.search.result import FunctionResult, RegionResult

_KILLED = re.compile(r"killed[ \t]+")
_COMMENT = re.compile(r"[ \t]*;")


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
