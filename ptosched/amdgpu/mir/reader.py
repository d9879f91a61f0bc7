"""Reading a MIR file, with an error for whatever would make llc refuse the parts that matter."""

import re

from ptosched.amdgpu.mir.body import parse_body
from ptosched.amdgpu.mir.documents import split_documents
from ptosched.amdgpu.mir.embedded import IRFunction, IRModule
from ptosched.amdgpu.mir.program import Argument, Block, Function, Program
from ptosched.amdgpu.mir.registers import parse_operand
from ptosched.amdgpu.mir.verifier import register_classes, verify_blocks
from ptosched.amdgpu.targets import Target, find_target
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
