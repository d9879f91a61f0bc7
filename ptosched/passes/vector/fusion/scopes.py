"""Which scopes can become one, and which bytes of the unified buffer anyone reads after each.

    pto.vecscope { A }                 pto.wait_flag[MTE2, V]
    pto.set_flag[V, MTE3]              pto.vecscope { A; B }
    pto.wait_flag[MTE2, V]             pto.set_flag[V, MTE3]
    pto.vecscope { B }

The scopes meet at the last one's place. What waits for an earlier one goes along, to just after it.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from ptosched.check.interpreter.run import leaves_local_memory
from ptosched.ir.ops import Block, Op
from ptosched.passes.vector.fusion.forwarding import live_before
from ptosched.passes.vector.fusion.nest import (
    ALL_BYTES,
    BUFFER_BYTES,
    Body,
    Nest,
    ObstacleError,
    Store,
    accesses_in,
    bytes_within,
    strided_bytes,
)
from ptosched.pto.analysis.dependences import hull
from ptosched.pto.analysis.pointers import Addresses
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.pipetable import ALL
from ptosched.pto.pipes.signals import Barrier, Flag
from ptosched.pto.semantics.control import branch_of, loop_of

# A copy is held back for no more than so many loads and stores: it would have run beside them.
_LONGEST_DELAY = 64
_MOST_ACCESSES = 400


@dataclass(frozen=True)
class Effects:
    """Bytes of the unified buffer. `overwrites` are those of `writes` that are certain."""

    reads: int = 0
    writes: int = 0
    overwrites: int = 0

    def __or__(self, other: "Effects") -> "Effects":
        return Effects(self.reads | other.reads, self.writes | other.writes)

    def conflicts_with(self, other: "Effects") -> bool:
        return bool(self.writes & (other.reads | other.writes) or self.reads & other.writes)


class Reach(IntEnum):
    """What a scope may pass. Flags only order more for it; a barrier on all pipes orders less."""

    PURE_OPS = 0
    FLAGS = 1
    BARRIERS = 2


@dataclass
class Chain:
    """Scopes of one block that become one. `delayed` are the ops between them that go after it.

    If it `leaves` a loop, the new scope runs once, before that loop.
    """

    scopes: list[Op]
    delayed: list[Op] = field(default_factory=list)
    reach: Reach = Reach.PURE_OPS
    leaves: Op | None = None


class Function:
    """`bodies` has the scopes that have been read into nests."""

    def __init__(
        self, kernel: Kernel, addresses: Addresses, function: Op, bodies: Mapping[Op, Body]
    ) -> None:
        self._kernel, self._addresses, self._bodies = kernel, addresses, bodies
        self._effects: dict[Op, Effects] = {}
        self._reach = Reach.PURE_OPS
        self._exposed: dict[Op, int] = {}
        self.obstacles: list[ObstacleError] = []
        self._live_after = dict.fromkeys(bodies, ALL_BYTES)
        self._function = function
        self._is_private = len(function.blocks()) == 1 and not leaves_local_memory(kernel, function)
        if len(blocks := function.blocks()) == 1:
            self._scan(blocks[0], 0 if self._is_private else ALL_BYTES)

    def chains(self, reach: Reach) -> Iterator[Chain]:
        self._reach = reach
        self.obstacles.clear()
        for block in dict.fromkeys(scope.block for scope in self._bodies):
            chain, between = None, list[Op]()
            for op in block.ops:
                if op not in self._bodies:
                    between.append(op)
                    continue
                if not (chain and self._extend(chain, between, op)):
                    yield from [self._hoisted(chain)] if chain else ()
                    chain = Chain([op])
                between = []
            yield from [self._hoisted(chain)] if chain else ()

    def live_after(self, chain: Chain) -> int:
        live = self._live_after[chain.scopes[-1]]
        for op in chain.delayed:
            live |= self.effects(op).reads
        for scope in chain.scopes if chain.leaves else ():
            live |= self._live_after[scope]
        return live

    def effects(self, op: Op) -> Effects:
        if op not in self._effects:
            self._effects[op] = self._read_effects(op)
        return self._effects[op]

    def _hoisted(self, chain: Chain) -> Chain:
        """A chain that writes the same on every trip, to bytes of its own, need run only once."""
        first = chain.scopes[0]
        if not (loop_of(first.parent) and self._is_private and self._reach >= Reach.FLAGS):
            return chain
        if not all(map(self._fills_its_own_bytes, chain.scopes)):
            return chain
        inner = [op for scope in chain.scopes for op in scope.walk()]
        own = {block for op in (*chain.scopes, *inner) for block in op.blocks()}
        outside = [value for op in inner for value in op.operands if value.block not in own]
        loop = first.parent
        while loop and loop_of(loop) and all(map(loop.sees, outside)):
            if any(_changes_state(self._kernel, op) for op in loop.walk()):
                break
            chain = Chain(chain.scopes, reach=Reach.FLAGS, leaves=loop)
            loop = loop.parent
        return chain

    def _fills_its_own_bytes(self, scope: Op) -> bool:
        """It reads nothing, no other op writes them, and only the rest of its block reads them."""
        if live_before(self._bodies[scope], 0):
            return False
        written, last = self.effects(scope).writes, scope.block.ops[-1]
        for op in self._function.walk():
            if op is not scope and not any(outer in self._bodies for outer in op.ancestors()):
                effects = self.effects(op)
                follows = scope.end <= op.start < last.end
                if effects.writes & written or (effects.reads & written and not follows):
                    return False
        return True

    def _extend(self, chain: Chain, between: list[Op], scope: Op) -> bool:
        try:
            delayed = self._delayed(chain, between)
            copies = [op for op in delayed if self._kernel.work(op).steps]
            if copies and _length(self._bodies[scope]) > _LONGEST_DELAY:
                raise ObstacleError(copies[0], "would be held back for too long")
            for copy in copies:
                if self.effects(copy).conflicts_with(self.effects(scope)):
                    raise ObstacleError(copy, "touches the same bytes")
        except ObstacleError as error:
            where = f"the '{error.op.name}' on line {self._kernel.module.line(error.op)}"
            self.obstacles.append(
                ObstacleError(scope, f"{where}, before this scope, {error.reason}")
            )
            return False
        joined = (
            access for op in (*chain.scopes, scope) for access in accesses_in(self._bodies[op])
        )
        if len(list(joined)) > _MOST_ACCESSES:
            self.obstacles.append(ObstacleError(scope, "the scope before it is full"))
            return False
        chain.scopes.append(scope)
        chain.delayed = delayed
        chain.reach = max([chain.reach, *map(self._reach_to_pass, between)])
        return True

    def _delayed(self, chain: Chain, between: list[Op]) -> list[Op]:
        """The ops on a pipe or an event that the chain holds up."""
        kernel, delayed = self._kernel, list[Op]()
        held: set[Hashable] = {"V"}
        moved = Effects()
        for scope in chain.scopes:
            moved |= self.effects(scope)
        for op in (*chain.delayed, *between):
            signal, reach = kernel.signal(op), self._reach_to_pass(op)
            if reach > self._reach or (reach is Reach.BARRIERS and delayed):
                raise ObstacleError(op, "stays in its place")
            if reach is not Reach.FLAGS:
                continue
            uses = self._resources(op)
            if isinstance(signal, Flag) and not signal.sets and signal.route[1] == "V":
                if (signal.route, signal.id) in held:
                    raise ObstacleError(op, "waits for the scope before it")
            elif not held.isdisjoint(uses):
                if "S" in uses or op.results:
                    raise ObstacleError(op, "waits for the scope before it")
                held.update(uses)
                moved |= self.effects(op)
                delayed.append(op)
            elif self.effects(op).conflicts_with(moved):
                raise ObstacleError(op, "touches the same bytes")
        return delayed

    def _reach_to_pass(self, op: Op) -> Reach:
        facts = self._kernel.module.facts(op)
        if facts.pure and not (op.regions or facts.state):
            return Reach.PURE_OPS
        return Reach.BARRIERS if self._kernel.signal(op) == Barrier(ALL) else Reach.FLAGS

    def _resources(self, op: Op) -> list[Hashable]:
        """The pipe that runs the op, and a flag's event."""
        signal, work = self._kernel.signal(op), self._kernel.work(op)
        if isinstance(signal, Flag) and isinstance(signal.id, int):
            return [signal.route[0 if signal.sets else 1], (signal.route, signal.id)]
        if isinstance(signal, Barrier):
            return [signal.pipe]
        is_simple = len(work.steps) == 1 and not (
            work.own_flags or _changes_state(self._kernel, op)
        )
        if is_simple and work.steps[0].pipe not in ("V", ALL) and not self._shows_memory(op):
            return [work.steps[0].pipe]
        raise ObstacleError(op, "stays in its place")

    def _shows_memory(self, op: Op) -> bool:
        """Whether a callee, another core or a debugger may then read any byte."""
        facts = self._kernel.module.facts(op)
        if not facts.known or any(step.pipe == ALL for step in self._kernel.work(op).steps):
            return True
        is_handshake = facts.synchronises and not self._kernel.signal(op)
        return is_handshake or op.name in ("func.call", "pto.simt_launch", "pto.trap")

    def _read_effects(self, op: Op) -> Effects:
        reads = writes = overwrites = 0
        for access in accesses_in(self._bodies.get(op, ())):
            if isinstance(access, Store):
                writes |= access.footprint.may
            else:
                reads |= access.footprint.may
        if self._shows_memory(op):
            return Effects(ALL_BYTES, ALL_BYTES)
        work = self._kernel.work(op)
        for use in (use for step in work.steps for use in step.uses if use.space == "ub"):
            regions = self._addresses.touched(use, repeated=bool(work.loop_registers))
            for region in regions:
                exact = _exact_bytes(region)
                touched = exact or (ALL_BYTES if region.buffer else bytes_within(hull(region)))
                reads |= touched if use.reads else 0
                writes |= touched if use.writes else 0
                if (
                    use.writes
                    and len(regions) == 1
                    and region.certain == "all"
                    and not use.doubtful
                ):
                    overwrites |= exact
        return Effects(reads, writes, overwrites)

    def _scan(self, block: Block, live: int) -> int:
        """The bytes that are live before the block, from those that are live after it."""
        for op in reversed(block.ops):
            if op in self._bodies:
                self._live_after[op] = live
                live = live_before(self._bodies[op], live)
            elif branch := branch_of(op):
                otherwise = self._scan(branch.otherwise, live) if branch.otherwise else live
                live = self._scan(branch.then, live) | otherwise
            elif op.regions:
                live = self._scan_repeated(op, live)
            else:
                effects = self.effects(op)
                live = live & ~effects.overwrites | effects.reads
        return live

    def _scan_repeated(self, op: Op, live: int) -> int:
        """Its blocks may run in any order, any number of times."""
        if op not in self._exposed:
            self._exposed[op] = self.effects(op).reads
            for block in op.blocks():
                self._exposed[op] |= self._scan(block, 0)
        before = [self._scan(block, live | self._exposed[op]) for block in op.blocks()]
        loop = loop_of(op)
        if loop and self._addresses.integers.trip_count(loop):
            return before[0]
        return live | self._exposed[op]


def _changes_state(kernel: Kernel, op: Op) -> bool:
    return any(kind in ("write", "clobber") for kind, _ in kernel.module.facts(op).state)


def _exact_bytes(region: MemoryRegion) -> int:
    """None of them, unless every number is known."""
    if region.axes is None or region.buffer or region.offset.terms:
        return 0
    axes = []
    for count, stride in region.axes:
        if count is None or count.terms or stride.terms or count.constant <= 0:
            return 0
        axes.append((count.constant, stride.constant))
    low, high = hull(region)
    is_inside = low >= 0 and high < BUFFER_BYTES
    return strided_bytes(region.offset.constant, region.element, axes) if is_inside else 0


def _length(body: Body) -> float:
    """The loads and stores that it runs."""
    return sum(
        (statement.index.bounds.high + 1) * max(_length(statement.body), 1)
        if isinstance(statement, Nest)
        else 1
        for statement in body
    )
