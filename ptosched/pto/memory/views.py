"""The bytes that a tile, a view or a pointer stands for."""

import re

from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory.regions import BLOCK, ONE, MemoryRegion, Numbers, round_up
from ptosched.pto.semantics import ops
from ptosched.pto.semantics.handles import Handle
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module

_CUBE_ALIGNMENT = 512
_WIDEST_ELEMENT = 8
_OWN_BUFFER = re.compile(r"pto\.(declare_|tpop_from_|talloc_to_|alloc_)|memref\.alloc")
_SAME_BYTES = frozenset(
    ["pto.castptr", "pto.tile_buf_addr", "pto.tensor_view_addr", "pto.treshape", "pto.bitcast"]
)


def outside_place(value: Value, handle: Handle, numbers: Numbers, separate: bool) -> MemoryRegion:
    """An argument, or a value of unknown origin. A separate one shares no bytes with others."""
    buffer, offset = value, Affine()
    if not separate:
        offset = numbers.guess(value, "address", (value.start + 1) << 24)
    element = handle.element or _WIDEST_ELEMENT
    start = MemoryRegion(handle.space, buffer if separate else None, offset, element, ())
    if handle.kind == "tile":
        return _tile(start, handle)
    rank = len(handle.shape)
    strides = [numbers.guess(value, axis, element << 20 * axis) for axis in range(rank)][::-1]
    counts = [None if size is None else Affine(size) for size in handle.shape]
    return start._replace(axes=tuple(zip(counts, strides, strict=True)))


def result_place(module: Module, value: Value, handle: Handle, numbers: Numbers) -> MemoryRegion:
    """The place of an op's result, from the op's operands."""
    op = value.op
    assert op
    sources = [operand for operand in op.operands if ops.handle(module, operand)]
    element = handle.element or _WIDEST_ELEMENT
    address = _address(module, op)
    if address:
        start = MemoryRegion(handle.space, None, numbers.number(address), element, ())
        return _tile(start, handle) if handle.kind == "tile" else start
    if not sources or has_own_buffer(op):
        return outside_place(value, handle, numbers, separate=has_own_buffer(op))
    source = numbers.place(sources[0])
    place = _view(module, op, source, handle, numbers) if source.axes is not None else None
    return place or source.anywhere()


def has_own_buffer(op: Op) -> bool:
    """Whether its result, if that has no address, shares no bytes with any other."""
    return bool(_OWN_BUFFER.match(op.name))


def _address(module: Module, op: Op) -> Value | None:
    """The integer that gives the result's address."""
    if not op.operands:
        return None
    if op.name == "pto.tassign":
        return op.operands[-1]
    if op.name in ("pto.castptr", "pto.inttoptr"):
        return None if ops.handle(module, op.operands[0]) else op.operands[0]
    allocation = ops.allocation_of(module, op)
    return allocation.address if allocation else None


def _view(
    module: Module, op: Op, source: MemoryRegion, handle: Handle, numbers: Numbers
) -> MemoryRegion | None:
    name = op.name
    rest = [numbers.number(value) for value in op.operands[1:] if not ops.handle(module, value)]
    half = len(rest) // 2
    element = handle.element or source.element
    if name in _SAME_BYTES:
        return _retyped(source, handle)
    if name == "pto.multi_tile_get" and rest and source.allocation:
        slot = _tile(source, handle)
        stride = slot_bytes(handle.space, slot.allocation[1]) if slot.allocation else 0
        return slot.moved(rest[0].times(stride))._replace(allocation=source.allocation)
    if not handle.element:
        return None
    if name == "pto.addptr" and rest:
        return source.moved(rest[0].times(element))
    if name == "pto.make_tensor_view" and len(rest) == 2 * half:
        strides = [stride.times(element) for stride in rest[half:]]
        return source._replace(element=element, axes=tuple(zip(rest[:half], strides, strict=True)))
    if name == "pto.partition_view":
        return _window(source, rest[:half], rest[half:], numbers)
    if name == "pto.subview":
        return _subview(module.header(op), source, handle, rest[:2], numbers)
    access = ops.access_of(module, op) if module.facts(op).footprint else None
    if access and access.unit:  # it returns its pointer, advanced
        return source.moved(numbers.number(access.offset).times(access.unit))
    return None


def _window(
    source: MemoryRegion, offsets: list[Affine], sizes: list[Affine], numbers: Numbers
) -> MemoryRegion | None:
    strides = [stride for _, stride in source.axes or ()]
    if not len(strides) == len(offsets) == len(sizes):
        return None
    offset = source.offset
    for steps, stride in zip(offsets, strides, strict=True):
        offset = offset.plus(numbers.product(steps, stride))
    return source._replace(offset=offset, axes=tuple(zip(sizes, strides, strict=True)))


def _subview(
    header: str, source: MemoryRegion, handle: Handle, offsets: list[Affine], numbers: Numbers
) -> MemoryRegion | None:
    written = re.search(r"\bsizes\s*(?:=\s*)?\[", header)
    listed = spelling.enclosed(header, written.end() - 1) if written else ""
    sizes = [Affine(int(size)) for size in re.findall(r"\b\d{1,12}\b", listed)]
    if handle.boxed or source.certain != "all":
        return source._replace(certain="none")
    return _window(source, offsets, sizes, numbers)


def _retyped(source: MemoryRegion, handle: Handle) -> MemoryRegion | None:
    if handle.kind != "tile":
        return source._replace(element=handle.element or source.element, axes=())
    if not _is_dense(source):
        return source._replace(certain="none")
    tile = _tile(source, handle)
    return tile._replace(allocation=source.allocation) if source.allocation else tile


def _is_dense(place: MemoryRegion) -> bool:
    size = place.element
    for count, stride in sorted(place.axes or (), key=lambda axis: axis[1].constant):
        if count != ONE and (count is None or count.terms or stride != Affine(size)):
            return False
        size *= count.constant if count else 1
    return True


def _tile(start: MemoryRegion, handle: Handle) -> MemoryRegion:
    element, shape = handle.element, handle.shape
    rows, columns = shape if len(shape) == 2 else (None, None)
    if element is None or rows is None or columns is None:
        return start._replace(element=1, axes=((None, ONE),), certain="first", allocation=None)
    lines, length = (columns, rows) if handle.by_column else (rows, columns)
    pitch = (length + 1 if handle.row_plus_one else length) * element
    axes = (Affine(lines), Affine(pitch)), (Affine(length), Affine(element))
    size = lines * pitch
    if handle.slots > 1:
        size = slot_bytes(handle.space, size) * handle.slots
    return start._replace(
        element=element,
        axes=axes[::-1] if handle.by_column else axes,
        allocation=(start.offset, size),
    )


def slot_bytes(space: str, size: int) -> int:
    """ptoas aligns each slot of a multi-buffer as it would a tile."""
    alignment = _CUBE_ALIGNMENT if space.startswith("l0") else BLOCK
    return round_up(size, alignment)
