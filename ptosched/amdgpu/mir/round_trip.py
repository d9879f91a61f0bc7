"""Faults of LLVM that any trip through a MIR file meets, whether or not it is scheduled."""

from collections.abc import Iterator

from ptosched.amdgpu.mir.program import Function, Instruction
from ptosched.ir.diagnostics import Log, note
from ptosched.ir.source import Source, Span

# The arguments that llc counts as user SGPRs when it reads a function back, with their sizes.
_USER_SGPRS = {
    "privateSegmentBuffer": 4,
    "dispatchPtr": 2,
    "queuePtr": 2,
    "kernargSegmentPtr": 2,
    "dispatchID": 2,
    "flatScratchInit": 2,
}


def narrow_vcc_suffixes(instruction: Instruction) -> Iterator[Span]:
    """For wave32, llc prints an implicit $vcc_lo where its own reader insists on $vcc."""
    if instruction.opcode.startswith("INLINEASM"):
        return  # Its operands mean exactly what they name.
    for operand, place in zip(instruction.operands, instruction.places, strict=True):
        if operand.name == "$vcc_lo" and "implicit" in operand.text:
            start = place + operand.text.index("_lo")
            yield Span(start, start + len("_lo"))


def warn_of_lost_user_sgprs(source: Source, function: Function, log: Log) -> None:
    """The file does not hold the count, so llc forgets SGPRs that are padding or preloaded."""
    first_id = function.arguments.get("workGroupIDX")
    if not function.is_kernel or not first_id or not first_id.register.name.startswith("$sgpr"):
        return
    needed = int(first_id.register.parts[0].removeprefix("sgpr"))
    counted = sum(size for name, size in _USER_SGPRS.items() if name in function.arguments)
    if needed <= counted:
        return
    place = source.locate(first_id.place)
    problem = (
        f"llc will give kernel '{function.name}' {counted} user SGPRs instead of {needed} when it "
        f"reads this MIR back for {function.stated_chip or function.target.name}, and the kernel "
        "will compute wrong results"
    )
    repair = (
        f"in the assembly that llc writes, set '.amdhsa_user_sgpr_count {needed}' under "
        f"'.amdhsa_kernel {function.name}', and then assemble it"
    )
    log.warning(place, problem, note(place._replace(line_text=""), repair))
