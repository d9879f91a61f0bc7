"""Which bytes a memory instruction touches, as far as its operands say."""

import re
from collections.abc import Mapping, Sequence

from ptosched.amdgpu.operands import Operand, Symbols, Unresolved, evaluate
from ptosched.amdgpu.program import Address

# A buffer may describe scratch memory, and a flat address may fall in any space.
_SPACES = {
    "s": ("global",),
    "global": ("global",),
    "scratch": ("scratch",),
    "ds": ("lds",),
    "flat": ("global", "scratch", "lds"),
}
_BUFFER_SPACES = ("global", "scratch")
_SIZE = re.compile(r"_(?:dword(?:x(?P<words>\d+))?|[su]?(?P<part>byte|short)|[bui](?P<bits>\d+))")
_TWO_ADDRESSES = re.compile(r"ds_(?:read|write|load|store)(?:2|_2addr)(st64|_stride64)?_")
_STRIDE = 64
_BUFFER_OFFSETS = 4096


def address_of(
    name: str,
    traits: frozenset[str],
    operands: Sequence[Operand],
    modifiers: Mapping[str, str],
    symbols: Symbols,
) -> Address:
    family = name.partition("_")[0]
    spaces = _SPACES.get(family, _BUFFER_SPACES)
    size = _size(name)
    if size is None or not traits.isdisjoint(("atomic", "image", "fixed")) or "_tr_" in name:
        return Address(spaces)
    try:
        offset, first, second = (
            evaluate(modifiers.get(key, "0"), symbols) for key in ("offset", "offset0", "offset1")
        )
    except Unresolved:
        return Address(spaces)
    if "buffer" in traits and not 0 <= offset < _BUFFER_OFFSETS:  # the assembler may cut it
        return Address(spaces)
    offsets: tuple[int, ...] = (offset,)
    if two := _TWO_ADDRESSES.match(name):
        step = size * (_STRIDE if two[1] else 1)
        offsets = (first * step, second * step)
    if "load" in traits or "buffer" in traits:
        parts = operands[1:]
    else:  # the data follows the first part
        parts = [operands[0], *operands[3 if two else 2 :]]
    scheme = ""
    if "buffer" in traits or name.startswith("s_buffer"):
        scheme = " ".join([family, *(key for key in ("idxen", "offen") if key in modifiers)])
    used = tuple(part for part in parts if part.text.lower() not in ("off", "null"))
    return Address(spaces, used, offsets, size, scheme)


def _size(name: str) -> int | None:
    found = _SIZE.search(name)
    if not found:
        return None
    if found["bits"]:
        return int(found["bits"][:4]) // 8
    return {"byte": 1, "short": 2}.get(found["part"], 4 * int((found["words"] or "1")[:2]))
