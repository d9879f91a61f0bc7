"""Removes tile ops whose results nothing reads.

pto.texp ins(%x) outs(%unused)          pto.tabs ins(%x) outs(%y)
pto.tabs ins(%x) outs(%y)               pto.tstore ins(%y) outs(%out)
pto.tstore ins(%y) outs(%out)
"""

from ptosched.check.interpreter.run import leaves_local_memory
from ptosched.ir.ops import Op
from ptosched.pto.analysis.dependences import may_meet
from ptosched.pto.analysis.pointers import Addresses
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.semantics.ops import memory_operands
from ptosched.pto.syntax.rewriter import Rewriter


def erase_dead_ops(kernel: Kernel, function: Op, rewriter: Rewriter) -> list[Op]:
    if leaves_local_memory(kernel, function):
        return []
    addresses = Addresses(kernel, function)
    touched: dict[Op, tuple[list[MemoryRegion], list[MemoryRegion]]] = {}
    for op in function.walk():
        for use in (use for step in kernel.work(op).steps for use in step.uses):
            read, written = touched.setdefault(op, ([], []))
            read += addresses.touched(use, repeated=False) if use.reads else ()
            written += addresses.touched(use, repeated=False) if use.writes else ()

    def is_dead(op: Op) -> bool:
        others = (place for other in touched if other is not op for place in touched[other][0])
        written = touched[op][1]
        is_local = all(place.space != "gm" and place.buffer is None for place in written)
        is_computation = memory_operands(kernel.module, op).outs and not op.results
        return bool(is_computation and is_local) and not any(
            read.space == own.space and may_meet(own, read) for read in others for own in written
        )

    erased = []
    while dead := [op for op in touched if is_dead(op)]:
        for op in dead:
            rewriter.erase(op)
            del touched[op]
        erased += dead
    return erased
