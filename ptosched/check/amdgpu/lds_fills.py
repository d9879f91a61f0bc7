"""Where each load into the LDS puts its data, as far as the text shows."""

from ptosched.amdgpu.program import Function, Instruction

Filled = tuple[int, str] | None
"""A place in the LDS, as M0 and the instruction's offset. None is one that is not known."""


def fill_places(function: Function) -> dict[Instruction, Filled]:
    """M0 is followed within a block, where it is set to a number."""
    places: dict[Instruction, Filled] = {}
    for block in function.blocks:
        m0 = None
        for instruction in block.instructions:
            if "to-lds" in instruction.traits:
                offset = instruction.modifiers.get("offset", "0")
                places[instruction] = None if m0 is None else (m0, offset)
            elif instruction.name in ("s_mov_b32", "s_movk_i32") and "m0" in instruction.writes:
                m0 = instruction.operands[1].value
            elif "m0" in instruction.writes or instruction.traits & {"call", "opaque"}:
                m0 = None
    return places
