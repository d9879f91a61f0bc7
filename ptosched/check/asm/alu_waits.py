"""On gfx12, a scalar register whose pair a VALU has read needs s_wait_alu between write and read.

Source: LLVM's AMDGPUWaitSGPRHazards.cpp. LLVM 19 has no such rule, so only a function that has one
of these waits is expected to have them all.
"""

from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.operands import VCC, file_of
from ptosched.check.asm.faults import MissingAluWait
from ptosched.check.asm.paths import entry_states


class _Write(NamedTuple):
    """One that may not have arrived. `field` is the one of s_wait_alu that waits for it."""

    register: str
    field: str
    instruction: Instruction


_State = frozenset[int | _Write]
"""The pairs that a VALU has read, and the writes to them since."""
_VCC_PAIR = 53


def missing_alu_waits(function: Function) -> list[MissingAluWait]:
    found: dict[tuple[Instruction, str], MissingAluWait] = {}
    code = function.instructions()
    if not (function.is_allocated and any("scalar-wait" in each.traits for each in code)):
        return []

    def through(block: Block, state: _State) -> _State:
        pairs = {fact for fact in state if isinstance(fact, int)}
        writes = {fact for fact in state if isinstance(fact, _Write)}
        for instruction in block.instructions:
            writes = _still_pending(writes, instruction)
            sources = _scalars(instruction.reads) if _is_alu(instruction) else {}
            for write in sorted(writes, key=lambda each: (each.instruction.start, each.register)):
                if write.register in sources and write in writes:
                    fault = MissingAluWait(
                        instruction, write.instruction, write.register, write.field
                    )
                    found[instruction, write.field] = fault
                    writes = {other for other in writes if other.field != write.field}
            if "valu" in instruction.traits:
                pairs.update(sources.values())
            for register, pair in _scalars(instruction.writes).items():
                if pair in pairs and _is_alu(instruction):
                    writes = {other for other in writes if other.register != register}
                    writes.add(_Write(register, _field(instruction, register), instruction))
        return frozenset([*pairs, *writes])

    def first(block: Block) -> _State:
        is_called = block.index == 0 and not function.is_kernel
        return frozenset(range(_VCC_PAIR + 1) if is_called else ())

    for block, state in entry_states(function, first, through, lambda a, b: a | b).items():
        through(block, state)
    return sorted(found.values(), key=lambda fault: (fault.instruction.start, fault.field))


def _is_alu(instruction: Instruction) -> bool:
    return not instruction.traits.isdisjoint(("valu", "salu", "branch"))


def _scalars(registers: tuple[str, ...]) -> dict[str, int]:
    """Each with its pair."""
    return {
        register: _VCC_PAIR if register in VCC else int(register[1:]) // 2
        for register in registers
        if register in VCC or file_of(register) == "s"
    }


def _field(writer: Instruction, register: str) -> str:
    if "valu" not in writer.traits:
        return "sa_sdst"
    return "va_vcc" if register in VCC else "va_sdst"


def _still_pending(writes: set[_Write], instruction: Instruction) -> set[_Write]:
    """Scalar and buffer accesses wait for them all, and an SALU read for those of the VALU."""
    traits = instruction.traits
    if not writes or not traits.isdisjoint(("smem", "buffer", "image", "call", "opaque")):
        return set()
    done = {write.field for write in writes if f"drains-{write.field}" in traits}
    if not traits.isdisjoint(("salu", "branch")):
        done.update("va_vcc" if name in VCC else "va_sdst" for name in _scalars(instruction.reads))
    return {write for write in writes if write.field not in done}
