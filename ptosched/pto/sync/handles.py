"""The types of values that stand for memory: tiles, tensor views, pointers and memrefs."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from ptosched.pto import syntax

_TILE = re.compile(r"(?:!pto\.(?:multi_)?tile_buf\s*)?<(.*)>", re.DOTALL)
_SHORT_TILE = re.compile(r"\b(\w+)\s*,\s*((?:(?:\d{1,12}|\?)\s*x\s*)+)([^,<>\s]+)")
_FIELD = re.compile(r"(\w+)\s*=\s*([^,<>\s]+)")
_VIEW = re.compile(
    r"!pto\.(?:partition_)?tensor_view\s*<\s*((?:(?:\d{1,18}|\?)\s*x\s*)*)([^,<>\s]+)"
)
_LOCAL_SPACES = frozenset(["ub", "l1", "l0a", "l0b", "l0c", "bt", "fb"])


class Handle(NamedTuple):
    """`element` is in bytes. It, and any size in `shape`, is None where the type does not say."""

    kind: Literal["tile", "view", "pointer"]
    space: str
    element: int | None
    shape: tuple[int | None, ...] = ()
    by_column: bool = False
    boxed: bool = False
    """Laid out in fractals, so that a window of it is not a few strided rows."""
    padded: bool = False
    """Each row, or column, has room for one more element."""
    slots: int = 1


@lru_cache(maxsize=4096)
def handle_of(text: str) -> Handle | None:
    """None for a type that stands for no memory."""
    if view := _VIEW.match(text):
        return Handle("view", "gm", syntax.element_bytes(view[2]), _shape(view[1]))
    if (tile := _TILE.fullmatch(text)) and (handle := _tile(tile[1])):
        return handle
    if "tile_buf" in text:
        return Handle("tile", "ub", None)
    if pointer := syntax.pointer_type(text):
        space = pointer.space or "gm"
        if space == "gm" or space in _LOCAL_SPACES:
            return Handle("pointer", space, syntax.element_bytes(pointer.element))
    return None


def _shape(text: str) -> tuple[int | None, ...]:
    return tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", text))


def _tile(text: str) -> Handle | None:
    fields = dict(_FIELD.findall(text))
    if {"loc", "dtype", "rows", "cols"} <= fields.keys():
        space, element = fields["loc"], fields["dtype"]
        shape = _shape(f"{fields['rows'][:12]}x{fields['cols'][:12]}")
    elif short := _SHORT_TILE.search(text):
        space, shape, element = short[1], _shape(short[2]), short[3]
    else:
        return None
    count = fields.get("count", "")
    return Handle(
        "tile",
        syntax.memory_space(space),
        syntax.element_bytes(element),
        shape,
        by_column=fields.get("blayout") == "col_major",
        boxed=fields.get("slayout", "none_box") != "none_box",
        padded=fields.get("compact") in ("2", "row_plus_one"),
        slots=int(count[:4]) if count.isdecimal() else 1,
    )
