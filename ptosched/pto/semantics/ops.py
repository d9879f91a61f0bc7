"""Typed views of ops on memory, so that no one else need know where an operand is written.

Each `*_of` returns None for an op of another kind. control.py has those of loops and branches.
"""

import re
from typing import NamedTuple

from ptosched.ir.ops import Op, Value
from ptosched.pto.semantics.handles import Handle, handle_of
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module

ALLOCATIONS = ("pto.alloc_tile", "pto.alloc_multi_tile")
_OUTS = re.compile(r"\bouts\s*\(")
_NO_DESTINATION = re.compile(r"pto\.(comm\.|tpush|tpop|tfree)")
_SEGMENTS = re.compile(r"operandSegmentSizes\s*=\s*array<i32:\s*(\d), (\d), (\d)>")


def handle(module: Module, value: Value) -> Handle | None:
    """None for a value that stands for no memory."""
    if value.op and value.op.name == "arith.constant":
        return None
    return handle_of(module.type_of(value))


class Allocation(NamedTuple):
    """A tile, or the slots of a multi-buffer. The address, if there is one, is operand 0."""

    op: Op
    tile: Value
    address: Value | None
    valid_rows: Value | None
    valid_columns: Value | None
    is_window: bool
    """It is a part of another tile, whose pitch its type keeps, so its shape may overhang that."""


def allocation_of(module: Module, op: Op | None) -> Allocation | None:
    if op is None or op.name not in ALLOCATIONS or not op.results:
        return None
    header = module.header(op)
    if not op.generic:
        given = [
            bool(re.search(rf"\b{key}\s*=\s*%", header))
            for key in ("addr", "valid_row", "valid_col")
        ]
    elif segments := _SEGMENTS.search(header):
        given = [size == "1" for size in segments.groups()]
    else:
        has_address = bool(op.operands) and module.type_of(op.operands[0]) == "i64"
        given = [has_address, *[len(op.operands) == has_address + 2] * 2]
    operands = iter(op.operands)
    address, rows, columns = (next(operands, None) if is_given else None for is_given in given)
    is_window = module.attribute(op, "pto.view_semantics") == "subview"
    return Allocation(op, op.results[0], address, rows, columns, is_window)


class MemoryOperands(NamedTuple):
    """Only a tile op has `outs`."""

    ins: list[Value]
    outs: list[Value]
    scratch: Value | None = None
    """The one of `ins` whose contents mean nothing, before or after."""


def memory_operands(module: Module, op: Op) -> MemoryOperands:
    memory = [value for value in op.operands if handle(module, value)]
    facts = module.facts(op)
    if op.name.startswith("pto.tpop_from"):  # the front end's pops return the tile that they fill
        return MemoryOperands([value for value in op.results if handle(module, value)], [])
    if facts.level != "tile" or not memory:
        return MemoryOperands(memory, [])
    if op.generic and not _NO_DESTINATION.match(op.name):
        written = range(len(memory))[
            slice(*facts.generic_outs) if facts.generic_outs else slice(-1, None)
        ]
        ins = [value for n, value in enumerate(memory) if n not in written]
        outs = [memory[n] for n in written]
    else:
        shape = module.shape(op)
        found = _OUTS.search(shape)
        split = shape.count("%", 0, found.start()) if found else len(op.operands)
        ins = [value for value in op.operands[:split] if handle(module, value)]
        outs = memory[len(ins) :]
    has_scratch = facts.scratch is not None and len(ins) == facts.scratch + 1
    return MemoryOperands(ins, outs, ins[-1] if has_scratch and ins.count(ins[-1]) == 1 else None)


class PointerAccess(NamedTuple):
    """A load, a store or an `addptr`, written `%pointer[%offset]`."""

    op: Op
    pointer: Value
    offset: Value
    unit: int | None
    """The bytes that one step of the offset is worth, if the text tells."""
    dist: str
    """How bytes are spread over lanes; "-" where none is written."""
    stored: list[Value]
    mask: Value | None
    advanced: Value | None
    """The pointer that it returns. If there is one, it touches `pointer` itself."""
    returns_pointer: bool
    """The same, whether or not the text names that result."""
    updates_in_place: bool


def access_of(module: Module, op: Op) -> PointerAccess | None:
    positions = (n for n, value in enumerate(op.operands[:-1]) if handle(module, value))
    at = next(positions, None)
    if at is None or module.facts(op).level == "tile":
        return None
    masks = [v for v in op.operands[at + 2 :] if spelling.is_mask(module.type_of(v))]
    return PointerAccess(
        op,
        op.operands[at],
        op.operands[at + 1],
        offset_unit(module, op),
        spelling.distribution(module.header(op)),
        op.operands[:at],
        masks[0] if masks else None,
        next((value for value in op.results if handle(module, value)), None),
        any(map(spelling.pointer_type, module.result_types(op)[-1:])),
        "POST_UPDATE" in module.header(op).replace("NO_POST_UPDATE", ""),
    )


def offset_unit(module: Module, op: Op) -> int | None:
    """The bytes in one unit of the offset of an access or an addptr, if the text tells."""
    facts = module.facts(op)
    if facts.offset_bytes:
        return facts.offset_bytes
    element: str | None
    if facts.offset_counts == "pointer":
        pointers = (spelling.pointer_type(module.type_of(value)) for value in op.operands)
        element = next((pointer.element for pointer in pointers if pointer), None)
    elif facts.offset_counts == "result":
        results = module.result_types(op)
        element = spelling.vector_element(results[0]) if results else None
    else:
        element = spelling.vector_element(module.type_of(op.operands[0])) if op.operands else None
    return spelling.element_bytes(element) if element else None
