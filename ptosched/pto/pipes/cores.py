"""Which kind of core runs an op. In a function with sections, each core skips the other's."""

from ptosched.ir.ops import Op
from ptosched.pto.pipes.pipetable import CORES, Core
from ptosched.pto.semantics.levels import kernel_kind
from ptosched.pto.syntax.module import Module

SECTIONS: dict[str, Core] = {"pto.section.cube": "cube", "pto.section.vector": "vector"}


def section_core(op: Op) -> Core | None:
    """The core of the section that the op is in."""
    return next((SECTIONS[outer.name] for outer in op.ancestors() if outer.name in SECTIONS), None)


def declared_core(module: Module, op: Op) -> Core | None:
    """By its section, or by the `pto.kernel_kind` around it."""
    kind = section_core(op) or kernel_kind(module, op)
    return next((core for core in CORES if core == kind), None)


def has_sections(op: Op) -> bool:
    return any(inner.name in SECTIONS for inner in (op, *op.walk()))
