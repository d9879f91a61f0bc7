"""What `pto.mem_bar` orders. Within a vector scope, loads and stores of UB may pass each other.

Source: PTOAS, docs/isa/micro-isa/01-pipeline-sync.md and docs/designs/vecscope-membar-design.md.
"""

import re
from itertools import product

from ptosched.ir.ops import Op, Value
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.semantics import control
from ptosched.pto.syntax.module import Module

MEM_BAR = "pto.mem_bar"
VECTOR, SCALAR = ("VLD", "VST"), ("LD", "ST")
"""The classes of access, by the names that barriers give them: loads, then stores."""
CLASSES = (*VECTOR, *SCALAR)
STORES = "VST", "ST"

Ordering = tuple[str, str]
"""Every earlier access of the first class finishes before a later one of the second starts."""

_FAMILIES = {"VV_ALL": (VECTOR, VECTOR), "VS_ALL": (VECTOR, SCALAR), "SV_ALL": (SCALAR, VECTOR)}
_KINDS: dict[str, list[Ordering]] = {
    **{f"{first}_{then}": [(first, then)] for first, then in product(CLASSES, CLASSES)},
    **{kind: list(product(*sides)) for kind, sides in _FAMILIES.items()},
}
_KIND = re.compile(rf"\b({'|'.join(_KINDS)})\b")


def orderings(module: Module, barrier: Op) -> list[Ordering]:
    """Empty for SS_ALL, as scalar accesses keep their order anyway."""
    kind = _KIND.search(module.shape(barrier))
    return _KINDS[kind[1]] if kind else []


def weakest_kinds(wanted: list[Ordering]) -> list[str]:
    """The fewest barriers that give all of these at one place."""
    kinds = []
    for family in _FAMILIES:
        own = [ordering for ordering in _KINDS[family] if ordering in wanted]
        if own:
            kinds.append(family if len(own) > 1 else "_".join(own[0]))
    return kinds


def mem_bar_text(kind: str) -> str:
    return f'{MEM_BAR} "{kind}"'


def access_class(kernel: Kernel, op: Op) -> str | None:
    """Of an op in a scope. None unless it is one load or one store of UB."""
    facts, steps = kernel.module.facts(op), kernel.work(op).steps
    uses = [use for step in steps for use in step.uses]
    if not uses or any(use.space != "ub" for use in uses) or facts.memory not in ("read", "write"):
        return None
    load, store = VECTOR if facts.level == "vector" else SCALAR
    return store if facts.memory == "write" else load


def may_pass(first: str, then: str) -> bool:
    """Whether two accesses of these classes need ordering if they share a byte."""
    return (first in STORES or then in STORES) and (first in VECTOR or then in VECTOR)


def scopes_of(kernel: Kernel, function: Op) -> list[Op]:
    return [op for op in function.walk() if kernel.module.facts(op).vector_scope]


def is_one_stream(module: Module, earlier: Op, later: Op, loop: Op | None) -> bool:
    """Whether two unaligned stores are parts of one stream, which writes no byte twice.

    Such stores hand an align register on, from the `init_align` that starts the stream.
    `loop` is the one whose trips part the two, if any.
    """
    starts = _stream_starts(module, earlier)
    # A stream that starts within that loop starts afresh in each trip, perhaps on the same bytes.
    if loop and any(loop.start < start.start < loop.end and start.op for start in starts):
        return False
    return len(starts) == 1 and starts == _stream_starts(module, later)


def _stream_starts(module: Module, op: Op) -> set[Value]:
    def aligns(user: Op) -> list[Value]:
        return [value for value in user.operands if "pto.align" in module.type_of(value)]

    starts: set[Value] = set()
    seen = aligns(op) if module.facts(op).memory == "write" else []
    for value in seen:
        sources = control.merged(module, value) or (aligns(value.op) if value.op else [])
        seen += [source for source in sources if source not in seen]
        if not sources:
            starts.add(value)
    return starts
