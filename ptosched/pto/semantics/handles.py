"""The types of values that stand for memory: tiles, tensor views, pointers and memrefs."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from ptosched.pto.syntax import spelling

_TILE = re.compile(r"(?:!pto\.(?:multi_)?tile_buf\s*)?<(.*)>", re.DOTALL)
_SHORT_TILE = re.compile(r"\b(\w+)\s*,\s*((?:(?:\d{1,12}|\?)\s*x\s*)+)([^,<>\s]+)")
_FIELD = re.compile(r"(\w+)\s*=\s*([^,<>\s]+)")
_VIEW = re.compile(
    r"!pto\.(?:partition_)?tensor_view\s*<\s*((?:(?:\d{1,18}|\?)\s*x\s*)*)([^,<>\s]+)"
)
_LOCAL_SPACES = frozenset(["ub", "l1", "l0a", "l0b", "l0c", "bt", "fb"])

Shape = tuple[int | None, ...]


class Handle(NamedTuple):
    """`element` is in bytes. It, and any size in a shape, is None where the type does not say."""

    kind: Literal["tile", "view", "pointer"]
    space: str
    element: int | None
    element_type: str = ""
    shape: Shape = ()
    valid: Shape = ()
    """The part of a tile that ops work on."""
    by_column: bool = False
    boxed: bool = False
    """Laid out in fractals, so that a window of it is not a few strided rows."""
    row_plus_one: bool = False
    """Each row, or column, has room for one more element."""
    pad: str = "0"
    """What stands outside the valid shape."""
    slots: int = 1

    @property
    def is_integer(self) -> bool:
        return spelling.integer_bits(self.element_type) is not None


@lru_cache(maxsize=4096)
def handle_of(text: str) -> Handle | None:
    """None for a type that stands for no memory."""
    if view := _VIEW.match(text):
        return Handle("view", "gm", spelling.element_bytes(view[2]), view[2], _shape(view[1]))
    if (tile := _TILE.fullmatch(text)) and (handle := _tile(tile[1])):
        return handle
    if "tile_buf" in text:
        return Handle("tile", "ub", None)
    if pointer := spelling.pointer_type(text):
        space = pointer.space or "gm"
        if space == "gm" or space in _LOCAL_SPACES:
            return Handle(
                "pointer", space, spelling.element_bytes(pointer.element), pointer.element
            )
    return None


def _shape(text: str) -> Shape:
    return tuple(None if size == "?" else int(size) for size in re.findall(r"\d{1,18}|\?", text))


def _tile(text: str) -> Handle | None:
    fields = dict(_FIELD.findall(text))
    if {"loc", "dtype", "rows", "cols"} <= fields.keys():
        word, element = fields["loc"], fields["dtype"]
        shape = _shape(f"{fields['rows'][:12]}x{fields['cols'][:12]}")
        valid = _shape(f"{fields.get('v_row', '')}x{fields.get('v_col', '')}")
    elif short := _SHORT_TILE.search(text):
        word, shape, element = short[1], _shape(short[2]), short[3]
        valid = _shape(fields.get("valid", ""))
    else:
        return None
    space, by_column = spelling.memory_space(word), fields.get("blayout") == "col_major"
    if space == "fb" and element.endswith("f8E8M0"):
        # The scales of an MX product have a memory beside each operand's. Layout tells which.
        space = "l0b_mx" if by_column else "l0a_mx"
    count = fields.get("count", "")
    return Handle(
        "tile",
        space,
        spelling.element_bytes(element),
        element,
        shape,
        valid if len(valid) == len(shape) else shape,
        by_column=by_column,
        boxed=fields.get("slayout", "none_box") != "none_box",
        row_plus_one=fields.get("compact") in ("2", "row_plus_one"),
        pad=fields.get("pad", "0"),
        slots=int(count[:4]) if count.isdecimal() else 1,
    )
