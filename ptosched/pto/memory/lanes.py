"""The bytes that a vector load or store touches, as far as its lanes matter.

A store writes the lanes of its mask. A load reads a whole register, but what it brings into lanes
that nothing uses cannot change a result.
"""

import operator
import re
from typing import NamedTuple

from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op, Value
from ptosched.pto.dialect.optable import footprint_bytes
from ptosched.pto.memory.regions import SCATTERED, Extent, MemoryRegion, Numbers, round_up
from ptosched.pto.semantics.ops import access_of
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module

REGISTER_BYTES = 256
COUNTED_MASKS = {"pto.plt_b8": 1, "pto.plt_b16": 2, "pto.plt_b32": 4}
"""The bytes of one lane. Each also returns the count that is left for the next register."""

PATTERN_MASKS = {f"pto.{kind}_b{8 * size}": size for kind in ("pset", "pge") for size in (1, 2, 4)}
MASK_LOGIC = {"pto.pand": operator.and_, "pto.por": operator.or_, "pto.pxor": operator.xor}
REDUCTIONS = {f"pto.v{name}": (f"pto.vc{name}", f"pto.vcg{name}") for name in ("add", "max", "min")}
"""Each op that joins two registers, with those that join the lanes of one in the same way."""
_FIRST_LANES = re.compile(r'"PAT_VL(\d{1,3})"')
_PATTERN = re.compile(r'"PAT_(?:VL(\d{1,3})|(ALLF|ALL|H|Q))"')
_WORD = 4
_MAX_DEPTH = 8


def pattern_lanes(header: str, lane_bytes: int) -> int | None:
    """How many lanes a `pset` or a `pge` turns on, if those are the first."""
    found, lanes = _PATTERN.search(header), REGISTER_BYTES // lane_bytes
    if not found:
        return None
    named = {"ALL": lanes, "ALLF": 0, "H": lanes // 2, "Q": lanes // 4}
    return min(int(found[1]), lanes) if found[1] else named[found[2]]


class Lanes(NamedTuple):
    """The first so many lanes of a register."""

    number: Value | int
    lane_bytes: int


def vector_access(module: Module, op: Op) -> Extent:
    access = access_of(module, op)
    size = footprint_bytes(module.facts(op).footprint, access.dist) if access else None
    if not (access and access.unit and size):
        return SCATTERED
    offset, unit = None if access.advanced else access.offset, access.unit
    # A broadcast, or a store of one element, touches the same bytes whatever the mask.
    lanes = _lanes_that_matter(module, op) if size >= REGISTER_BYTES // 4 else None
    is_whole = size == REGISTER_BYTES and _every_lane_matters(module, op, _MAX_DEPTH)
    word = _WORD if op.name == "pto.vlds" else 1

    def locate(place: MemoryRegion, numbers: Numbers) -> MemoryRegion:
        if offset:
            place = place.moved(numbers.number(offset).times(unit))
        used = _register_bytes(lanes, numbers) if lanes is not None else REGISTER_BYTES
        # Conversions move data within a word, so a load's lanes count in whole words.
        length = -(-round_up(used, word) * size // REGISTER_BYTES)
        place = place.rows(Affine(length))
        is_exact = is_whole or (op.name == "pto.vsts" and used < REGISTER_BYTES)
        return place if is_exact else place.at_most()

    counts = [one.number for one in lanes or () if isinstance(one.number, Value)]
    return Extent(locate, [offset, *counts] if offset else counts)


def _register_bytes(lanes: list[Lanes], numbers: Numbers) -> int:
    most = 0
    for number, lane_bytes in lanes:
        count = number if isinstance(number, int) else numbers.known(number)
        if count is None or count < 0:
            return REGISTER_BYTES
        most = max(most, count * lane_bytes)
    return min(most, REGISTER_BYTES)


def _every_lane_matters(module: Module, op: Op, depth: int) -> bool:
    """Whether the op stores or reduces all lanes, or hands each on to one that does."""
    masks = [value.op for value in op.operands if spelling.is_mask(module.type_of(value))]
    if not all(mask and '"PAT_ALL"' in module.header(mask) for mask in masks):
        return False
    facts = module.facts(op)
    if op.name == "pto.vsts":
        return spelling.distribution(module.header(op)).startswith(("-", "NORM"))
    if facts.lanes == "across" and op.name != "pto.vdup":
        return True
    users = op.results[0].users if op.results and depth else []
    hands_on = op.name == "pto.vlds" or (facts.lanes == "each" and op.name != "pto.vcvt")
    return hands_on and any(_every_lane_matters(module, user, depth - 1) for user in users[:2])


def _lanes_that_matter(module: Module, op: Op) -> list[Lanes] | None:
    """None where all may."""
    if op.name == "pto.vsts":
        own = _mask_lanes(module, op, op)
        return [own] if own else None
    if op.name == "pto.vlds" and op.results and op.results[0].users:
        return _used_lanes(module, op, op.results[0], _MAX_DEPTH)
    return None


def _used_lanes(module: Module, load: Op, value: Value, depth: int) -> list[Lanes] | None:
    found: list[Lanes] = []
    element = spelling.element_bytes(spelling.vector_element(module.type_of(value)) or "")
    if element is None or element > _WORD:
        return None
    for user in dict.fromkeys(value.users):
        facts = module.facts(user)
        is_masked = (facts.lanes and user.name != "pto.vsel") or user.name == "pto.vsts"
        if user.name == "pto.vdup" and "HIGHEST" not in module.header(user):
            found.append(Lanes(1, element))
        elif is_masked and (masked := _mask_lanes(module, load, user)):
            found.append(masked)
        elif (facts.lanes == "each" or facts.view) and depth and len(user.results) == 1:
            further = _used_lanes(module, load, user.results[0], depth - 1)
            if further is None:
                return None
            found += further
        else:
            return None
    return list(dict.fromkeys(found))


def _mask_lanes(module: Module, access: Op, user: Op) -> Lanes | None:
    """The lanes of the user's mask, if they can be told at the time of the access."""
    masks = [value for value in user.operands if spelling.is_mask(module.type_of(value))]
    maker = masks[-1].op if masks else None
    while maker and maker.name == "pto.pbitcast" and maker.operands:
        maker = maker.operands[0].op
    if maker is None:
        return None
    if maker.name in COUNTED_MASKS and maker.operands and access.sees(maker.operands[0]):
        return Lanes(maker.operands[0], COUNTED_MASKS[maker.name])
    width, count = PATTERN_MASKS.get(maker.name), _FIRST_LANES.search(module.header(maker))
    return Lanes(int(count[1]), width) if width and count else None
