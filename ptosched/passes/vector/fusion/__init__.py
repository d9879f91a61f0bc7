"""Turns the loop that ptoas makes of each tile op into one loop that keeps values in registers.

    for row, column:  t[row, column] = exp(x[row, column])      for i:
    for row, column:  y[row, column] = 2 * t[row, column]         y[i] = 2 * exp(x[i])

    lift         reads a scope into a `nest`: loops, loads and stores, over a graph of pure ops
    scopes       which scopes can become one, and which bytes anyone reads after them
    loops        flattens, splits and fuses loops
    forwarding   passes stored values on to loads, and drops what no one reads
    barriers     orders the accesses that are left
    emit         writes a nest out again

passes/vector/fuse.py chooses among the results by the timing model, and has them checked.
"""

from ptosched.ir.ops import Op
from ptosched.pto.semantics.control import loop_of
from ptosched.pto.syntax.module import Module

_PLAIN = ("pto.vlds", "pto.vsts", "pto.mem_bar", "scf.yield")


def has_work(scopes: list[Op]) -> bool:
    """A quick test, which spares most hand-written kernels the loading of all the rest."""
    names = [op.name for scope in scopes for op in scope.walk()]
    repeats_a_fill = "pto.vlds" not in names and any(loop_of(scope.parent) for scope in scopes)
    return repeats_a_fill or max(len(scopes), names.count("pto.vsts"), names.count("scf.for")) > 1


def foreign_op(module: Module, scope: Op) -> Op | None:
    """The first op that is no loop, plain access, barrier or pure op. Its scope is not fused."""
    for op in scope.walk():
        facts = module.facts(op)
        is_pure = facts.pure and not op.regions and all(s.kind == "consume" for s in facts.state)
        if not (is_pure or loop_of(op) or op.name in _PLAIN):
            return op
    return None
