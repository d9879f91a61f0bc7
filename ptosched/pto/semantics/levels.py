"""Which level of the dialect a function is written in."""

from enum import Enum

from ptosched.ir.ops import Op
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module


class Level(Enum):
    """The value says it in a sentence."""

    VMI = "VMI code, whose logical vectors have no registers yet"
    TILE = "a tile kernel"
    SCOPED = "VPTO code with vector scopes"
    UNSCOPED = "vector code with no pto.vecscope written"
    OTHER = "code with no vector ops"


def level_of(module: Module, function: Op) -> Level:
    """The highest level that any op of the function has."""
    facts = [module.facts(op) for op in function.walk()]
    if any(op.name.startswith("pto.vmi.") for op in function.walk()):
        return Level.VMI
    if any(fact.level == "tile" for fact in facts):
        return Level.TILE
    if any(fact.vector_scope for fact in facts):
        return Level.SCOPED
    return Level.UNSCOPED if any(fact.level == "vector" for fact in facts) else Level.OTHER


def kernel_kind(module: Module, function: Op) -> str | None:
    """`vector` or `cube`, if the function or a module around it says."""
    kind = module.inherited_attribute(function, "pto.kernel_kind")
    return None if kind is None else spelling.keyword_of(kind)
