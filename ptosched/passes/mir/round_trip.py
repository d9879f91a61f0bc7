"""Faults of LLVM that any trip through a MIR file meets, whether or not it is scheduled.

The file does not hold a kernel's count of user SGPRs.
The work-group's ids arrive right after the user SGPRs. llc adds up the entries of `argumentInfo`
when it reads a kernel back, and so forgets the SGPRs that it added as padding on gfx11. Spare
entries make up for them. They enable nothing, since that goes by the function's attributes. Each
counts for 2 or 4, so an odd count is rounded up, and the ids move up by one register:

    kernargSegmentPtr: { reg: '$sgpr0_sgpr1' }      kernargSegmentPtr: { reg: '$sgpr0_sgpr1' }
                                                    dispatchPtr: { reg: '$sgpr2_sgpr3' }  and 5 more
    workGroupIDX: { reg: '$sgpr15' }                workGroupIDX: { reg: '$sgpr16' }
    %0 = COPY $sgpr15                               %0 = COPY $sgpr16

Source: parseMachineFunctionInfo in LLVM's AMDGPUTargetMachine.cpp.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptosched.amdgpu.mir.program import Argument, Function, Program
from ptosched.ir.source import Edit, Source, Span

# The place of hidden_dynamic_lds_size among the implicit arguments, from code object version 5 on.
_DYNAMIC_LDS_SIZE = 120
_USER_SGPRS = {
    "privateSegmentBuffer": 4,
    "dispatchPtr": 2,
    "queuePtr": 2,
    "kernargSegmentPtr": 2,
    "dispatchID": 2,
    "flatScratchInit": 2,
    "implicitBufferPtr": 2,
}
_SYSTEM_SGPRS = (
    "workGroupIDX",
    "workGroupIDY",
    "workGroupIDZ",
    "workGroupInfo",
    "privateSegmentWaveByteOffset",
)
_SGPR = re.compile(r"\$sgpr(\d{1,3})\b")


class Loss(NamedTuple):
    """Something that llc will get wrong, with no message, when it reads the file back."""

    offset: int
    problem: str
    advice: str


def with_whole_vcc(program: Program) -> Source:
    """For wave32, llc prints an implicit $vcc_lo where its own reader insists on $vcc."""
    edits = []
    for function in program.functions:
        for instruction in function.instructions():
            if instruction.opcode.startswith("INLINEASM"):
                continue  # Its operands mean exactly what they name.
            for operand, place in zip(instruction.operands, instruction.places, strict=True):
                if operand.name == "$vcc_lo" and "implicit" in operand.text:
                    start = place + operand.text.index("_lo")
                    edits.append(Edit(start, start + len("_lo"), ()))
    return program.source.rewritten(edits)


def with_padding_kept(program: Program) -> Source:
    """The text with spare user SGPRs wherever they make up for those that llc forgets."""
    source, edits = program.source, []
    for function in program.functions:
        if lost := miscount(function):
            edits += padding_edits(source, function, lost) or []
    return source.rewritten(edits)


def losses(function: Function) -> Iterator[Loss]:
    name, module = function.name, function.ir.module
    assembly = "schedule the assembly instead"
    if lost := miscount(function):
        problem = (
            f"llc will give kernel '{name}' {lost.counted} user SGPRs instead of {lost.needed} "
            "when it reads this MIR back, and the kernel will compute wrong results"
        )
        is_padding = function.target.generation == "gfx11"
        advice = assembly if is_padding else f"preload no arguments, or {assembly}"
        yield Loss(lost.first_id.place, problem, advice)
    if module.has_dynamic_lds and function.ir.may_read_implicit_argument(_DYNAMIC_LDS_SIZE):
        problem = (
            f"'{name}' may read the size of its dynamic LDS, an argument that llc will leave out "
            "when it reads this MIR back"
        )
        yield Loss(function.start, problem, assembly)
    buffer = function.arguments.get("privateSegmentBuffer")
    if buffer and not function.is_kernel and module.triple.endswith("amdpal"):
        problem = f"llc will count the arguments of '{name}' as a shader's user SGPRs for PAL"
        yield Loss(buffer.place, problem, assembly)


class Miscount(NamedTuple):
    """The code expects `needed` user SGPRs, and llc will ask for `counted`."""

    first_id: Argument
    needed: int
    counted: int


def miscount(function: Function) -> Miscount | None:
    first_id = function.arguments.get("workGroupIDX")
    found = _SGPR.fullmatch(first_id.register.name) if first_id else None
    if not (function.is_kernel and first_id and found):
        return None
    counted = sum(size for name, size in _USER_SGPRS.items() if name in function.arguments)
    return Miscount(first_id, int(found[1]), counted) if int(found[1]) > counted else None


def padding_edits(source: Source, function: Function, lost: Miscount) -> list[Edit] | None:
    """None where the lost SGPRs are not padding, or the file has no shape that llc prints."""
    count = lost.needed + lost.needed % 2
    line = source.line_start(lost.first_id.place)
    has_own_line = source.text[line : lost.first_id.place].lstrip().startswith("workGroupIDX:")
    if function.target.generation != "gfx11" or not has_own_line:
        return None
    entries = _spare_entries(function, lost.counted, count)
    moves = _places_of_ids(source, function) if count > lost.needed else []
    if entries is None or moves is None:
        return None
    indent = source.indent(line)
    added = Edit(line, line, [f"{indent}{entry}{source.newline}" for entry in entries])
    return [added, *(Edit(*span, [_next(source.text[slice(*span)])]) for span in moves)]


def _spare_entries(function: Function, first: int, end: int) -> list[str] | None:
    """Entries for the SGPRs from `first` up to `end`, each aligned to its size."""
    spare = {name: size for name, size in _USER_SGPRS.items() if name not in function.arguments}
    entries = []
    while first < end:
        fitting = [name for name, size in spare.items() if not first % size and first + size <= end]
        if not fitting:
            return None
        size = spare.pop(fitting[0])
        register = "_".join(f"sgpr{number}" for number in range(first, first + size))
        entries.append(f"{fitting[0]}: {{ reg: '${register}' }} # padding")
        first += size
    return entries


def _places_of_ids(source: Source, function: Function) -> list[Span] | None:
    """Each place that names a system SGPR for the value that it has on entry."""
    arguments = [function.arguments[name] for name in _SYSTEM_SGPRS if name in function.arguments]
    names = {argument.register.name for argument in arguments}
    if not function.blocks:
        return None
    entry, *others = function.blocks
    is_reentered = any(entry.number in each.branches_to for each in function.instructions())
    if is_reentered or not all(map(_SGPR.fullmatch, names)):
        return None
    if any(any(_naming(source, block.live_ins, names)) for block in others):
        return None
    reads = _reads_on_entry(function, names)
    if reads is None:
        return None
    places = [Span(each.place, each.place + len(each.register.name)) for each in arguments]
    return [*places, *_naming(source, [function.live_ins, *entry.live_ins], names), *reads]


def _reads_on_entry(function: Function, names: set[str]) -> list[Span] | None:
    """Later reads of the same registers are of other values, such as a call's arguments."""
    unwritten = {name[1:] for name in names}
    written: set[str] = set()
    reads = []
    for instruction in function.blocks[0].instructions:
        for operand, place in zip(instruction.operands, instruction.places, strict=True):
            if operand.writes or unwritten.isdisjoint(operand.parts):
                continue
            if operand.name not in names or _next(operand.name)[1:] in written:
                return None
            start = place + operand.text.index(operand.name)
            reads.append(Span(start, start + len(operand.name)))
        written.update(part for each in instruction.operands if each.writes for part in each.parts)
        unwritten -= written
    return reads


def _naming(source: Source, lists: Sequence[Span], names: set[str]) -> Iterator[Span]:
    for span in lists:
        registers = _SGPR.finditer(source.text, *span)
        yield from (Span(*found.span()) for found in registers if found[0] in names)


def _next(register: str) -> str:
    return f"$sgpr{int(register.removeprefix('$sgpr')) + 1}"
