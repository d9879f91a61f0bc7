"""Which registers are live in a vector scope, across its loops and branches."""

from collections.abc import Collection

from ptosched.ir.ops import Block, Op
from ptosched.passes.vector.describe import Describer, value_of
from ptosched.pto.semantics.control import branch_of, loop_of
from ptosched.sched.instr import Reg

# A dict keeps the order of insertion, so that reports are the same on every run.
Live = dict[Reg, None]


class Liveness:
    """`after` has what is live after each op of `wanted`. A view is live as its storage."""

    def __init__(self, describer: Describer, scope: Op, wanted: Collection[Op]) -> None:
        self._describer, self._wanted = describer, wanted
        self.after: dict[Op, list[Reg]] = {}
        self._enter(scope, {})

    def _enter(self, op: Op, live: Live) -> Live:
        """What is live before an op with regions, from what is live across it."""
        runs_once = branch_of(op) or self._describer.module.facts(op).vector_scope
        if not runs_once:
            live = {**live, **self._captured(op)}
        before = dict(live)
        for block in op.blocks():
            before.update(self._scan(block, dict(live)))
        return before

    def _captured(self, op: Op) -> Live:
        """What a body that may run again uses from outside; it stays live all the way through."""
        own = {block for inner in (op, *op.walk()) for block in inner.blocks()}
        regs = (self._describer.storage(value) for inner in op.walk() for value in inner.operands)
        live = {reg: None for reg in regs if value_of(reg).block not in own}
        if loop := loop_of(op):
            live.update(dict.fromkeys(map(self._describer.reg, (loop.upper, loop.step))))
        return live

    def _scan(self, block: Block, live: Live) -> Live:
        describer = self._describer
        for op in reversed(block.ops):
            if op in self._wanted:
                self.after[op] = list(live)
            if any(describer.reg(value).storage for value in op.results):
                continue
            for value in op.results:
                live.pop(describer.reg(value), None)
            if op.regions:
                live = self._enter(op, live)
            live.update(dict.fromkeys(map(describer.storage, op.operands)))
        for value in block.arguments:
            live.pop(describer.reg(value), None)
        return live
