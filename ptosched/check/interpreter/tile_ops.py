"""What ops on tiles, views and FIFOs do to a core."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from ptosched.check.interpreter.any_op import AnyOp, outside
from ptosched.check.interpreter.core import Core, Misplacement, RunNumbers
from ptosched.check.interpreter.machine import CannotRunError, Datum, Values
from ptosched.check.interpreter.memory import fingerprint, of_text
from ptosched.check.interpreter.tiles import Tile
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory import views
from ptosched.pto.memory.cube import SCALE_SHIFT
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.fifos import FREES, POPS, RESERVE, RINGS, reserved_by
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.pipetable import ALL
from ptosched.pto.semantics.ops import allocation_of

_FILLS_WHOLE_TILE = ("pto.tfillpad", "pto.tscatter")
_WRITES_A_PART = ("pto.tinsert",)
_SCRATCH = of_text("scratch")


class TileOp(AnyOp):
    def __init__(self, kernel: Kernel, op: Op) -> None:
        super().__init__(kernel, op)
        self.allocation = allocation_of(self.module, op)
        self._changed = {self.memory.scratch, *(use.operand for use in self.uses if use.writes)}

    def is_computation(self) -> bool:
        steps = self.kernel.work(self.op).steps
        return bool(steps and self.memory.outs) and all(step.pipe != ALL for step in steps)

    def tile_op(self, core: Core, values: Values) -> None:
        """It reads the valid part of each source, and writes that of each result."""
        op, (ins, outs, scratch) = self.op, self.memory
        uses, results = self.uses, [values[value] for value in outs]
        shape = next((result for result in results if isinstance(result, Tile)), None)
        read = [self._source(core, values, value, shape) for value in ins if value is not scratch]
        if op.name in _WRITES_A_PART or any(
            use.reads and use.operand in outs and use.operand not in ins for use in uses
        ):
            read += map(core.read, results)
        valid = [result.valid for result in results if isinstance(result, Tile)]
        made = fingerprint(
            self.meaning, core.modes, core.of(values[v] for v in self.scalars), *read, *valid
        )
        sources = [values[value] for value in ins if value not in self._changed]
        self._note_placement(core, [values[value] for value in (*ins, *outs)], sources)
        for use in uses:
            if use.writes and use.operand in ins and use.operand not in outs:
                is_scratch = use.operand is scratch
                tile = values[use.operand]
                if is_scratch and not use.doubtful:
                    core.local(*tile.memory).fill(tile.stretches(tile.shape), _SCRATCH)
                else:
                    core.write(op, tile, _SCRATCH if is_scratch else made, surely=False)
            elif use.operand is None:
                core.write(op, use.touched(RunNumbers(values)), _SCRATCH)
        for position, result in enumerate(results):
            if isinstance(result, Tile) and op.name in _FILLS_WHOLE_TILE:
                result = replace(result, valid=result.shape)
            core.write(op, result, fingerprint(made, position))
        self.define(core, values, made)

    def _source(self, core: Core, values: Values, value: Value, result: Tile | None) -> int:
        source = values[value]
        if not isinstance(source, Tile) or result is None:
            return core.read(source)
        valid = source.valid
        if (
            source.shape == result.shape
            and not source.handle.boxed
            and self.op.name != "pto.tfillpad"
        ):
            # The library goes by the valid shape of the result.
            valid = max(valid[0], result.valid[0]), max(valid[1], result.valid[1])
        return fingerprint(source.valid, core.local(*source.memory).digest(source.stretches(valid)))

    def _note_placement(
        self, core: Core, operands: list[Datum], sources: Sequence[Datum] = ()
    ) -> None:
        """`sources` are only read, so they may overlap each other."""
        tiles = [tile for tile in operands if isinstance(tile, Tile) and tile.memory[1] is None]
        seen = (self.origin, *((tile.address, tile.valid) for tile in tiles))
        if seen in core.placements_seen:
            return
        core.placements_seen.add(seen)
        target = self.kernel.target(self.op)
        for position, tile in enumerate(tiles):
            space, stretches = tile.memory[0], tile.stretches()
            end = stretches[-1][1] if tile.is_window and stretches else tile.address + tile.size
            if tile.address < 0 or end > (pipetable.room(target, space) or end):
                self._misplaced(core, "would lie outside its memory", position)
            if tile.address % pipetable.alignment(space):
                self._misplaced(core, "would not be aligned", position)
            if any(
                ring == space and low < end and tile.address < high
                for ring, low, high in core.rings
            ):
                self._misplaced(core, "would lie on the slots of a FIFO", position)
            for earlier, other in enumerate(tiles[:position]):
                are_sources = all(any(t is s for s in sources) for t in (tile, other))
                if other is not tile and not are_sources and tile.overlaps(other):
                    detail = earlier, position, tile.address - other.address
                    self._misplaced(core, "would overlap another of its operands", detail)

    def _misplaced(self, core: Core, problem: str, detail: Hashable) -> None:
        core.misplacements[Misplacement(problem, self.origin, detail)] = self.op

    def allocate(self, core: Core, values: Values) -> None:
        allocation = self.allocation
        if allocation is None:
            return
        tile = values[allocation.tile] = outside(
            self.kernel, allocation.tile, values, self.origin + 1
        )
        if allocation.address:
            tile.memory, tile.address = (
                (tile.memory[0], None),
                self.number(values, allocation.address),
            )
        given = allocation.valid_rows, allocation.valid_columns
        rows, columns = (
            self.number(values, v) if v else n for v, n in zip(given, tile.valid, strict=True)
        )
        tile.valid, tile.is_window = (rows, columns), allocation.is_window

    def view(self, core: Core, values: Values) -> None:
        result = self.op.results[0]
        handle = self.kernel.handle(result)
        assert handle
        if handle.kind != "tile":
            self.pointer(values, result)
            return
        source = self.tile(values, self.op.operands[0])
        tile = values[result] = outside(self.kernel, result, values, None)
        tile.memory, tile.address = source.memory, source.address
        numbers = [self.number(values, value) for value in self.scalars]
        if self.op.name == "pto.multi_tile_get" and numbers:
            tile.address += numbers[0] * views.slot_bytes(handle.space, tile.size)
            tile.valid = source.valid
        elif self.op.name == "pto.subview" and len(numbers) >= 2:
            tile.address += source.offset(*numbers[:2])
            tile.valid = (numbers[2], numbers[3]) if len(numbers) == 4 else tile.valid
            tile.shape, tile.size, tile.is_window = source.shape, source.size, True
        elif self.op.name == "pto.tassign" and numbers:
            source.memory = tile.memory = (handle.space, None)
            source.address = tile.address = numbers[0]
        elif self.op.name == "pto.bitcast" and tile.shape == source.shape:
            tile.valid = source.valid
        elif self.op.name not in ("pto.treshape", "pto.bitcast"):
            raise CannotRunError(self.op)

    def set_valid_shape(self, core: Core, values: Values) -> None:
        rows, columns = (self.number(values, value) for value in self.scalars)
        self.tile(values, self.op.operands[0]).valid = rows, columns

    def get_valid_shape(self, core: Core, values: Values) -> None:
        valid = self.tile(values, self.op.operands[0]).valid
        values.update(
            zip(self.op.results, valid[1:] if "cols" in self.op.name else valid, strict=False)
        )

    def bind_scales(self, core: Core, values: Values) -> None:
        operand, scales = (self.tile(values, value) for value in self.op.operands)
        scales.memory, scales.address = (scales.memory[0], None), operand.address // SCALE_SHIFT

    def element(self, core: Core, values: Values) -> None:
        """`tgetval` and `tsetval`."""
        tile = self.tile(values, (self.memory.outs or self.memory.ins)[0])
        size = tile.handle.element or 1
        start = tile.address + self.number(values, self.scalars[0]) * size
        memory = core.local(*tile.memory)
        self._note_placement(core, [tile])
        if self.memory.outs:
            memory.fill([(start, start + size)], core.of(values[v] for v in self.scalars[1:]))
        else:
            self.define(core, values, memory.digest([(start, start + size)]))

    def reserve(self, core: Core, values: Values) -> None:
        for space, start, size in reserved_by(self.module, self.op):
            first = self.number(values, start) if isinstance(start, Value) else start or 0
            core.rings.append((space, first, first + size))
        self.other_op(core, values)

    def pop_or_free(self, core: Core, values: Values) -> None:
        fifo, popped = self.kernel.fifo(self.op), self.memory.ins[:1]
        made = core.show(
            self.op, fingerprint(self.meaning, core.of(values[v] for v in self.scalars)), False
        )
        self.define(core, values, made)
        slots = core.popped[fifo.identity]
        if self.op.name in POPS and popped and isinstance(tile := values[popped[0]], Tile):
            tile.memory, tile.address = (tile.memory[0], made), 0
            if len(self.scalars) >= 2 and self.op.results:
                tile.valid = (
                    self.number(values, self.scalars[0]),
                    self.number(values, self.scalars[1]),
                )
            slots.append((tile.memory[0], made))
        if slots and (self.op.name in FREES if fifo.on_chip else len(slots) > fifo.slots):
            core.local(*slots.popleft()).spoil([(0, 1 << 32)], 1)

    def array(self, core: Core, values: Values) -> None:
        operands = [values[value] for value in self.op.operands]
        if self.op.name.endswith("_set"):
            core.arrays[core.of(operands[:-1])] = operands[-1]
        elif (cell := core.of(operands)) in core.arrays and self.op.results:
            values[self.op.results[0]] = core.arrays[cell]
        else:
            self.define(core, values, cell)

    def declare(self, core: Core, values: Values) -> None:
        self.define(core, values, self.origin + 1)

    def address(self, core: Core, values: Values) -> None:
        """`castptr` and `ptrtoint`."""
        if any(map(self.kernel.handle, self.op.results)):
            self.view(core, values)
            return
        place = RunNumbers(values).place(self.op.operands[0])
        if place.buffer:
            raise CannotRunError(self.op)
        values[self.op.results[0]] = place.offset.constant


BY_NAME: dict[str, Callable[[TileOp, Core, Values], None]] = {
    "pto.alloc_tile": TileOp.allocate,
    "pto.alloc_multi_tile": TileOp.allocate,
    "pto.declare_tile": TileOp.declare,
    "pto.declare_local_array": TileOp.declare,
    "pto.declare_eventid_array": TileOp.declare,
    "pto.set_validshape": TileOp.set_valid_shape,
    "pto.get_validshape": TileOp.get_valid_shape,
    "pto.tile_valid_rows": TileOp.get_valid_shape,
    "pto.tile_valid_cols": TileOp.get_valid_shape,
    "pto.tget_scale_addr": TileOp.bind_scales,
    "pto.tgetval": TileOp.element,
    "pto.tsetval": TileOp.element,
    "pto.castptr": TileOp.address,
    "pto.ptrtoint": TileOp.address,
    **dict.fromkeys((*RINGS, RESERVE), TileOp.reserve),
    **dict.fromkeys((*POPS, *FREES), TileOp.pop_or_free),
    **{
        f"pto.{kind}_array_{verb}": TileOp.array
        for kind in ("local", "eventid")
        for verb in ("get", "set")
    },
}
