"""The bytes that VPTO's copies touch: bursts, a stride apart, in loops.

Source: PTOAS, docs/isa/micro-isa/02-dma-copy.md and 16-cube-matmul.md. The units of the bias and
scale copies are from pto-isa, npu/a5/TMov.hpp.
"""

import re
from typing import NamedTuple

from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory.regions import (
    BLOCK,
    UNKNOWN_LENGTH,
    Extent,
    MemoryRegion,
    Numbers,
    round_up,
)
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.syntax import spelling

_LOOP_GROUP = re.compile(r"\bloop\s*\(([^()]*)\)")


class _Bursts(NamedTuple):
    """Positions in the op's list of operands."""

    count: int  # type: ignore[assignment]
    length: int
    strides: tuple[int, int]
    """Of the source and of the destination."""
    unit: int = 0
    """If given, lengths count so many bytes, and a stride is the gap between two bursts."""


_COPIES = {
    "pto.copy_gm_to_ubuf": _Bursts(3, 4, (9, 10)),
    "pto.copy_ubuf_to_gm": _Bursts(3, 4, (7, 6)),
    "pto.copy_gm_to_cbuf": _Bursts(2, 3, (4, 5)),
    "pto.copy_cbuf_to_ubuf": _Bursts(3, 4, (5, 6)),
    "pto.copy_ubuf_to_ubuf": _Bursts(3, 4, (5, 6), BLOCK),
    "pto.copy_ubuf_to_cbuf": _Bursts(3, 4, (5, 6), BLOCK),
    "pto.copy_cbuf_to_bt": _Bursts(3, 4, (5, 6), BLOCK),
    "pto.copy_cbuf_to_fbuf": _Bursts(2, 3, (4, 5), 2 * BLOCK),
    "pto.mte_gm_ub": _Bursts(4, 3, (5, 6)),
    "pto.mte_gm_l1": _Bursts(3, 2, (4, 5)),
    "pto.mte_ub_gm": _Bursts(3, 2, (4, 5)),
    "pto.mte_l1_ub": _Bursts(3, 2, (4, 5)),
    "pto.mte_ub_ub": _Bursts(3, 2, (4, 5), BLOCK),
    "pto.mte_ub_l1": _Bursts(3, 2, (4, 5), BLOCK),
    "pto.mte_l1_bt": _Bursts(3, 2, (4, 5), BLOCK),
    "pto.mte_l1_fb": _Bursts(3, 2, (4, 5), 2 * BLOCK),
}


def bursts(constants: Constants, op: Op, position: int, padded: bool = False) -> Extent:
    """Through the source, at position 0, or the destination."""
    copy, operands = _COPIES[op.name], op.operands
    # The generic form of a grouped copy does not say which operands are its loops.
    grouped_generic = op.generic and op.name.startswith("pto.mte_")
    if position > 1 or grouped_generic or max(copy.length, *copy.strides) >= len(operands):
        return UNKNOWN_LENGTH
    repeats = [(operands[copy.count], operands[copy.strides[position]])]
    named = {value.name: value for value in operands}
    for group in _LOOP_GROUP.findall(constants.module.header(op)):
        values = [named[name] for name in spelling.split_list(group) if name in named]
        if len(values) != 3:
            return UNKNOWN_LENGTH
        repeats.append((values[0], values[1 + position]))
    added = _padding_counts(constants, op) if padded else []

    def locate(place: MemoryRegion, numbers: Numbers) -> MemoryRegion:
        length = numbers.number(operands[copy.length]).times(copy.unit or 1)
        if place.space == "bt" and _widens(constants, op):
            length = length.times(2)
        axes = [(numbers.number(count), numbers.number(stride)) for count, stride in repeats]
        if copy.unit:
            axes = [(count, gap.times(copy.unit).plus(length)) for count, gap in axes]
        if not padded:
            return place.rows(length, *axes)
        own, stride = numbers.known(operands[copy.length]), numbers.known(repeats[0][1])
        elements = [numbers.known(value) for value in added]
        if own is None or stride is None or None in elements:
            return place.onwards()
        filled = round_up(own + sum(filter(None, elements)) * place.element, BLOCK)
        return place.rows(Affine(max(filled, stride)), *axes)

    return Extent(locate, [operands[copy.length], *(v for pair in repeats for v in pair), *added])


def is_padded(constants: Constants, op: Op) -> bool:
    """Whether a copy into UB may write more than its bursts: by the manual, up to the next row."""
    if op.name == "pto.copy_gm_to_ubuf":
        return any(constants.constant(value) != 0 for value in op.operands[5:8])
    return op.name == "pto.mte_gm_ub" and bool(spelling.clause(constants.module.header(op), "pad"))


def _padding_counts(constants: Constants, op: Op) -> list[Value]:
    """The elements that are added on the left and on the right of each burst."""
    if op.name == "pto.copy_gm_to_ubuf":
        return op.operands[5:7]
    listed = spelling.split_list(spelling.clause(constants.module.header(op), "pad") or "")
    return op.operands[-2:] if len(listed) == 3 else []


def _widens(constants: Constants, op: Op) -> bool:
    """The bias table holds 32 bits for each element, whatever the source has."""
    source = spelling.pointer_type(constants.module.type_of(op.operands[0]))
    return not source or spelling.element_bytes(source.element) != 4
