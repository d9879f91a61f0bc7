"""Faults of LLVM that any trip through a MIR file meets, whether or not it is scheduled."""

from collections.abc import Iterator
from typing import NamedTuple

from ptosched.amdgpu.mir.program import Function, Instruction, Program
from ptosched.amdgpu.mir.user_sgprs import miscount, padding_edits
from ptosched.ir.source import Source, Span

# The place of hidden_dynamic_lds_size among the implicit arguments, from code object version 5 on.
_DYNAMIC_LDS_SIZE = 120


class Loss(NamedTuple):
    """Something that llc will get wrong, with no message, when it reads the file back."""

    offset: int
    problem: str
    advice: str


def narrow_vcc_suffixes(instruction: Instruction) -> Iterator[Span]:
    """For wave32, llc prints an implicit $vcc_lo where its own reader insists on $vcc."""
    if instruction.opcode.startswith("INLINEASM"):
        return  # Its operands mean exactly what they name.
    for operand, place in zip(instruction.operands, instruction.places, strict=True):
        if operand.name == "$vcc_lo" and "implicit" in operand.text:
            start = place + operand.text.index("_lo")
            yield Span(start, start + len("_lo"))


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
