"""How long each step keeps its pipe, by the `[tiles]` table of a model file."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ptosched.check.sync.run.trace import Access
from ptosched.ir.affine import Affine
from ptosched.ir.diagnostics import InputError
from ptosched.ir.ops import Op, Value
from ptosched.ir.source import Location
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.memory.runs import ENDLESS
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.work import Step
from ptosched.pto.semantics.control import Loop
from ptosched.pto.semantics.ops import memory_operands
from ptosched.pto.semantics.valid_shapes import Size, valid_shape_at
from ptosched.pto.syntax.module import Module
from ptosched.sched.model import TileModel
from ptosched.sched.model_file import load_model

_MODELS = Path(__file__).parents[2] / "pto" / "models"
_REPEAT_BYTES = 256
# The cube multiplies 16 rows of 32 bytes by 16 columns in one step.
_CUBE_LINES, _CUBE_BYTES = 16, 32


class Inputs(NamedTuple):
    """Numbers for the integers that are known only at run time, by their places in the user's
    file, so that they serve every rewrite of a function."""

    numbers: Mapping[int, int]
    otherwise: int


class Assumptions(NamedTuple):
    """What an estimate rests on besides the kernel. The first three are the options."""

    model: str | None = None
    arg: Mapping[str, int] = {}
    blocks: int | None = None
    inputs: Mapping[int, Inputs] = {}
    """For the functions that have been timed before, by their lines."""


class _Extent(NamedTuple):
    space: str
    rows: int
    row_bytes: int
    element: int

    @property
    def size(self) -> int:
        return self.rows * self.row_bytes


def tile_model(name_or_path: str | None, target: str) -> TileModel:
    """A model that describes no tiles leaves them to the one that is shipped for the target."""
    model = load_model(name_or_path, _MODELS) if name_or_path else None
    if model is None or model.tiles is None:
        return _shipped(target)
    if model.target not in ("", target):
        raise InputError(
            Location(name_or_path or ""), f"this model is for {model.target}, not {target}"
        )
    return model.tiles


@cache
def _shipped(target: str) -> TileModel:
    tiles = load_model(target, _MODELS).tiles
    assert tiles
    return tiles


class _GivenArguments(Integers):
    def __init__(self, module: Module, function: Op, given: Mapping[str, int]) -> None:
        super().__init__(module, nonlinear=True)
        for value in function.blocks()[0].arguments:
            if value.name[1:] in given:
                self._forms[value] = Affine(given[value.name[1:]])


class Costs:
    """A size that is known only at run time counts as the most that it can be."""

    def __init__(
        self, kernel: Kernel, function: Op, assumed: Assumptions, model: TileModel | None = None
    ) -> None:
        self.model = model or tile_model(assumed.model, kernel.target(function))
        self.blocks = min(assumed.blocks or self.model.clusters, self.model.clusters)
        self._kernel = kernel
        self._integers = _GivenArguments(kernel.module, function, assumed.arg)
        self._of_tile_steps: dict[tuple[Op, int], int | None] = {}

    def cycles(self, step: Step, accesses: Sequence[Access] = ()) -> int:
        """The sizes of ops on pointers are known only from the `accesses` of a run."""
        key = step.op, step.phase
        if key not in self._of_tile_steps:
            self._of_tile_steps[key] = self._of_tile_step(step)
        known = self._of_tile_steps[key]
        return self._of_pointer_step(step, accesses) if known is None else known

    def trip_count(self, loop: Loop) -> int | None:
        """With the arguments that were given."""
        return self._integers.trip_count(loop)

    def _of_tile_step(self, step: Step) -> int | None:
        scratch = memory_operands(self._kernel.module, step.op).scratch
        operands = [use.operand for use in step.uses if use.operand and use.operand is not scratch]
        tiles = [self._extent(step.op, value) for value in operands if self._is_tile(value)]
        if not tiles:
            return None
        if step.pipe == "S":
            return self._on_scalar_pipe(step, tiles[-1])
        if step.pipe == "V":
            return self._on_vector_pipe(step, max(tiles, key=lambda tile: tile.size))
        if step.pipe == "M":
            return self._on_cube(tiles)
        return self._copy(step, min(tile.size for tile in tiles))

    def _of_pointer_step(self, step: Step, accesses: Sequence[Access]) -> int:
        sizes = {access.footprint.memory[0]: _size(access) for access in accesses}
        largest = max(sizes.values(), default=0)
        if step.pipe == "S":
            return round(self.model.scalar)
        if step.pipe == "V":
            return 1 + largest // _REPEAT_BYTES
        if step.pipe == "M":
            # With a result of 4-byte elements, the three sizes multiply to 4 (m k n element)^2.
            volume = math.sqrt(math.prod(sizes.get(s, 0) for s in ("l0a", "l0b", "l0c")) / 4)
            return round(self.model.matmul_start + volume / (_CUBE_LINES**2 * _CUBE_BYTES))
        return self._copy(step, largest)

    def _on_scalar_pipe(self, step: Step, tile: _Extent) -> int:
        if step.op.name in ("pto.tgetval", "pto.tsetval"):
            return round(self.model.scalar)
        return round(self.model.scalar + self.model.scalar_element * tile.size / tile.element)

    def _on_vector_pipe(self, step: Step, tile: _Extent) -> int:
        cost = self.model.vector_ops.get(step.op.name, self.model.other_vector_ops)
        repeats = math.ceil(tile.size / _REPEAT_BYTES)
        return round(cost.start + cost.per_repeat * repeats + cost.per_row * tile.rows)

    def _on_cube(self, tiles: list[_Extent]) -> int:
        in_space = {tile.space: tile for tile in tiles}
        if "l0a" not in in_space or "l0b" not in in_space:
            return round(self.model.matmul_start)
        left, right = in_space["l0a"], in_space["l0b"]
        steps = (
            math.ceil(left.rows / _CUBE_LINES)
            * math.ceil(left.row_bytes / _CUBE_BYTES)
            * math.ceil(right.row_bytes / right.element / _CUBE_LINES)
        )
        per_step = self.model.matmul_f32_step if left.element == 4 else 1
        return round(self.model.matmul_start + steps * per_step)

    def _copy(self, step: Step, size: int) -> int:
        source = next((use.space for use in step.uses if use.reads), "gm")
        destination = next((use.space for use in step.uses if use.writes), "gm")
        path = self.model.paths.get(f"{source} {destination}", self.model.other_paths)
        rate = path.bytes_per_cycle
        if path.shared_bytes_per_cycle:
            rate = min(rate, path.shared_bytes_per_cycle / self.blocks)
        start = self.model.global_start if "gm" in (source, destination) else self.model.local_start
        return round(start + size / rate)

    def _is_tile(self, value: Value) -> bool:
        handle = self._kernel.handle(value)
        return bool(handle and handle.kind == "tile" and len(handle.shape) == 2)

    def _extent(self, op: Op, tile: Value) -> _Extent:
        handle = self._kernel.handle(tile)
        assert handle
        valid = valid_shape_at(self._kernel.module, tile, op)
        rows, columns = map(self._at_most, valid, handle.shape)
        element = handle.element or 1
        return _Extent(handle.space, rows, columns * element, element)

    def _at_most(self, size: Size, declared: int | None) -> int:
        most = self._integers.range(size).high if isinstance(size, Value) else size
        return max(0, int(min(declared or 0, math.inf if most is None else most)))


def _size(access: Access) -> int:
    size = access.footprint.length * math.prod(count for count, _ in access.footprint.rows)
    return size if size < ENDLESS else 0
