"""Removes tile ops whose results nothing reads.

pto.texp ins(%x) outs(%unused)          pto.tabs ins(%x) outs(%y)
pto.tabs ins(%x) outs(%y)               pto.tstore ins(%y) outs(%out)
pto.tstore ins(%y) outs(%out)
"""

from collections import Counter

from ptosched.ir.ops import Op
from ptosched.passes.tiles.buffers import Dataflow
from ptosched.pto.syntax.rewriter import Rewriter


def erase_dead_ops(flow: Dataflow, rewriter: Rewriter) -> list[Op]:
    """A load stays, since it may be there to warm a cache."""
    code, erased = flow.code, []
    leaves = [op for op in code.ops if code.is_statement(op) and not op.regions]
    readers = Counter(flow.values[t.tile] for op in leaves for t in code.touches[op] if t.reads)
    for op in reversed(leaves):
        written = [flow.values[touch.tile] for touch in code.touches[op] if touch.writes]
        if op.results or op in code.fences or code.global_accesses[op] or not written:
            continue
        if all(buffer.is_movable and not readers[buffer] for buffer in written):
            readers.subtract(flow.values[t.tile] for t in code.touches[op] if t.reads)
            rewriter.erase(op)
            erased.append(op)
    return erased
