"""What of a module has to be run: ops on pipes, flags, and whatever steers or addresses them."""

from collections.abc import Iterable
from functools import cached_property

from ptosched.check.sync.run.loop_skipping import Datum
from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.pipes.cores import SECTIONS
from ptosched.pto.pipes.exchanges import CoreFlag
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mem_bars import MEM_BAR
from ptosched.pto.pipes.signals import Barrier
from ptosched.pto.pipes.work import Step
from ptosched.pto.semantics import arithmetic, control

_RUN_TIME_NUMBERS = ("pto.get_block_", "pto.get_subblock_")
_CLAMPS = ("minsi", "minui", "maxsi", "maxui")
_MAX_GUARDS = 12
_MAX_VISITED = 100
ARRAY_GETS = ("pto.eventid_array_get", "pto.local_array_get")
ARRAY_SETS = ("pto.eventid_array_set", "pto.local_array_set")
LOOP_REGISTERS = ("pto.set_loop_size_", "pto.set_loop1_stride_", "pto.set_loop2_stride_")


class Program:
    """One function, and those that it calls."""

    def __init__(self, kernel: Kernel, function: Op) -> None:
        self.kernel = kernel
        self.function = function
        self.constants = kernel.constants
        self.ops = self._reachable(function)
        self.is_mixed = kernel.is_mixed(function) or any(op.name in SECTIONS for op in self.ops)
        self.settled: dict[Value, Datum] = {}
        self._kept: set[Op] = set()
        self._blocks: dict[Block, list[Op]] = {}
        self._guards: dict[Op, list[Op]] = {}
        self._bits: dict[Value, int] = {}

        steers: list[Value] = []
        addresses: list[Value] = []
        for op in self.ops:
            signal, work = kernel.signal(op), kernel.work(op)
            if signal and not isinstance(signal, Barrier) and isinstance(signal.id, Value):
                steers.append(signal.id)
            exchange = kernel.exchange(op)
            if isinstance(exchange, CoreFlag) and isinstance(exchange.id, Value):
                steers.append(exchange.id)
            uses = [use for step in work.steps for use in step.uses]
            for use in uses:
                # What picks a local buffer also sets the period of its loop.
                (addresses if use.space == "gm" else steers).extend(use.values())
            if signal or exchange or work.steps or self._has_effect(op) or self._orders_lanes(op):
                steers += self._keep(op)
        self.steering = self._slice(steers, set())
        """The values that decide which ops run, with which flags and on which local bytes."""
        self.needed = self._slice(addresses, set(self.steering))
        self.controls = [op for op in self.ops if op in self._kept and _conditions(op)]

    def to_run(self, block: Block) -> list[Op]:
        if block not in self._blocks:
            kept = (op for op in block.ops if op in self._kept)
            self._blocks[block] = [
                op for op in kept if not (op.results and op.results[0] in self.settled)
            ]
        return self._blocks[block]

    @cached_property
    def fixed(self) -> set[Value]:
        """The numbers, tiles and views that are the same in every run and every trip."""
        entry = self.function.blocks()[0].arguments
        moved = {value for op in self.ops if op.name == "pto.tassign" for value in op.operands[:1]}
        found = {value for value in entry if self.kernel.handle(value)} - moved
        for op in self.ops:
            computes = self.kernel.module.facts(op).pure or any(map(self.kernel.handle, op.results))
            if not computes or op.regions or op.name.startswith(_RUN_TIME_NUMBERS):
                continue
            if found.issuperset(_placing(op)) and not self._has_effect(op):
                found.update(value for value in op.results if value not in moved)
        return found

    def guards(self, step: Step) -> list[Op]:
        """The loops, comparisons and clamps that bound the numbers of a step's accesses."""
        if step.op not in self._guards:
            around = list(step.op.ancestors())
            found = [outer for outer in around if outer.name == "scf.for"]
            steps = self.kernel.work(step.op).steps
            values = [value for own in steps for use in own.uses for value in use.values()]
            values += [value for outer in around for value in _conditions(outer)]
            seen = dict.fromkeys(values)
            for value in values:
                op = value.op
                if op and not op.regions and value not in self.fixed and len(seen) < _MAX_VISITED:
                    if arithmetic.operation(op.name) in ("cmpi", *_CLAMPS):
                        found.append(op)
                    values += [operand for operand in op.operands if operand not in seen]
                    seen.update(dict.fromkeys(op.operands))
            self._guards[step.op] = found[:_MAX_GUARDS]
        return self._guards[step.op]

    def settle(self, op: Op, datum: Datum) -> None:
        """The op's one result is this in every run, so it need not be run again."""
        self.settled[op.results[0]] = datum
        self._blocks.pop(op.block, None)

    def bits(self, value: Value) -> int:
        if value not in self._bits:
            self._bits[value] = self.constants.bits(value) or 64
        return self._bits[value]

    def _reachable(self, function: Op) -> list[Op]:
        ops: list[Op] = []
        functions = [function]
        for current in functions:
            for op in current.walk():
                ops.append(op)
                if (callee := self.kernel.callee(op)) and callee not in functions:
                    functions.append(callee)
        return ops

    def _orders_lanes(self, op: Op) -> bool:
        """A `mem_bar`, or a loop or a branch in a scope that may hand on what was loaded."""
        if op.regions and op.results:
            return any(self.kernel.module.facts(outer).vector_scope for outer in op.ancestors())
        return op.name == MEM_BAR

    def _has_effect(self, op: Op) -> bool:
        return (
            op.name.startswith((*LOOP_REGISTERS, "cf."))
            or op.name in (*ARRAY_SETS, "pto.tassign")
            or self.kernel.callee(op) is not None
        )

    def _keep(self, op: Op) -> list[Value]:
        """Have the op run, and give the values that this newly calls for."""
        wanted: list[Value] = []
        if op not in self._kept and self._has_effect(op):
            wanted += op.operands
        for outer in (op, *op.ancestors()):
            if outer in self._kept:
                break
            self._kept.add(outer)
            wanted += _conditions(outer)
        return wanted

    def _slice(self, seeds: Iterable[Value], found: set[Value]) -> set[Value]:
        pending = list(seeds)
        while pending:
            value = pending.pop()
            if value not in found:
                found.add(value)
                pending += self._sources(value)
        return found

    def _sources(self, value: Value) -> list[Value]:
        op = value.op
        holder = op or value.block.parent
        wanted = self._keep(holder) if holder else []
        if op and (callee := self.kernel.callee(op)):
            returned = (control.handed_on(block) for block in callee.blocks())
            return wanted + [v for values in returned for v in values[value.index :][:1]]
        if op and (not op.regions or arithmetic.operation(op.name) == "select"):
            return wanted + [v for v in op.operands if self._is_data(v) or op.name in ARRAY_GETS]
        return wanted + (control.merged(self.kernel.module, value) or [])

    def _is_data(self, value: Value) -> bool:
        return bool(self.kernel.handle(value) or self.constants.bits(value))


def _placing(op: Op) -> list[Value]:
    """The operands that say where the result lies: not its valid shape, nor a whole view's."""
    if op.name == "pto.make_tensor_view":
        return op.operands[:1] + op.operands[1 + len(op.operands) // 2 :]
    return op.operands[:1] if op.name in ("pto.alloc_tile", "pto.alloc_multi_tile") else op.operands


def _conditions(op: Op) -> list[Value]:
    """The values that decide which of an op's blocks run, and how often."""
    if op.name == "scf.for":
        return op.operands[:3]
    if op.name == "scf.while":
        ends = [block.ops[-1] for block in op.blocks()[:1] if block.ops]
        return [value for end in ends for value in end.operands[:1]]
    return op.operands[:1] if op.name in ("scf.if", "scf.index_switch", "cf.cond_br") else []
