"""The bytes that VPTO's cube ops touch. Matrices lie in fractals of 16 rows of 32 bytes.

Source: PTOAS, docs/isa/micro-isa/16-cube-matmul.md; the packed fields and the derived controls are
from lib/PTO/Transforms/VPTOExpandWrapperOps.cpp.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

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

FRACTAL_ROWS = 16
_FRACTAL = FRACTAL_ROWS * BLOCK
_ACCUMULATOR_ROW = 64
_SCALE_GROUP = 32
SCALE_SHIFT = 16
"""The scales of an MX operand lie at its address divided by this, in a memory of their own."""

LOWERED_EXTRACTS = ("pto.load_cbuf_to_ca", "pto.load_cbuf_to_cb")
_IMPOSSIBLE = 2**40

Layout = Callable[..., MemoryRegion]
"""Takes a pointer's place and then the extent's numbers."""


def _formula(layout: Layout, values: Sequence[Value]) -> Extent:
    def locate(place: MemoryRegion, numbers: Numbers) -> MemoryRegion:
        known = [numbers.known(value) for value in values]
        return place.onwards() if None in known else layout(place, *known)

    return Extent(locate, values)


def _rows(
    place: MemoryRegion, length: int, *repeats: tuple[int, int], skip: int = 0
) -> MemoryRegion:
    if not all(
        0 <= size < _IMPOSSIBLE for size in (length, *(n for pair in repeats for n in pair))
    ):
        return place.rows(Affine(0))  # no valid input gives such sizes
    axes = [(Affine(count), Affine(stride)) for count, stride in repeats]
    return place.moved(Affine(skip)).rows(Affine(length), *axes)


def _count(size: int, unit: int) -> int:
    return -(-size // unit)


def _field(word: int, low: int, bits: int) -> int:
    return word >> low & (1 << bits) - 1


def _element_bits(constants: Constants, pointer: Value) -> int:
    """Of one number, where a packed element holds two."""
    known = spelling.pointer_type(constants.module.type_of(pointer))
    element = known.element if known else ""
    return 4 if element.startswith("!pto.f4") else 8 * (spelling.element_bytes(element) or 4)


def register_write(op: Op, name: str) -> Op | None:
    """The op of that name that surely ran last before this one."""
    earlier = op.block.ops[: op.block.ops.index(op)]
    for other in reversed(earlier):
        if other.name == name and other.operands:
            return other
        if other.regions or other.name.startswith("func."):
            return None
    return None


def fractal_load(constants: Constants, op: Op, position: int) -> Extent:
    """Matrices of n rows and d columns from global memory, into fractals in L1."""
    header, operands = constants.module.header(op), op.operands
    transposes = "dn2nz" in op.name + header

    def source(
        place: MemoryRegion, n: int, d: int, stride: int, groups: int, outer: int = 0
    ) -> MemoryRegion:
        rows, columns = (d, n) if transposes else (n, d)
        return _rows(place, columns * place.element, (groups, outer), (rows, stride))

    def fractals(place: MemoryRegion, n: int, d: int, small: int, *placing: int) -> MemoryRegion:
        groups, row, column, group = placing
        columns = _count(d * place.element, BLOCK)
        repeats = (groups, group * BLOCK), (columns, column * BLOCK), (n, row * BLOCK)
        return place.onwards() if small else _rows(place, BLOCK, *repeats)

    if op.name == "pto.mte_gm_l1_frac":
        if op.generic or len(operands) not in (11, 12):
            return UNKNOWN_LENGTH
        n, d, stride, *outer = operands[2:-6]
        if position == 0:
            return _formula(source, [n, d, stride, operands[-6], *outer])
        return _formula(fractals, [n, d, operands[-1], *operands[-6:-2]])
    setting = register_write(op, "pto.set_mte2_nz_para")
    if len(operands) != 9 or not setting:
        return UNKNOWN_LENGTH

    def unpacked(
        place: MemoryRegion, stride: int, n: int, d: int, outer: int, small: int, word: int
    ) -> MemoryRegion:
        placing = [_field(word, low, 16) for low in (0, 16, 32, 48)]
        if position == 0:
            return source(place, n, d, stride, placing[0], outer)
        return fractals(place, n, d, small, *placing)

    return _formula(unpacked, [operands[3], *operands[5:9], setting.operands[0]])


def fill(constants: Constants, op: Op, position: int) -> Extent:
    def layout(
        place: MemoryRegion, repeats: int, blocks: int, gap: int, skip: int = 0
    ) -> MemoryRegion:
        return _rows(place, blocks * BLOCK, (repeats, (blocks + gap) * BLOCK), skip=skip)

    if len(op.operands) not in (5, 6):
        return UNKNOWN_LENGTH
    return _formula(layout, [*op.operands[-3:], *op.operands[1:-4]])


def operand_load(constants: Constants, op: Op, position: int) -> Extent:
    """Fractals from L1 into L0A or L0B, which may be transposed in squares."""
    bits, controls = _element_bits(constants, op.operands[0]), op.operands[2:]
    written = constants.module.attribute(op, "transpose") == "true"

    def full(place: MemoryRegion, *control: int) -> MemoryRegion:
        m_start, k_start, m_step, k_step, source_stride, stride = control[:6]
        if position == 0:
            skip = (k_start * source_stride + m_start) * _FRACTAL
            return _rows(place, m_step * _FRACTAL, (k_step, source_stride * _FRACTAL), skip=skip)
        if written or any(control[6:]):
            m_step, k_step = (
                _count(k_step * FRACTAL_ROWS, bits),
                _count(m_step * bits, FRACTAL_ROWS),
            )
        return _rows(place, m_step * _FRACTAL, (k_step, stride * _FRACTAL))

    def shaped(
        place: MemoryRegion, first: int, second: int, m_start: int, k_start: int
    ) -> MemoryRegion:
        lines, k = (first, second) if op.name.endswith("a") else (second, first)
        per_block = 8 * BLOCK // bits
        k_start = k_start // 2 if bits == 4 else k_start
        if not written:
            steps = _count(lines, FRACTAL_ROWS)
            return full(place, m_start, k_start, steps, _count(k, per_block), steps, steps)
        lines, k = (round_up(size, max(FRACTAL_ROWS, per_block)) for size in (lines, k))
        steps = k // FRACTAL_ROWS
        return full(
            place, m_start, k_start, steps, lines // per_block, steps, lines // FRACTAL_ROWS
        )

    if position == 0 and (load := _extracted_matrix(constants, op)):
        return _inside(fractal_load(constants, load, 1), _formula(full, controls))
    if len(controls) == 4:
        return _formula(shaped, controls)
    return _formula(full, controls) if len(controls) in (6, 7) else UNKNOWN_LENGTH


def _extracted_matrix(constants: Constants, op: Op) -> Op | None:
    """For what looks like a lowered `textract`, the load of the matrix that it takes a part of."""
    if op.name not in LOWERED_EXTRACTS or len(op.operands) != 8:
        return None
    starts = [constants.constant(value) for value in op.operands[2:4]]
    if starts == [0, 0] or op.operands[4] is not op.operands[6]:
        return None
    for outer in op.ancestors():
        for load in reversed([other for other in outer.walk() if other.start < op.start]):
            is_load = load.name.startswith("pto.copy_gm_to_cbuf_multi") and len(load.operands) == 9
            if is_load and _same_address(constants, load.operands[1], op.operands[0]):
                return load if all(map(op.sees, fractal_load(constants, load, 1).values)) else None
    return None


def _inside(matrix: Extent, part: Extent) -> Extent:
    """The part, or as a bound the whole matrix, if the part lies outside it.

    ptoas passes the offsets of a `textract` on in elements, where the instruction counts fractals
    (lib/TileOps/a5/textract.py). Its flags are for the matrix that was meant.
    """

    def end(place: MemoryRegion) -> int | None:
        if any(count is None for count, _ in place.axes or ()):
            return None
        steps = ((count.constant - 1) * step.constant for count, step in place.axes or () if count)
        return place.offset.constant + sum(steps)

    def locate(place: MemoryRegion, numbers: Numbers) -> MemoryRegion:
        whole, own = matrix.locate(place, numbers), part.locate(place, numbers)
        limit, last = end(whole), end(own)
        is_outside = limit is not None and last is not None and last > limit
        return whole.at_most() if is_outside and own.offset != place.offset else own

    return Extent(locate, [*matrix.values, *part.values])


def _same_address(constants: Constants, first: Value, second: Value) -> bool:
    def address(pointer: Value) -> int | None:
        is_cast = pointer.op and pointer.op.name == "pto.castptr" and pointer.op.operands
        return constants.constant(pointer.op.operands[0]) if pointer.op and is_cast else None

    return first is second or (address(first) is not None and address(first) == address(second))


def scale_load(constants: Constants, op: Op, position: int) -> Extent:
    """Blocks of scales from L1. The raw forms are given the address of the scales themselves."""
    controls = op.operands[2:]

    def full(place: MemoryRegion, *control: int) -> MemoryRegion:
        x_start, y_start, x_step, y_step, source_stride, stride = control
        if position == 0:
            skip = (x_start * source_stride + y_start) * BLOCK
            return _rows(place, y_step * BLOCK, (x_step, source_stride * BLOCK), skip=skip)
        return _rows(place, y_step * BLOCK, (x_step, stride * BLOCK))

    def shaped(
        place: MemoryRegion, first: int, second: int, x_start: int, y_start: int
    ) -> MemoryRegion:
        lines, k = (first, second) if "l0a" in op.name else (second, first)
        y_step = _count(k, 2 * _SCALE_GROUP)
        return full(place, x_start, y_start, _count(lines, FRACTAL_ROWS), y_step, y_step, y_step)

    extent = UNKNOWN_LENGTH
    if len(controls) in (4, 6):
        extent = _formula(shaped if len(controls) == 4 else full, controls)
    return scales_of(extent) if position and op.name.startswith("pto.mte_") else extent


def scales_of(extent: Extent) -> Extent:
    """The extent, from where the scales of the operand lie."""

    def locate(place: MemoryRegion, numbers: Numbers) -> MemoryRegion:
        offset = place.offset
        if any(factor % SCALE_SHIFT for _, factor in offset.terms):
            return place._replace(allocation=None).anywhere()
        terms = frozenset((unknown, factor // SCALE_SHIFT) for unknown, factor in offset.terms)
        shifted = Affine(offset.constant // SCALE_SHIFT, terms)
        return extent.locate(place._replace(offset=shifted, allocation=None), numbers)

    return Extent(locate, extent.values)


def product(constants: Constants, op: Op, position: int, scales: bool = False) -> Extent:
    """The left and right operands or their scales, the accumulator, and the bias."""
    bits, is_raw = _element_bits(constants, op.operands[0]), op.name.endswith("_raw")
    pointers = 4 if "bias" in op.name else 3
    sizes = op.operands[pointers : pointers + (1 if is_raw else 3)]
    no_gemv = "disable_gemv" in constants.module.header(op)

    def shaped(
        place: MemoryRegion, m: int, n: int, k: int, is_matrix: bool = no_gemv
    ) -> MemoryRegion:
        rows, columns = round_up(m, FRACTAL_ROWS), round_up(n, FRACTAL_ROWS)
        if position >= 2:
            return _rows(place, columns * place.element * (rows if position == 2 else 1))
        if scales:
            return _rows(place, (rows, columns)[position] * 2 * _count(k, 2 * _SCALE_GROUP))
        lines = columns if position else rows if is_matrix or m > 1 else 1
        return _rows(place, lines * round_up(_count(k * bits, 8), BLOCK))

    def packed(place: MemoryRegion, word: int) -> MemoryRegion:
        m, k, n = (_field(word, low, 12) for low in (0, 12, 24))
        return shaped(place, m, n, k, bool(_field(word, 61, 1)))

    extent = UNKNOWN_LENGTH
    if len(sizes) == (1 if is_raw else 3):
        extent = _formula(packed if is_raw else shaped, sizes)
    return scales_of(extent) if scales else extent


def write_back(constants: Constants, op: Op, position: int) -> Extent:
    """An m by n result, from fractals in the accumulator to rows or columns."""
    header, operands = constants.module.header(op), op.operands

    def layout(
        place: MemoryRegion, m: int, n: int, source_stride: int, stride: int, order: str
    ) -> MemoryRegion:
        if position == 0:
            columns = _count(n, FRACTAL_ROWS), source_stride * _ACCUMULATOR_ROW
            return _rows(place, m * _ACCUMULATOR_ROW, columns)
        if not order:
            return place.onwards()
        rows, length = (m, n) if order == "nz2nd" else (n, m)
        return _rows(place, length * place.element, (rows, stride * place.element))

    if position > 1:
        return UNKNOWN_LENGTH
    if op.name.startswith("pto.mte_"):
        if op.generic or len(operands) < 6 or re.search(r"\bloop3\b", header):
            return UNKNOWN_LENGTH
        order = re.search(r"\bnz2(?:nd|dn)\b", header)
        named = order[0] if order and not re.search(r"\bsplit_[mn]\b", header) else ""
        return _formula(partial(layout, order=named), operands[2:6])
    setting = register_write(op, "pto.set_loop3_para")
    if len(operands) != 4 or not setting:
        return UNKNOWN_LENGTH

    def packed(place: MemoryRegion, xm: int, xt: int, loop: int) -> MemoryRegion:
        if _field(loop, 0, 16) > 1:
            return place.onwards()
        order = "nz2nd" if _field(xt, 43, 1) else "nz2dn" if _field(xt, 62, 1) else ""
        if op.name.endswith("_ub") and _field(xt, 16, 2):
            order = ""  # each vector core gets a half
        sizes = _field(xm, 16, 16), _field(xm, 4, 12), _field(xt, 0, 16), _field(xm, 32, 32)
        return layout(place, *sizes, order)

    return _formula(packed, [*operands[2:4], setting.operands[0]])


def ub_receivers(constants: Constants, op: Op) -> list[int]:
    """The vector cores into whose UB the cube writes with this op, as far as the text tells."""
    header = constants.module.header(op)
    if re.search(r"split_[mn]\b", header):
        return [0, 1]
    if constants.module.facts(op).level == "tile":
        return [1 if "single_mode_vec1" in header else 0]
    named = (value for value in op.operands if value.name == spelling.clause(header, "dst_mode"))
    return [core for core in map(constants.constant, named) if core is not None][:1]


def uses_unit_flag(constants: Constants, op: Op) -> bool:
    """Whether the hardware orders its use of the accumulator with the next op that says so too."""
    if op.name.endswith("_raw") or op.name.startswith("pto.copy_matrix_cc_to_"):
        word = constants.constant(op.operands[-1])
        return bool(word and _field(word, 55 if op.name.endswith("_raw") else 32, 2))
    return bool(
        re.search(r"\bunit_flag|(?:acc|st)_phase\W+(?:partial|final)", constants.module.header(op))
    )
