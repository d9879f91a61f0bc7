"""Which functions can be scheduled, and what to tell the user about the others."""

import shlex
from collections import defaultdict

from ptosched.ir.diagnostics import Log, note
from ptosched.ir.ops import Op
from ptosched.ir.source import Location
from ptosched.pto.semantics.levels import Level, kernel_kind, level_of
from ptosched.pto.syntax.module import Module

TARGET = "a5"


def scopes_of(module: Module, function: Op) -> list[Op]:
    return [op for op in function.walk() if module.facts(op).vector_scope]


def select(module: Module, log: Log, apply: bool) -> list[Op]:
    """The functions with scopes to schedule. Passing over others is a warning under --sched=on."""
    chosen: list[Op] = []
    others: defaultdict[Level, list[Op]] = defaultdict(list)
    said, has_tiles = len(log.diagnostics), False
    for function in module.functions:
        level, kind = level_of(module, function), kernel_kind(module, function)
        if level is Level.TILE and not scopes_of(module, function):
            has_tiles = True  # passes/tiles has its own to say
        elif kind not in (None, "vector"):
            name = module.symbol(function)
            log.remark(
                module.locate(function),
                f"@{name} is a {kind} kernel; only vector scopes are scheduled",
            )
        elif level is not Level.VMI and scopes_of(module, function):
            chosen += [function] if _has_target(module, function, log) else []
        elif level is not Level.OTHER:
            others[level].append(function)
    for level, functions in others.items():
        _explain_level(module, level, functions, log, apply)
    if not (chosen or has_tiles) and len(log.diagnostics) == said:
        log.remark(Location(module.source.name), "there is no vector code to schedule")
    return chosen


def _has_target(module: Module, function: Op, log: Log) -> bool:
    target = module.target(function)
    if target == TARGET:
        return True
    found = f"module targets '{target}'"
    if target is None:
        found = "neither this module nor an enclosing module defines 'pto.target_arch'"
    elif module.arch:
        found = f"--pto-arch is '{target}'"
    place = module.locate(function.parent or function)
    advice = f'if it is for A5, pass --pto-arch=a5, or give the module pto.target_arch = "{TARGET}"'
    problem = f"VPTO scheduler requires target architecture '{TARGET}', but {found}"
    log.error(place, problem, note(Location(place.file), advice))
    return False


def _explain_level(
    module: Module, level: Level, functions: list[Op], log: Log, apply: bool
) -> None:
    first, file = functions[0], module.source.name
    more = f" (as are {len(functions) - 1} more)" if len(functions) > 1 else ""
    message = (
        f"@{module.symbol(first)} is {level.value}{more}, so it has no vector scopes to schedule"
    )
    flags = ["--pto-arch=a5", "--pto-backend=vpto"]
    tiles = (op for op in first.walk() if op.name in ("pto.alloc_tile", "pto.alloc_multi_tile"))
    if any("addr" in module.shape(op) for op in tiles):
        flags.append("--pto-level=level3")
    command = (
        f"ptoas {' '.join(flags)} --emit-vpto "
        f"{'-' if file == '<stdin>' else shlex.quote(file)} -o - | "
        f"ptosched --sched={'on' if apply else 'analyze'}"
    )
    advice = note(Location(file), f"for A5, lower it first: {command}")
    (log.warning if apply else log.remark)(module.locate(first), message, advice)
