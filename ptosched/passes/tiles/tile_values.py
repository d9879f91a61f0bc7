"""Tiles as values: which ones a single op makes, and whether there is room to keep them longer.

A tile that must live longer gets an address far outside its memory, where it meets nothing. The
placement that follows brings it back.
"""

from collections import defaultdict

from ptosched.ir.ops import Op
from ptosched.passes.tiles.buffers import FAR_AWAY, Buffer, Dataflow
from ptosched.passes.tiles.statements import Touch
from ptosched.pto.pipes import pipetable

_FAR_APART = 1 << 20
# The rest is left for rotating slots.
_SHARE_OF_ROOM = 0.95


class TileValues:
    """Statements are numbered in the order of the text, and a life is a range of those numbers."""

    def __init__(self, flow: Dataflow) -> None:
        self._flow, self._code = flow, flow.code
        self.statements = [op for op in self._code.ops if self._code.is_statement(op)]
        self.place = {op: place for place, op in enumerate(self.statements)}
        self.set_apart: dict[Buffer, int] = {}
        """The new address of each buffer that has been kept alive."""
        highest = max((end for _, end in self._code.extents.values()), default=0)
        self._first_free = max(FAR_AWAY, highest + -highest % _FAR_APART)
        self._lives: dict[Buffer, range] = {}
        self._in_use: dict[str, list[int]] = defaultdict(lambda: [0] * len(self.statements))
        for buffer in dict.fromkeys(flow.buffers.values()):
            for place in self.life(buffer.touches) if buffer.touches else ():
                self._in_use[buffer.space][place] += buffer.size

    def result(self, op: Op) -> Buffer | None:
        """The one tile that the op writes, scratch aside."""
        written = (self._flow.values[t.tile] for t in self._code.touches[op] if t.writes)
        read = [buffer for buffer in written if any(touch.reads for touch in buffer.touches)]
        return read[0] if len(read) == 1 else None

    def is_one_value(self, buffer: Buffer) -> bool:
        """One op writes it, and runs before each of its readers."""
        writer, *others = buffer.touches
        if not (buffer.is_movable and writer.replaces) or any(other.writes for other in others):
            return False
        end = writer.op.block.ops[-1].end
        return all(writer.op.start < other.op.start < end for other in others)

    def is_self_contained(self, op: Op) -> bool:
        """All that it does is to make one tile or one number, which nothing else changes."""
        code = self._code
        if op in code.fences or code.reshaped_operands(op) or not code.kernel.work(op).steps:
            return False
        if any(access.writes for access in code.global_accesses[op]):
            return False
        if not all(self._flow.values[touch.tile].is_movable for touch in code.touches[op]):
            return False
        if op.results:
            return not code.touches[op]
        result = self.result(op)
        return result is not None and self.is_one_value(result)

    def span(self, statement: Op) -> range:
        """The statement with all that it holds."""
        inner = [op for block in statement.blocks() for op in self._code.of_block[block]]
        end = self.span(inner[-1]).stop if inner else self.place[statement] + 1
        return range(self.place[statement], end)

    def life(self, touches: list[Touch]) -> range:
        """From the first to the last, with all of any loop that holds only the last."""
        first, last = touches[0].op, max((t.op for t in touches), key=self.place.__getitem__)
        around = [loop.op for loop in self._code.loops_around(last) if loop.op.start > first.start]
        return range(self.place[first], self.span(around[-1] if around else last).stop)

    def keep_alive(self, buffer: Buffer, life: range, copies: int = 1) -> bool:
        """Sets the buffer apart, if there is room for so many of it all that time."""
        code, in_use, size = self._code, self._in_use[buffer.space], copies * buffer.size
        had = self._lives.get(buffer) or (self.life(buffer.touches) if copies == 1 else life[:0])
        added = [place for place in life if place not in had]
        room = pipetable.room(code.kernel.target(code.function), buffer.space) or 0
        if any(in_use[place] + size > _SHARE_OF_ROOM * room for place in added):
            return False
        for place in added:
            in_use[place] += size
        self._lives[buffer] = range(min(had.start, life.start), max(had.stop, life.stop))
        self.set_apart.setdefault(buffer, self._first_free + _FAR_APART * len(self.set_apart))
        return True
