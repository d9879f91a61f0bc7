"""Conditions on the bounds of loops, which say whether a path runs a loop's body."""

from dataclasses import dataclass, field

from ptosched.ir.ops import Op, Value
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.control import Loop

# More comparisons than this in one test would cost more than the write that they save.
MAX_COMPARISONS = 6


@dataclass(frozen=True)
class Runs:
    """True if a loop has at least one trip. Loops with the same bounds are equal here."""

    lower: Value | int
    upper: Value | int
    type: str
    unsigned: bool
    loop: Loop = field(compare=False)

    def known_before(self, op: Op) -> bool:
        """Whether the bounds can be compared in front of an op that holds or precedes the loop."""
        return not any(
            isinstance(bound, Value) and op.start <= bound.start < self.loop.op.start
            for bound in (self.lower, self.upper)
        )


Condition = tuple[tuple[Runs, ...], ...]
"""True if, in any one of the groups, all loops run."""

ALWAYS: Condition = ((),)
NEVER: Condition = ()


def runs(constants: Constants, loop: Loop) -> Condition:
    lower, upper = constants.constant(loop.lower), constants.constant(loop.upper)
    unsigned = constants.is_unsigned(loop)
    if lower is not None and upper is not None:
        wraps = unsigned and (lower < 0) != (upper < 0)
        return ALWAYS if (lower < upper) != wraps else NEVER
    bounds = loop.lower if lower is None else lower, loop.upper if upper is None else upper
    return ((Runs(*bounds, constants.module.type_of(loop.counter) or "index", unsigned, loop),),)


def late_loop(condition: Condition, op: Op) -> Op | None:
    """A loop of the condition whose bounds are not known in front of the op."""
    late = (runs for group in condition for runs in group if not runs.known_before(op))
    return next((runs.loop.op for runs in late), None)


def implies(premise: Condition, conclusion: Condition) -> bool:
    return all(any({*wanted} <= {*group} for wanted in conclusion) for group in premise)


def either(first: Condition | None, second: Condition | None) -> Condition | None:
    """None stands for a condition that is too large to test."""
    if ALWAYS in (first, second):
        return ALWAYS
    if first is None or second is None:
        return None
    added = tuple(group for group in second if not implies((group,), first))
    return _if_small((*(group for group in first if not implies((group,), added)), *added))


def both(first: Condition, second: Condition | None) -> Condition | None:
    if second is None:
        return None
    return _if_small(tuple(tuple(dict.fromkeys(a + b)) for a in first for b in second))


def _if_small(condition: Condition) -> Condition | None:
    comparisons = {comparison for group in condition for comparison in group}
    return condition if max(len(comparisons), len(condition)) <= MAX_COMPARISONS else None
