"""What the replay may find, and the words for it."""

from dataclasses import dataclass

from ptosched.ir.diagnostics import Diagnostic, note
from ptosched.ir.ops import Op
from ptosched.pto.syntax.module import Module


@dataclass(frozen=True)
class Fault:
    module: Module
    op: Op


class OtherInput(Fault):
    pass


class LostOp(Fault):
    pass


class BadUnrolling(Fault):
    pass


@dataclass(frozen=True)
class SwappedAccesses(Fault):
    passed: Op


def describe(fault: Fault) -> Diagnostic:
    name = f"'{fault.op.name}'"
    if isinstance(fault, SwappedAccesses):
        other = f"the '{fault.passed.name}' on line {fault.module.line(fault.passed)}"
        problem = f"this {name} would pass {other}, which may touch the same bytes"
    elif isinstance(fault, BadUnrolling):
        problem = "this loop cannot be unrolled so"
    elif isinstance(fault, LostOp):
        problem = f"this {name} would be lost"
    else:
        problem = f"this {name} would not read what it read before"
    return note(fault.module.locate(fault.op), problem)
