"""Lines that say something about their neighbours, and are made again where those have moved.

`s_delay_alu` lets other waves run while a result is on its way, and names that result by counting
instructions backwards. LLVM's notes on loads into the LDS count the loads before them.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.opcodes import find_opcode
from ptosched.amdgpu.isa.operands import VCC
from ptosched.passes.asm.timing import Classes

# How far back a hint can name a result of each kind: in instructions, or for the SALU in cycles.
_REACH = {"TRANS32_DEP": 3, "VALU_DEP": 4, "SALU_CYCLE": 3}
_SKIPS = ("SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4")


class _Result(NamedTuple):
    """`number` counts the instructions of its kind, and `ready` all."""

    kind: str
    number: int
    ready: int


def with_hints(
    code: dict[Block, list[Instruction]], classes: Classes, in_bundles: Collection[Instruction]
) -> dict[Block, list[Instruction]]:
    """Code without hints gets none. Nothing comes before an instruction of `in_bundles`."""
    has_hints = any("hint" in i.traits for block in code for i in block.instructions)
    stale, result = _stale(code), {}
    for block, new in code.items():
        if block not in stale:
            result[block] = block.instructions
        else:
            new = _with_notes(block, new)
            result[block] = _with_delays(new, classes, in_bundles) if has_hints else new
    return result


def _stale(code: dict[Block, list[Instruction]]) -> Collection[Block]:
    """The blocks that have changed, and those whose hints can reach back into one."""

    def work(instructions: Sequence[Instruction]) -> list[Instruction]:
        return [i for i in instructions if i.traits.isdisjoint(("hint", "note"))]

    changed = (block for block, new in code.items() if work(new) != work(block.instructions))
    stale = dict.fromkeys(changed, _REACH["VALU_DEP"] + 1)
    pending = list(stale.items())
    while pending:
        block, reach = pending.pop()
        for successor in block.successors:
            left = reach - sum("valu" in i.traits for i in successor.instructions)
            if successor not in stale or left > stale[successor]:
                stale[successor] = left
                if left > 0:
                    pending.append((successor, left))
    return stale


def _with_notes(block: Block, code: list[Instruction]) -> list[Instruction]:
    """Each goes right after the last barrier or use of the LDS that it followed."""
    notes: dict[Instruction | None, list[Instruction]] = {}
    anchor = None
    for instruction in block.instructions:
        if "note" in instruction.traits and instruction not in code:
            notes.setdefault(anchor, []).append(instruction)
        elif instruction.traits & {"barrier", "to-lds"} or (
            "lds" in instruction.traits and instruction.address
        ):
            anchor = instruction
    return [*notes.get(None, ()), *(i for each in code for i in (each, *notes.get(each, ())))]


def _with_delays(
    code: Sequence[Instruction], classes: Classes, in_bundles: Collection[Instruction]
) -> list[Instruction]:
    """A hint has room for two delays, if the second comes soon enough."""
    result: list[Instruction] = []
    open_hint: int | None = None
    for instruction, delays in _delays(code, classes):
        if delays and instruction not in in_bundles:
            skip = len(_SKIPS) if open_hint is None else len(result) - open_hint - 1
            if open_hint is not None and len(delays) == 1 and skip < len(_SKIPS):
                result[open_hint].text += f" | instskip({_SKIPS[skip]}) | instid1({delays[0]})"
                open_hint = None
            else:
                open_hint = len(result) if len(delays) == 1 else None
                fields = " | ".join(f"instid{n}({delay})" for n, delay in enumerate(delays[:2]))
                traits = find_opcode("s_delay_alu").traits
                result.append(Instruction("s_delay_alu", f"s_delay_alu {fields}", traits))
        result.append(instruction)
    return result


def _delays(
    code: Sequence[Instruction], classes: Classes
) -> Iterator[tuple[Instruction, list[str]]]:
    """For each instruction, the youngest result of each kind that it reads before it is ready."""
    results: dict[str, _Result] = {}
    issued, awaited = dict.fromkeys(_REACH, 0), dict.fromkeys(_REACH, 0)
    for now, instruction in enumerate(code):
        own, delays = _kind(instruction), []
        if not instruction.traits.isdisjoint(("vmem", "lds", "drains-va_vdst")):
            awaited = issued.copy()  # these wait for the VALU by themselves
        early = [results[r] for r in _delayed_sources(instruction) if r in results] if own else []
        for kind, reach in _REACH.items():
            pending = [
                r for r in early if r.kind == kind and r.ready > now and r.number > awaited[kind]
            ]
            if pending and (own != "SALU_CYCLE" or kind == own):
                result = max(pending)
                distance = (
                    result.ready - now if kind == "SALU_CYCLE" else issued[kind] - result.number + 1
                )
                if distance <= reach:
                    delays.append(f"{kind}_{distance}")
                    awaited[kind] = result.number
        yield instruction, delays
        if own:
            issued[own] += 1
            result = _Result(own, issued[own], now + classes.of(instruction).latency)
            results.update(dict.fromkeys(instruction.writes, result))
        else:
            for register in instruction.writes:
                results.pop(register, None)


def _kind(instruction: Instruction) -> str:
    if "valu" in instruction.traits:
        return "TRANS32_DEP" if "trans" in instruction.traits else "VALU_DEP"
    return "SALU_CYCLE" if "salu" in instruction.traits else ""


def _delayed_sources(instruction: Instruction) -> Sequence[str]:
    """A mask in VCC is forwarded."""
    if instruction.traits.isdisjoint(("select", "carry-in")):
        return instruction.sources
    return [register for register in instruction.sources if register not in VCC]
