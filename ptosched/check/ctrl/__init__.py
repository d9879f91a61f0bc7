"""What the checkers of --expand-mad (expansion.py) and --optimize-ctrl (state.py) can find."""

from enum import Enum
from typing import NamedTuple

from ptosched.ir.ops import Op


class Problem(Enum):
    """The value says it in words."""

    STATE_AT_OP = "'{op}' would see another value in {name}"
    STATE_AFTER_OP = "after '{op}' there would be another value in {name}"
    OPERAND = "'{op}' would get another value for {name}"
    ADDED_OP = "'{op}' would hold a new '{name}'"
    OTHER_OP = "the code at '{op}' would be different"
    OTHER_PARTS = "'{op}' would have other parts"
    OTHER_RESULTS = "'{op}' would define other values"
    OP_COUNT = "the number of ops has changed"
    CHANGED_OP = "'{op}' has changed"
    NO_GUARD = "it is not a guard around '{name}'"
    POINTERS = "the raw op has other pointers"
    MODES = "the guard sets other bits"
    FIELDS = "the last operand holds other sizes or flags"


class Finding(NamedTuple):
    """`op` is in the function as it was before the pass. `name` is a register, value or op."""

    problem: Problem
    op: Op
    name: str = ""

    def __str__(self) -> str:
        return self.problem.value.format(op=self.op.name, name=self.name)
