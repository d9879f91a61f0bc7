"""Takes a kernel's flags and barriers out, so that it can be scheduled and given new ones."""

from ptosched.check.interpreter.any_op import SEEN_BY_OTHERS
from ptosched.ir.ops import Op
from ptosched.ir.source import Source
from ptosched.passes.sync.emit import TAIL_MARK
from ptosched.passes.sync.synchronise import has_flags
from ptosched.passes.tiles.statements import ObstacleError, refuse_unsupported
from ptosched.pto.pipes.exchanges import FIFO_OPS
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.signals import Barrier
from ptosched.pto.syntax.rewriter import Rewriter


def without_flags(kernel: Kernel, function: Op) -> Source:
    """Where other cores take part, a flag or a barrier may be there for their sake.

    The barriers then stay. The flags can go only if all that is shared is FIFOs.
    """
    module, rewriter = kernel.module, Rewriter(kernel.module)
    refuse_unsupported(kernel, function)
    shared = [op for op in function.walk() if SEEN_BY_OTHERS.match(op.name)]
    unusual = [op for op in shared if op.name not in FIFO_OPS]
    if unusual and has_flags(kernel, function):
        raise ObstacleError(module, unusual[0], "may rely on the kernel's own flags")
    for op in function.walk():
        signal = kernel.signal(op)
        is_last = module.attribute(op, TAIL_MARK) is not None if signal else False
        if signal and not is_last and not (shared and isinstance(signal, Barrier)):
            rewriter.erase(op)
    return rewriter.source()
