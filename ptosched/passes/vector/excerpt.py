"""A file cut down to one scope, so that trying a rewrite of it costs no more than the scope."""

from ptosched.ir.ops import Op
from ptosched.ir.source import Edit, Source
from ptosched.pto.syntax.module import Module


def excerpt(module: Module, scope: Op) -> Source:
    """The scope, the ops around it, and those that its operands come from, at their own lines."""
    around = list(scope.ancestors())
    kept = {scope, *around}
    endings = (block.ops[-1] for op in around for block in op.blocks() if block.ops)
    whole = [op for op in endings if module.facts(op).terminates]
    kept.update(whole)
    pending = [*around, *whole, scope, *scope.walk()]
    while pending:
        for value in pending.pop().operands:
            if (op := value.op) and op not in kept and not scope.start <= op.start < scope.end:
                kept.add(op)
                pending += [op, *op.walk()]
    source = module.source
    edits = [Edit(op.start, op.end, ()) for op in module.top.ops if op not in kept]
    for block in (block for op in around for block in op.blocks() if block.ops):
        cursor = block.ops[0].start
        for op in filter(kept.__contains__, block.ops):
            edits.append(Edit(cursor, op.start, [source.newline + source.indent(op.start)]))
            cursor = op.end
        edits.append(Edit(cursor, block.ops[-1].end, ()))
    return source.rewritten(edits)
