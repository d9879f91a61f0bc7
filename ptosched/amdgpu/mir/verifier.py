"""What the grammar cannot see: classes, subregisters, branch targets and lines cut short."""

from collections.abc import Mapping, Sequence

from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.program import Block, Instruction, RegisterClass
from ptosched.amdgpu.mir.registers import parse_class
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source


def register_classes(
    source: Source, blocks: Sequence[Block], declared: Mapping[str, str]
) -> dict[str, RegisterClass]:
    """The class of each virtual register that the code names."""
    mentions = [
        (operand, place)
        for block in blocks
        for instruction in block.instructions
        if not instruction.is_debug
        for operand, place in zip(instruction.operands, instruction.places, strict=True)
        if operand.is_virtual
    ]
    names = dict(declared)
    for operand, place in mentions:
        stated = operand.class_name
        if stated and names.setdefault(operand.name, stated) != stated:
            problem = f"{operand.name} has the class '{names[operand.name]}', not '{stated}'"
            raise InputError(source.locate(place), problem)
    classes = {}
    for operand, place in mentions:
        name = operand.name
        if name not in names:
            raise InputError(source.locate(place), f"{name} is never given a register class")
        try:
            classes[name] = parse_class(names[name])
        except ValueError as error:
            raise InputError(source.locate(place), f"{name}: {error}") from None
        if operand.lanes and operand.lanes.stop > classes[name].size:
            problem = f"{name} is a '{names[name]}', which has no sub{operand.lanes[-1]}"
            raise InputError(source.locate(place), problem)
    for name in _copied_with_accumulators(blocks, classes):
        if names[name].startswith("av_"):
            classes[name] = classes[name]._replace(bank="agpr")
    return classes


def _copied_with_accumulators(
    blocks: Sequence[Block], classes: Mapping[str, RegisterClass]
) -> set[str]:
    """One of these that could be in either vector file will be an AGPR."""
    copies = (each for block in blocks for each in block.instructions if each.opcode == "COPY")
    sides = ([op.name for op in copy.operands if op.is_virtual] for copy in copies)
    return {
        name for names in sides if any(classes[n].bank == "agpr" for n in names) for name in names
    }


def verify_blocks(source: Source, blocks: Sequence[Block]) -> None:
    numbers: set[int] = set()
    for block in blocks:
        if block.number in numbers:
            raise InputError(source.locate(block.start), f"a second block bb.{block.number}")
        numbers.add(block.number)
    for block in blocks:
        references = [(number, block.start) for number in block.successors or ()]
        for instruction in block.instructions:
            _verify_whole(source, instruction)
            references += ((number, instruction.span.start) for number in instruction.branches_to)
        for number, place in references:
            if number not in numbers:
                raise InputError(source.locate(place), f"there is no block bb.{number}")


def _verify_whole(source: Source, instruction: Instruction) -> None:
    """Implicit operands come last, so a line that was cut between two operands lacks them."""
    facts = opcode_facts(instruction.opcode)
    for flag, register in facts.implicit if facts else ():
        if not any(
            flag in op.flags and op.name.startswith(register) for op in instruction.operands
        ):
            problem = f"{instruction.opcode} lacks its '{flag} {register}'; is the line cut short?"
            raise InputError(source.locate(instruction.span.end), problem)
