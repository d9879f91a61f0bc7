"""Does once what a kernel does again and again with the same result.

tload %w -> %a; texp %a             tload %w -> %a; texp %a
for i:                              texpands 0 -> %z
  texpands 0 -> %z                  for i:
  tload %w -> %b; tadd %b, %z         tadd %a, %z
"""

from collections import ChainMap, defaultdict
from collections.abc import Hashable

from ptosched.ir.ops import Block, Op, Value
from ptosched.ir.source import Source
from ptosched.passes.sync.section import Change, ChangeKind
from ptosched.passes.tiles.buffers import Buffer, Dataflow
from ptosched.passes.tiles.dead_ops import erase_dead_ops
from ptosched.passes.tiles.emit import Addressing
from ptosched.passes.tiles.statements import Touch
from ptosched.passes.tiles.tile_values import TileValues
from ptosched.pto.pipes.exchanges import FIFO_OPS
from ptosched.pto.semantics.control import Loop, loop_of

_FURTHEST_REUSE = 512


def remove_redundancy(flow: Dataflow) -> tuple[Source, list[Change]]:
    remover = _Remover(flow)
    remover.reuse(flow.code.body, ChainMap())
    remover.hoist()
    return remover.source(), remover.changes


class _Remover:
    def __init__(self, flow: Dataflow) -> None:
        self._flow, self._code, self._values = flow, flow.code, TileValues(flow)
        self._addressing = Addressing(flow.code)
        self._rewriter = self._addressing.rewriter
        self._erased = set(erase_dead_ops(flow, self._rewriter))
        self.changes = [self._change("remove", op) for op in self._code.ops if op in self._erased]
        self._same_as: dict[Buffer, Buffer] = {}
        self._hoisted: dict[Op, Loop] = {}
        """Each op with the outermost loop that it leaves."""

    def source(self) -> Source:
        for buffer, start in self._values.set_apart.items():
            self._addressing.move(buffer, start)
        for buffer, first in self._same_as.items():
            self._addressing.move(buffer, self._values.set_apart[first])
        loops: dict[Op, list[Op]] = defaultdict(list)
        for op in self._code.ops:
            if op in self._hoisted:
                loops[self._hoisted[op].op].append(op)
        for holder, ops in loops.items():
            before = self._rewriter.before(holder)
            here = self._addressing.if_it_runs(before, self._hoisted[ops[0]])
            for op in ops:
                here.move(op)
                self._rewriter.rename_results(op, "_once")
            if here is not before:
                here.move(holder)
        return self._addressing.source()

    def reuse(self, block: Block, available: ChainMap[Hashable, Op]) -> None:
        """`available` has the ops that have surely run, by what they compute."""
        for op in self._code.of_block[block]:
            if op in self._code.fences:
                for known in available.maps:
                    known.clear()
            for inner in op.blocks():
                self.reuse(inner, available.new_child())
            if op.regions or op in self._erased or (key := self._computation(op)) is None:
                continue
            first = available.get(key)
            if first and self._stand_for(first, op):
                self._erased.add(op)
                self._rewriter.erase(op)
                self.changes.append(self._change("reuse", op, self._code.module.line(first)))
            else:
                available[key] = op

    def hoist(self) -> None:
        for op in self._values.statements:
            if op.regions or op in self._erased or not self._values.is_self_contained(op):
                continue
            inner = op
            while (loop := loop_of(inner.parent)) and self._can_leave(op, loop):
                for leaving in (*(self._naming_ops(op, loop) or ()), op):
                    self._hoisted[leaving] = loop
                inner = loop.op
                if self._code.integers.trip_count(loop) is None:
                    break
            if op in self._hoisted:
                self.changes.append(self._change("hoist", op))

    def _change(self, kind: ChangeKind, op: Op, number: int = 0) -> Change:
        return Change(kind, op.name, self._code.module.line(op), number)

    def _buffer(self, touch: Touch) -> Buffer:
        buffer = self._flow.values[touch.tile]
        return self._same_as.get(buffer, buffer)

    def _computation(self, op: Op) -> Hashable:
        """The same for two ops that make the same tile. None if that cannot be told."""
        code = self._code
        if op.results or not self._values.is_self_contained(op):
            return None
        if any(access.place.certain != "all" for access in code.global_accesses[op]):
            return None
        key: list[Hashable] = [code.wording(op), *code.global_accesses[op]]
        key += [self._scalar(value) for value in op.operands if not code.kernel.handle(value)]
        for touch in code.touches[op]:
            own = self._flow.values[touch.tile]
            if touch.part is not None or (touch.reads and not self._values.is_one_value(own)):
                return None
            spans = tuple((low - own.start, high - own.start) for low, high in touch.spans)
            source = self._buffer(touch) if touch.reads else None
            key += [source, spans, code.valid(op, touch.operand)]
        return tuple(key)

    def _scalar(self, value: Value) -> Hashable:
        if value.op and value.op.name == "arith.constant":
            return self._code.module.header(value.op)
        return self._code.integers.affine(value)

    def _stand_for(self, first: Op, op: Op) -> bool:
        """Has the readers of the op's tile read that of the first, if they can."""
        values = self._values
        start, end = values.place[first], values.place[op]
        kept, dropped = values.result(first), values.result(op)
        if not (kept and dropped) or end - start > _FURTHEST_REUSE:
            return False
        # A loop that holds only the second op is among these, with all that it holds.
        between = values.statements[start + 1 : end] if self._code.global_accesses[op] else []
        if any(self._may_change_source(other, op) for other in between):
            return False
        if not values.keep_alive(kept, values.life([*kept.touches, *dropped.touches])):
            return False
        self._same_as[dropped] = kept
        return True

    def _may_change_source(self, other: Op, op: Op) -> bool:
        code, loop = self._code, loop_of(other)
        if code.conflict_in_global_memory(other, op):
            return True
        return bool(loop and code.conflict_in_global_memory(other, op, loop))

    def _can_leave(self, op: Op, loop: Loop) -> bool:
        code, trips = self._code, self._code.integers.trip_count(loop)
        can_be_guarded = not (loop.op.results or code.integers.is_unsigned(loop))
        if trips in (0, 1) or (trips is None and not can_be_guarded):
            return False
        if loop.op in code.fences:
            fences = {o.name for o in loop.op.walk() if o in code.fences and not o.regions}
            if code.global_accesses[op] or not fences <= FIFO_OPS:
                return False
        if self._naming_ops(op, loop) is None or self._may_change_source(loop.op, op):
            return False
        for touch in (touch for touch in code.touches[op] if touch.reads):
            writers = (other.op for other in self._buffer(touch).touches if other.writes)
            if any(self._stays_in(writer, loop) for writer in writers):
                return False
        inside, result = self._values.span(loop.op), self._values.result(op)
        written = (self._flow.values[touch.tile] for touch in code.touches[op] if not touch.reads)
        return all(
            self._values.keep_alive(b, inside if b is result else inside[:1]) for b in written
        )

    def _stays_in(self, op: Op, loop: Loop) -> bool:
        has_left = op in self._hoisted and self._hoisted[op].op.start <= loop.op.start
        return loop.op.start < op.start < loop.op.end and not has_left

    def _naming_ops(self, op: Op, loop: Loop) -> list[Op] | None:
        """Those that would have to leave the loop with the op; None if some operand varies."""
        found: dict[Op, None] = {}
        pending = list(op.operands)
        for value in pending:
            if value.op is None:
                if loop.op.name_start < value.start < loop.op.end:
                    return None
            elif self._stays_in(value.op, loop) and value.op not in found:
                if self._code.is_statement(value.op) or value.op.name == "pto.declare_tile":
                    return None
                found[value.op] = None
                pending += value.op.operands
        return list(found)
