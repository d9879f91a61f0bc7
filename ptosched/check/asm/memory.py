"""Two accesses change places only if both are plain loads, or they cannot touch the same byte.

Unless memory is relaxed, they also keep the order that another lane or wave may rely on.

Addresses are worked out with huge random numbers for whatever is not known. Two that still come
out close together differ by the same few bytes whatever those numbers really are.
"""

import re
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Hashable, Iterator
from random import Random

from ptosched.amdgpu.asm.program import Block
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.operands import Operand
from ptosched.check.asm.dataflow import Counterparts
from ptosched.check.asm.faults import AliasesSwapped, Fault, MemoryOrderChanged

_BITS = 256
_MODULUS = 1 << _BITS
_CLOSE = 2**31
_ARITHMETIC = re.compile(r"[sv]_(mov|add|sub|mul|lshl|lshlrev)(?:_nc|_co|_lo)?_[biu]32(?:_e\d\d)?")


def _addresses(block: Block) -> dict[Instruction, int]:
    random = Random(0)
    unknown: dict[Hashable, int] = defaultdict(lambda: random.getrandbits(_BITS))
    held: dict[str, int] = defaultdict(lambda: random.getrandbits(_BITS))

    def value(operand: Operand) -> int:
        if len(operand.registers) > 1:
            return unknown[tuple(held[register] for register in operand.registers)]
        if operand.plain:
            return held[operand.registers[0]]
        return random.getrandbits(_BITS) if operand.value is None else operand.value

    found = {}
    for instruction in block.instructions:
        if (address := instruction.address) and address.size:
            parts = list(map(value, address.parts))
            found[instruction] = unknown[address.scheme, *parts] if address.scheme else sum(parts)
        simple = not instruction.modifiers and _ARITHMETIC.fullmatch(instruction.name)
        result = _compute(simple[1], [*map(value, instruction.operands[1:])]) if simple else None
        for register in instruction.writes:
            held.pop(register, None)
        if result is not None and instruction.operands[0].plain and instruction.writes:
            held[instruction.writes[0]] = result % _MODULUS
        if "writes-exec" in instruction.traits:
            held.clear()
    return found


def _compute(action: str, values: list[int]) -> int | None:
    if len(values) != 2:
        return values[0] if action == "mov" else None
    left, right = values[::-1] if action == "lshlrev" else values
    if action.startswith("lshl"):
        return left << right % 32 if abs(_signed(right)) < _CLOSE else None
    return {"add": left + right, "sub": left - right, "mul": left * right}.get(action)


def _signed(number: int) -> int:
    return (number + _MODULUS // 2) % _MODULUS - _MODULUS // 2


def _may_swap(one: Instruction, other: Instruction, addresses: dict[Instruction, int]) -> bool:
    assert one.address and other.address
    if "ordered" in one.traits | other.traits:
        return False
    if set(one.address.spaces).isdisjoint(other.address.spaces):
        return True
    if not (one.address.size and other.address.size):
        return False
    gap = _signed(addresses[one] - addresses[other])
    return abs(gap) < _CLOSE and not any(
        -one.address.size < gap + mine - theirs < other.address.size
        for mine in one.address.offsets
        for theirs in other.address.offsets
    )


def memory_faults(old: Block, new: Block, counterparts: Counterparts) -> Iterator[Fault]:
    accesses = [instruction for instruction in old.instructions if instruction.address]
    number = {counterparts[access]: index for index, access in enumerate(accesses)}
    order = [number[instruction] for instruction in new.instructions if instruction in number]
    addresses = _addresses(old) if order != sorted(order) else {}
    seen: list[int] = []
    seen_strong: list[int] = []
    for index in order:
        is_strong = not accesses[index].traits.isdisjoint(("store", "atomic", "ordered"))
        rivals = seen if is_strong else seen_strong
        for passed in rivals[bisect_right(rivals, index) :]:
            if not _may_swap(accesses[index], accesses[passed], addresses):
                yield AliasesSwapped(accesses[passed], accesses[index])
        insort(seen, index)
        if is_strong:
            insort(seen_strong, index)


def order_faults(old: Block, new: Block, counterparts: Counterparts) -> Iterator[Fault]:
    """Of each kind of access so far, the one that has gone furthest down must still be above."""
    place = {instruction: position for position, instruction in enumerate(new.instructions)}
    furthest: dict[tuple[bool, bool, tuple[str, ...]], tuple[int, Instruction]] = {}
    for access in old.instructions:
        if not (access.address and access.is_shared_access):
            continue
        position, loads = place[counterparts[access]], "load" in access.traits
        for (is_flag, other_loads, spaces), (other_position, other) in furthest.items():
            share_data = not (loads and other_loads) and set(spaces) & set(access.address.spaces)
            is_release = access.may_be_flag and not loads
            if position < other_position and (is_flag or is_release or share_data):
                yield MemoryOrderChanged(access, other)
        kind = access.may_be_flag, loads, access.address.spaces
        if "smem" not in access.traits and position > furthest.get(kind, (-1,))[0]:
            furthest[kind] = position, access
