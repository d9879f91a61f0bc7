"""Reading a MIR file, with an error for whatever would make llc refuse the parts that matter."""

import re
from collections.abc import Mapping, Sequence

from ptosched.amdgpu.isa.targets import Target, find_target
from ptosched.amdgpu.mir.embedded import IRFunction, IRModule
from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.operands import parse_class, parse_operand
from ptosched.amdgpu.mir.parser import parse_body, split_documents
from ptosched.amdgpu.mir.program import (
    Argument,
    Block,
    Function,
    Instruction,
    Program,
    RegisterClass,
)
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source, Span

_NEWER_THAN_THE_TABLES = ("gfx950",)
_TRIPLE = re.compile(r'^[ \t]*target triple = "([^"\n]*)"', re.MULTILINE)
_NAME = re.compile(r"""\s*(?:'((?:[^'\n]|'')*)'|"([^"\n]*)"|([^\s#]+))""")
_DECLARED = re.compile(r"\bid:\s*(\d+)\s*,\s*class:\s*(\w+)")
_ARGUMENT = re.compile(r"""(\w+):\s*\{?\s*reg:\s*['"]?(\$\w+)""")
_OCCUPANCY = re.compile(r"\boccupancy:\s*(\d{1,4})")
_KERNEL = re.compile(r"\bisEntryFunction:\s*true")
_MEMORY_BOUND = re.compile(r"\b(?:memoryBound|waveLimiter):\s*true")
_BODY_START = re.compile(r"[ \t]*\|[-+\d]*[ \t]*(?:#[^\n]*)?(?=[\r\n]|$)")


def read(source: Source, mcpu: str | None, only_function: str | None) -> Program:
    documents = split_documents(source)
    triple = _TRIPLE.search(source.text, *documents.ir)
    if triple and not triple[1].startswith("amdgcn"):
        problem = f"this MIR is for '{triple[1]}'; ptosched reads the MIR of amdgcn"
        raise InputError(source.locate(triple.start(1)), problem)
    module = IRModule(source.text[documents.ir.start : documents.ir.end])
    functions: dict[str, Function] = {}
    for keys in documents.functions:
        function = _function(source, keys, module, mcpu)
        if functions.setdefault(function.name, function) is not function:
            raise InputError(source.locate(function.start), f"a second function '{function.name}'")
    names = [name for name in functions if only_function in (None, name)]
    return Program(source, list(functions.values()), names, mcpu)


def _function(
    source: Source, keys: dict[str, Span], module: IRModule, mcpu: str | None
) -> Function:
    text, absent = source.text, Span(0, 0)
    named = _NAME.match(text, *keys["name"]) if "name" in keys else None
    if not named:
        first = source.line_start(min(keys.values()).start)
        raise InputError(source.locate(first), "this machine function has no 'name:'")
    group = named.lastindex or 0
    name, start = named[group].replace("''", "'"), named.start(group)
    if "body" not in keys:
        raise InputError(source.locate(start), f"'{name}' has no 'body:'; is the file cut short?")
    ir = module.function(name)
    target = _target(source, start, ir, mcpu)
    blocks = _blocks(source, keys["body"])
    declared = {
        f"%{number}": class_name
        for number, class_name in _DECLARED.findall(text, *keys.get("registers", absent))
    }
    details = keys.get("machineFunctionInfo", absent)
    occupancy = _OCCUPANCY.search(text, *details)
    return Function(
        name=name,
        start=start,
        target=target,
        stated_chip=ir.attributes.get("target-cpu", ""),
        is_kernel=bool(_KERNEL.search(text, *details)),
        is_memory_bound=bool(_MEMORY_BOUND.search(text, *details)),
        replays_loads=target.generation == "gfx9" and "-xnack" not in _features(ir),
        occupancy=min(int(occupancy[1] if occupancy else 0) or target.max_waves, target.max_waves),
        arguments=_arguments(source, details),
        classes=register_classes(source, blocks, declared),
        blocks=blocks,
        ir=ir,
        live_ins=keys.get("liveins", absent),
    )


def _target(source: Source, start: int, ir: IRFunction, mcpu: str | None) -> Target:
    chip = mcpu or ir.attributes.get("target-cpu")
    if not chip:
        problem = "the file does not say which chip this function is for; give it with --mcpu"
        raise InputError(source.locate(start), problem)
    if chip.partition(":")[0].lower() in _NEWER_THAN_THE_TABLES:
        problem = f"MIR is read as LLVM 19 prints it, which has no {chip}; schedule the assembly"
        raise InputError(source.locate(start), problem)
    try:
        target = find_target(chip, source.locate(start))
    except InputError as error:
        stated = source.text.find(f'"target-cpu"="{chip}"')
        raise InputError(source.locate(max(stated, 0) or start), error.diagnostic.message) from None
    return target.with_wave_size(64) if "+wavefrontsize64" in _features(ir) else target


def _features(ir: IRFunction) -> list[str]:
    return ir.attributes.get("target-features", "").split(",")


def _blocks(source: Source, value: Span) -> list[Block]:
    if not (opening := _BODY_START.match(source.text, *value)):
        raise InputError(source.locate(value.start), "expected '|' and then the blocks")
    blocks = parse_body(source, Span(opening.end(), value.end))
    verify_blocks(source, blocks)
    return blocks


def _arguments(source: Source, details: Span) -> dict[str, Argument]:
    arguments = {}
    for found in _ARGUMENT.finditer(source.text, *details):
        try:
            arguments[found[1]] = Argument(parse_operand(found[2]), found.start(2))
        except ValueError as error:
            raise InputError(source.locate(found.start(2)), str(error)) from None
    return arguments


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
