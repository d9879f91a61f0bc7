"""Following address arithmetic through a region, to tell which accesses are separate."""

from collections.abc import Iterator

from ptosched.amdgpu.operands import Operand
from ptosched.amdgpu.program import Address, Instruction
from ptosched.ir.affine import Affine, Interval
from ptosched.sched.instr import Access

# Constants stay well inside 32 bits, so that sums that differ here differ after wrapping too.
_LARGEST_CONSTANT = 2**28
_MOST_TERMS = 4
_MOVES = ("v_mov_b32", "s_mov_b32")
_SUMS = ("v_add_u32", "v_add_nc_u32", "s_add_u32", "s_add_i32", "s_add_co_u32", "s_add_co_i32")
_DIFFERENCES = ("v_sub_u32", "v_sub_nc_u32", "s_sub_u32", "s_sub_i32")
_PRODUCTS = ("v_mul_lo_u32", "s_mul_i32")


class Values:
    """What registers hold in one lane, as sums of multiples of unknowns."""

    def __init__(self) -> None:
        self._held: dict[str, Affine] = {}

    def accesses(self, instruction: Instruction, address: Address) -> Iterator[Access]:
        writes = not instruction.traits.isdisjoint(("store", "atomic"))
        base = self._base(address) if address.size else None
        for space in address.spaces:
            for offset in address.offsets:
                place = base.plus(Affine(offset)) if base else None
                yield Access(space, writes, place, address.size, "ordered" in instruction.traits)

    def _base(self, address: Address) -> Affine | None:
        parts = address.parts
        if address.scheme:  # a descriptor may swizzle, so only the instruction's offset adds up
            named = tuple(self._whole(part) for part in parts)
            return None if None in named else Affine.unknown((address.scheme, named), Interval())
        total = Affine()
        for part in parts:
            if (value := self._whole(part)) is None:
                return None
            total = total.plus(value)
        return total

    def _whole(self, operand: Operand) -> Affine | None:
        if len(operand.registers) > 1:
            return Affine.unknown(tuple(map(self._register, operand.registers)), Interval())
        if operand.plain:
            return self._register(operand.registers[0])
        return None if operand.value is None else Affine(operand.value)

    def _register(self, name: str) -> Affine:
        return self._held.get(name) or Affine.unknown(name, Interval())

    def run(self, instruction: Instruction) -> None:
        value = self._result(instruction)
        for register in instruction.writes:
            self._held[register] = Affine.unknown((instruction, register), Interval())
        if value and abs(value.constant) < _LARGEST_CONSTANT and len(value.terms) <= _MOST_TERMS:
            self._held[instruction.writes[0]] = value

    def _result(self, instruction: Instruction) -> Affine | None:
        name = instruction.name.removesuffix("_e32").removesuffix("_e64")
        if instruction.modifiers or not name.endswith("32") or not instruction.operands:
            return None
        result, *operands = instruction.operands
        if (
            not result.plain
            or len(operands) > 2
            or any(len(o.registers) > 1 for o in instruction.operands)
        ):
            return None
        match [self._whole(operand) for operand in operands]:
            case [Affine() as only] if name in _MOVES:
                return only
            case [Affine() as left, Affine() as right]:
                return _combined(name, left, right)
        return None


def _combined(name: str, left: Affine, right: Affine) -> Affine | None:
    if name in _SUMS:
        return left.plus(right)
    if name in _DIFFERENCES:
        return left.minus(right)
    if name == "v_lshlrev_b32" or (name in _PRODUCTS and left.value is not None):
        left, right = right, left
    if right.value is None:
        return None
    factor = right.value if name in _PRODUCTS else 1 << (right.value & 31)
    is_small = all(abs(old * factor) < _LARGEST_CONSTANT for _, old in left.terms)
    return (
        left.times(factor)
        if name in (*_PRODUCTS, "v_lshlrev_b32", "s_lshl_b32") and is_small
        else None
    )
