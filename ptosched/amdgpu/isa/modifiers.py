"""What an instruction's operands and modifiers add to the facts of its opcode, and which bytes
of memory it touches."""

import re
from collections.abc import Mapping, Sequence

from ptosched.amdgpu.isa.instruction import Address
from ptosched.amdgpu.isa.opcodes import UNKNOWN_TRAITS, Opcode
from ptosched.amdgpu.isa.operands import (
    Operand,
    Symbols,
    Unresolved,
    evaluate,
    file_of,
    is_scalar,
    is_vector,
    is_virtual,
)

_DPP = re.compile(r"quad_perm|dpp8|row_\w+|wave_\w+")
_ZERO_FLAG = re.compile(r"(?i)(vcc|exec)z\b")
# The hardware writes these as other instructions run.
_CHANGES_ITSELF = re.compile(r"(?i)xnack_mask(_lo|_hi)?|(src_)?pops_exiting_wave_id")
# These mark a volatile or atomic access, or one meant for other waves.
_COHERENT = ("glc", "dlc", "scc", "sc0", "sc1", "scope")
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


def _with(opcode: Opcode, *traits: str, **fields: int) -> Opcode:
    return opcode._replace(traits=opcode.traits.union(traits), **fields)  # type: ignore[arg-type]


def variant(
    opcode: Opcode, name: str, operands: Sequence[Operand], modifiers: dict[str, str]
) -> Opcode:
    if any(_ZERO_FLAG.search(operand.text) for operand in operands):
        opcode = _with(opcode, "unmodelled")
    if any(_CHANGES_ITSELF.fullmatch(operand.text) for operand in operands):
        opcode = _with(opcode, "fixed")
    if any("lds_direct" in operand.text.lower() for operand in operands):
        opcode = _with(opcode, "lds-direct", "fixed", "publishes")
    if "valu" in opcode.traits:
        return _valu_variant(opcode, name, operands, modifiers)
    if opcode.name == "s_swappc_b64" and len(operands) == 1:  # Booth leaves out the result
        return _with(opcode, "lossy", operands=1, results=0)
    if "gds" in modifiers:
        return Opcode(opcode.name, UNKNOWN_TRAITS)
    if opcode.traits.isdisjoint(("load", "store", "atomic")):
        return opcode
    return _memory_variant(_store_width(opcode, operands), operands, modifiers)


def _valu_variant(
    opcode: Opcode, name: str, operands: Sequence[Operand], modifiers: dict[str, str]
) -> Opcode:
    is_dpp = name.endswith("_dpp") or any(map(_DPP.fullmatch, modifiers))
    opcode = _with(opcode, "dpp") if is_dpp else opcode
    if "compare" in opcode.traits or not operands:
        return opcode
    selects = modifiers.get("dst_sel", "DWORD").upper() != "DWORD"
    preserves = selects and "PRESERVE" in modifiers.get("dst_unused", "PRESERVE").upper()
    if is_dpp or preserves:
        opcode = _with(opcode, "tied")
    if operands[0].text.lower().endswith((".l", ".h")):
        opcode = _with(opcode, "keeps-half")
    # op_sel has an entry for each input, and then perhaps one for the result.
    halves = re.findall(r"\d", modifiers.get("op_sel", ""))
    if selects or (len(halves) == len(operands) and halves[-1] == "1"):
        opcode = _with(opcode, "shifted")
    is_packed = opcode.name.startswith("v_pk_") and "tied" not in opcode.traits
    if is_packed and not re.match(r"\[\s*0", modifiers.get("op_sel_hi", "")):
        opcode = _with(opcode, "packed-high")
    return _with(opcode, "partial") if selects or halves else opcode


def _memory_variant(
    opcode: Opcode, operands: Sequence[Operand], modifiers: dict[str, str]
) -> Opcode:
    traits = opcode.traits
    if "atomic" in traits or any(key in modifiers for key in _COHERENT):
        opcode = _with(opcode, "ordered", "publishes")
    elif "store" in traits and not opcode.name.startswith("scratch"):
        opcode = _with(opcode, "publishes")
    if "lds" in modifiers:
        lds = ("to-lds", "fence", "fixed", "publishes")
        return _with(opcode, *lds, results=0, optional=1)._replace(reads=(*opcode.reads, "m0"))
    if "tfe" in modifiers or "lwe" in modifiers:
        opcode = _with(opcode, "tied")
    if "lds" in traits:
        # Booth gives an offset as one more operand.
        has_offset = len(operands) == opcode.operands + 1 and operands[-1].value is not None
        return _with(opcode, operands=opcode.operands + 1) if has_offset else opcode
    if "flat" in traits and operands and operands[-1].text.lower() == "off":  # as Booth prints it
        opcode = _with(opcode, operands=opcode.operands + 1)
    if "atomic" in traits:
        asks = "glc" in modifiers or "sc0" in modifiers or "RET" in modifiers.get("th", "").upper()
        if "buffer" in traits or "image" in traits:
            return _with(opcode, "tied", results=1) if asks else opcode
        if len(operands) > opcode.operands:
            return _with(opcode, results=1, operands=opcode.operands + 1)
        if asks:  # Booth leaves out the data operand
            return _with(opcode, "lossy", "fixed", results=1)
    second = operands[1].registers if len(operands) > 1 else ()
    if opcode.name.startswith("scratch") and any(map(is_scalar, second)):  # and here the offset
        return _with(opcode, "lossy", "fixed", "publishes")
    return opcode


def _store_width(opcode: Opcode, operands: Sequence[Operand]) -> Opcode:
    """Data of more than 64 bits is read late, except perhaps by a buffer with a scalar offset."""
    is_wide = any(len(o.registers) > 2 and is_vector(o.registers[0]) for o in operands)
    if not is_wide or opcode.traits.isdisjoint(("store", "atomic")) or "lds" in opcode.traits:
        return opcode
    is_sure = "image" not in opcode.traits and not (
        "buffer" in opcode.traits and operands[-1].registers
    )
    return _with(opcode, "wide-store" if is_sure else "maybe-wide-store")


def widened(opcode: Opcode, operands: list[Operand]) -> list[Operand]:
    """Where a pair of physical registers is needed, Booth names only the first."""
    places: Sequence[int] = ()
    if "pairs" in opcode.traits:
        places = range(len(operands))
    elif (
        opcode.name.startswith(("global_", "flat_"))
        and operands
        and operands[-1].text.lower() == "off"
    ):
        places = [opcode.results]
    for place in places:
        registers = operands[place].registers
        if len(registers) == 1 and not is_virtual(first := registers[0]) and file_of(first):
            pair = (first, f"{first[0]}{int(first[1:]) + 1}")
            operands[place] = operands[place]._replace(registers=pair)
    return operands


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
