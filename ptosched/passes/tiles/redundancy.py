"""Does once what a kernel does again and again with the same result.

    tload %w -> %a; texp %a             tload %w -> %a; texp %a
    for i:                              texpands 0 -> %z
      texpands 0 -> %z                  for i:
      tload %w -> %b; tadd %b, %z         tadd %a, %z

A tile that must now live longer gets an address far outside its memory, where it meets nothing.
The placement that follows brings it back.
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
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.exchanges import FIFO_OPS
from ptosched.pto.semantics.control import Loop, loop_of

_FAR_AWAY = 1 << 24
_FAR_APART = 1 << 20
_FURTHEST_REUSE = 512
# The rest is left for rotating slots.
_SHARE_OF_ROOM = 0.9


def remove_redundancy(flow: Dataflow) -> tuple[Source, list[Change]]:
    remover = _Remover(flow)
    remover.reuse(flow.code.body, ChainMap())
    remover.hoist()
    return remover.source(), remover.changes


class _Remover:
    def __init__(self, flow: Dataflow) -> None:
        self._flow, self._code = flow, flow.code
        self._addressing = Addressing(flow.code)
        self._rewriter = self._addressing.rewriter
        self._erased = set(erase_dead_ops(flow, self._rewriter))
        self.changes = [self._change("remove", op) for op in self._code.ops if op in self._erased]
        self._same_as: dict[Buffer, Buffer] = {}
        self._set_apart: dict[Buffer, int] = {}
        self._hoisted: dict[Op, Loop] = {}
        """Each op with the outermost loop that it leaves."""
        statements = [op for op in self._code.ops if self._code.is_statement(op)]
        self._statements = statements
        self._place = {op: place for place, op in enumerate(statements)}
        self._lives: dict[Buffer, range] = {}
        self._in_use: dict[str, list[int]] = defaultdict(lambda: [0] * len(statements))
        for buffer in dict.fromkeys(flow.buffers.values()):
            for place in self._life(buffer.touches) if buffer.touches else ():
                self._in_use[buffer.space][place] += buffer.size

    def source(self) -> Source:
        for buffer, start in self._set_apart.items():
            self._addressing.move(buffer, start)
        for buffer, first in self._same_as.items():
            self._addressing.move(buffer, self._set_apart[first])
        loops: dict[Op, list[Op]] = defaultdict(list)
        for op in self._code.ops:
            if op in self._hoisted:
                loops[self._hoisted[op].op].append(op)
        for holder, ops in loops.items():
            loop, here = self._hoisted[ops[0]], self._rewriter.before(holder)
            is_guarded = self._code.integers.trip_count(loop) is None
            if is_guarded:
                here = here.branch(here.compare("slt", loop.lower, loop.upper, "runs"))
            for op in ops:
                here.move(op)
                self._rewriter.rename_results(op, "_once")
            if is_guarded:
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
            if first and self._can_stand_for(first, op):
                self._same_as[self._result(op)] = self._result(first)
                self._erased.add(op)
                self._rewriter.erase(op)
                self.changes.append(self._change("reuse", op, self._code.module.line(first)))
            else:
                available[key] = op

    def hoist(self) -> None:
        for op in self._statements:
            if op.regions or op in self._erased or not self._is_self_contained(op):
                continue
            inner = op
            while (loop := loop_of(inner.parent)) and self._can_leave(op, loop):
                for leaving in self._naming_ops(op, loop) or ():
                    self._hoisted[leaving] = loop
                self._hoisted[op], inner = loop, loop.op
                if self._code.integers.trip_count(loop) is None:
                    break
            if op in self._hoisted:
                self.changes.append(self._change("hoist", op))

    def _change(self, kind: ChangeKind, op: Op, number: int = 0) -> Change:
        return Change(kind, op.name, self._code.module.line(op), number)

    def _buffer(self, touch: Touch) -> Buffer:
        buffer = self._flow.values[touch.tile]
        return self._same_as.get(buffer, buffer)

    def _result(self, op: Op) -> Buffer:
        return self._flow.values[self._written(op)[0].tile]

    def _written(self, op: Op) -> list[Touch]:
        """Scratch aside."""
        touches = (touch for touch in self._code.touches[op] if touch.writes)
        return [t for t in touches if any(o.reads for o in self._flow.values[t.tile].touches)]

    def _is_one_value(self, buffer: Buffer) -> bool:
        """One op writes it, and runs before each of its readers."""
        writer, *others = buffer.touches
        if not (buffer.is_movable and writer.replaces) or any(other.writes for other in others):
            return False
        end = writer.op.block.ops[-1].end
        return all(writer.op.start < other.op.start < end for other in others)

    def _is_self_contained(self, op: Op) -> bool:
        """All that it does is to make one tile or one number, which nothing else changes."""
        code = self._code
        if op in code.fences or code.reshaped_operands(op) or not code.kernel.work(op).steps:
            return False
        if any(access.writes for access in code.global_accesses[op]):
            return False
        if not all(self._flow.values[touch.tile].is_movable for touch in code.touches[op]):
            return False
        written = self._written(op)
        if op.results:
            return not code.touches[op]
        return len(written) == 1 and self._is_one_value(self._flow.values[written[0].tile])

    def _computation(self, op: Op) -> Hashable:
        """The same for two ops that make the same tile. None if that cannot be told."""
        code = self._code
        if op.results or not self._is_self_contained(op):
            return None
        key: list[Hashable] = [op.name, code.module.shape(op), *code.global_accesses[op]]
        key += [self._scalar(value) for value in op.operands if not code.kernel.handle(value)]
        # The attributes of a view, such as its layout, are not in the bytes that it stands for.
        views = (v.op for v in op.operands if v.op and v.op.name == "pto.partition_view")
        key += [code.module.shape(view.operands[0].op or view) for view in views]
        if any(access.place.certain != "all" for access in code.global_accesses[op]):
            return None
        for touch in code.touches[op]:
            own = self._flow.values[touch.tile]
            if touch.part is not None or (touch.reads and not self._is_one_value(own)):
                return None
            spans = tuple((low - own.start, high - own.start) for low, high in touch.spans)
            key += [
                self._buffer(touch) if touch.reads else None,
                spans,
                code.valid(op, touch.operand),
            ]
        return tuple(key)

    def _scalar(self, value: Value) -> Hashable:
        if value.op and value.op.name == "arith.constant":
            return self._code.module.header(value.op)
        return self._code.integers.affine(value)

    def _can_stand_for(self, first: Op, op: Op) -> bool:
        start, end = self._place[first], self._place[op]
        if end - start > _FURTHEST_REUSE:
            return False
        # A loop that holds only the second op is among these, with all that it holds.
        between = self._statements[start + 1 : end] if self._code.global_accesses[op] else []
        if any(self._may_change_source(other, op) for other in between):
            return False
        touches = [*self._result(first).touches, *self._result(op).touches]
        return self._keep_alive(self._result(first), self._life(touches))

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
            fences = (o for o in loop.op.walk() if o in code.fences and not o.regions)
            if code.global_accesses[op] or any(fence.name not in FIFO_OPS for fence in fences):
                return False
        if self._naming_ops(op, loop) is None or self._may_change_source(loop.op, op):
            return False
        for touch in (touch for touch in code.touches[op] if touch.reads):
            writers = (other.op for other in self._buffer(touch).touches if other.writes)
            if any(self._stays_in(writer, loop) for writer in writers):
                return False
        inside = range(self._place[loop.op], self._end_of(loop.op))
        for touch in (touch for touch in code.touches[op] if not touch.reads):
            buffer = self._flow.values[touch.tile]
            is_result = touch in self._written(op)
            life = inside if is_result else range(inside.start, inside.start + 1)
            if not self._keep_alive(buffer, life):
                return False
        return True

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

    def _end_of(self, statement: Op) -> int:
        blocks = statement.blocks()
        inner = [op for block in blocks for op in self._code.of_block[block]]
        return self._end_of(inner[-1]) if inner else self._place[statement] + 1

    def _life(self, touches: list[Touch]) -> range:
        """From the first to the last, with all of any loop that holds only the last."""
        first, last = (
            touches[0].op,
            max((touch.op for touch in touches), key=self._place.__getitem__),
        )
        around = [loop.op for loop in self._code.loops_around(last) if loop.op.start > first.start]
        return range(self._place[first], self._end_of(around[-1] if around else last))

    def _keep_alive(self, buffer: Buffer, life: range) -> bool:
        """Sets the buffer apart, if there is room for it all that time."""
        code, in_use = self._code, self._in_use[buffer.space]
        had = self._lives.get(buffer) or self._life(buffer.touches)
        added = [place for place in life if place not in had]
        room = pipetable.room(code.kernel.target(code.function), buffer.space) or 0
        if any(in_use[place] + buffer.size > _SHARE_OF_ROOM * room for place in added):
            return False
        for place in added:
            in_use[place] += buffer.size
        self._lives[buffer] = range(min(had.start, life.start), max(had.stop, life.stop))
        self._set_apart.setdefault(buffer, _FAR_AWAY + _FAR_APART * len(self._set_apart))
        return True
