"""One vector scope, cut into regions, with its loops as the timing model sees them."""

from collections.abc import Callable, Collection, Mapping

from ptosched.ir.ops import Block, Op, Value
from ptosched.passes.vector.describe import Describer, op_of, value_of
from ptosched.passes.vector.remainders import trip_shares
from ptosched.pto.semantics.control import Branch, Loop, branch_of, loop_of, yielded
from ptosched.pto.syntax.module import OpId
from ptosched.sched.instr import Instr, Reg
from ptosched.sched.model import STRUCTURAL
from ptosched.sched.regions import Region, is_boundary, split
from ptosched.sched.search.problem import Problem
from ptosched.sched.timing.flow import Bind, Repeat, Stretch, size_of, weighted

_Parts = list[Stretch | Bind | Repeat]


class Scope:
    """A scope inside this one is a boundary here, and a Scope of its own.

    `blocks` lists the stretches that are regions, block by block in the order of the text.
    `flow` follows one arm of each branch: the one that is taken, if that is known, else the longer.
    `factors` has each loop that has been unrolled.
    """

    def __init__(self, describer: Describer, op: Op, factors: Mapping[OpId, int] = {}) -> None:
        self.describer, self.module, self.op = describer, describer.module, op
        self.factors = factors
        self._shares: dict[Op, Callable[[int], int]] = {}
        self.instrs: list[Instr] = []
        self.blocks: list[list[Stretch]] = []
        self.loop_around: dict[Stretch, Repeat] = {}
        self._regions: dict[Stretch, Region] = {}
        self.flow = [part for block in op.blocks() for part in self._block(block)]
        last_ops = {op_of(region.instrs[-1]): stretch for stretch, region in self._regions.items()}
        live = Liveness(describer, op, last_ops).after
        self.problems = {
            stretch: Problem(self._regions[stretch], describer.model, live[last])
            for last, stretch in last_ops.items()
        }

    @property
    def has_run_time_counts(self) -> bool:
        return any(
            isinstance(part, Repeat) and part.trips is None for part, _ in weighted(self.flow)
        )

    def _block(self, block: Block) -> _Parts:
        self._shares.update(trip_shares(self.describer.integers, block))
        instrs = [self.describer.instr(op) for op in block.ops]
        if self.module.has_implicit_terminator(block):
            instrs.append(Instr("scf.yield", 0, "boundary", STRUCTURAL, reason="terminator"))
        self.instrs += instrs
        regions = {region.start: region for region in split(instrs)}
        stretches: list[Stretch] = []
        self.blocks.append(stretches)
        parts: _Parts = []
        index = 0
        while index < len(block.ops):
            if region := regions.get(index):
                stretches.append(Stretch(region.instrs))
                self._regions[stretches[-1]] = region
                parts.append(stretches[-1])
                index = region.end
                continue
            if is_boundary(instrs[index]):
                parts += self._boundary(block.ops[index])
            index += 1
        return parts

    def _boundary(self, op: Op) -> _Parts:
        if loop := loop_of(op):
            return self._loop(loop)
        if branch := branch_of(op):
            return self._branch(branch)
        blocks = [] if self.module.facts(op).vector_scope else op.blocks()
        return [part for block in blocks for part in self._block(block)]

    def _loop(self, loop: Loop) -> _Parts:
        body = [*self._block(loop.body), self._bind(loop.carried, loop.yielded)]
        trips = self.describer.integers.trip_count(loop)
        repeat = Repeat(
            self.module.line(loop.op), trips, body, share=self._shares.get(loop.op, int)
        )
        self.loop_around.update((part, repeat) for part in body if isinstance(part, Stretch))
        enter, leave = (
            self._bind(loop.carried, loop.initial),
            self._bind(loop.op.results, loop.carried),
        )
        return [enter, repeat, leave]

    def _branch(self, branch: Branch) -> _Parts:
        arms: list[_Parts] = [
            [*self._block(arm), self._bind(branch.op.results, yielded(arm))] if arm else []
            for arm in (branch.then, branch.otherwise)
        ]
        taken = self.describer.integers.constant(branch.condition)
        return max(arms, key=size_of) if taken is None else arms[not taken]

    def _bind(self, targets: list[Value], sources: list[Value]) -> Bind:
        return Bind(list(map(self.describer.reg, targets)), list(map(self.describer.reg, sources)))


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
