"""The conditions under which the library runs an op in one way or another.

Each answers None where only the run can tell. pipes.toml names them, and gives their sources.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from ptosched.ir.ops import Op, Value
from ptosched.pto.memory.regions import BLOCK
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.handles import Handle, Shape, handle_of
from ptosched.pto.semantics.ops import allocation_of

_REPEAT = 256
_TRANSPOSED_ROWS = 16


class Form(NamedTuple):
    """An op, with those of its operands that stand for memory."""

    constants: Constants
    op: Op
    ins: list[Value]
    outs: list[Value]
    on_chip_fifo: bool = False

    @property
    def header(self) -> str:
        return self.constants.module.header(self.op)

    def handle(self, value: Value) -> Handle:
        handle = handle_of(self.constants.module.type_of(value))
        assert handle
        return handle

    @property
    def source(self) -> Handle:
        return self.handle((self.ins or self.outs)[0])

    @property
    def result(self) -> Handle:
        return self.handle((self.outs or self.ins)[0])

    def valid_shape(self, tile: Value) -> Shape:
        """From the type, or else from constants that the tile is made with and keeps."""
        valid, allocation = self.handle(tile).valid, allocation_of(self.constants.module, tile.op)
        if not allocation or any(user.name == "pto.set_validshape" for user in tile.users):
            return valid
        given = allocation.valid_rows, allocation.valid_columns
        return tuple(
            self.constants.constant(value) if size is None and value else size
            for size, value in zip(valid, given, strict=False)
        )

    def valid_row_bytes(self) -> int | None:
        """Of the first source."""
        valid = self.valid_shape(self.ins[0]) if self.ins else ()
        if len(valid) != 2 or valid[1] is None or self.source.element is None:
            return None
        return valid[1] * self.source.element


def _unaligned_concat(form: Form) -> bool | None:
    length = form.valid_row_bytes()
    return None if length is None else length % BLOCK != 0


def _long_rows(form: Form) -> bool | None:
    length = form.valid_row_bytes()
    return None if length is None else length > _REPEAT or len(form.outs) > 1


def _scalar_row_expand(form: Form) -> bool:
    """Unless one broadcast instruction does it all."""
    source, result = form.source, form.result
    if source.element not in (2, 4) or (source.valid, result.valid) != (source.shape, result.shape):
        return True
    line = source.shape if source.by_column else source.shape[::-1]
    return line[1:] != (1,) or result.shape != (line[0], BLOCK // source.element)


def _scalar_transpose(form: Form) -> bool | None:
    source, result = form.source, form.result
    source_pitch, result_pitch = (
        shape[-1] if shape else None for shape in (source.shape, result.shape)
    )
    if not (source.element and source_pitch and result_pitch):
        return None
    rows = 2 * _TRANSPOSED_ROWS if source.element == 1 else _TRANSPOSED_ROWS
    return result_pitch % rows != 0 or source_pitch * source.element % BLOCK != 0


def _says(pattern: str) -> Callable[[Form], bool]:
    return lambda form: bool(re.search(pattern, form.header))


_by_element = _says(r"coalesce\W+elem")

CONDITIONS: dict[str, Callable[[Form], bool | None]] = {
    "by_element": _by_element,
    "by_row": lambda form: not _by_element(form),
    "column_broadcast": lambda form: any(form.handle(tile).by_column for tile in form.ins),
    "compares": _says(r"\bcmpMode\b"),
    "counts_exhausted": _says(r"\bexhausted\s*=\s*true"),
    "has_scratch": lambda form: "no_tmp" not in form.header,
    "integer": lambda form: form.source.is_integer,
    "long_rows": _long_rows,
    "narrow_integer": lambda form: form.source.is_integer and form.source.element != 8,
    "on_chip_fifo": lambda form: form.on_chip_fifo,
    "one_element_result": lambda form: form.result.valid == (1, 1),
    "one_element_source": lambda form: form.source.valid == (1, 1),
    "pads_bytes": lambda form: form.source.element == 1 and form.source.pad != form.result.pad,
    "scalar_row_expand": _scalar_row_expand,
    "scalar_transpose": _scalar_transpose,
    "unaligned_concat": _unaligned_concat,
    "zero_fills": _says(r"gather_oob\W+zero"),
}
