"""The edges that keep memory accesses in order where it matters."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptosched.amdgpu.mir.aliasing import Aliasing, Footprint
from ptosched.amdgpu.mir.opcodes import opcode_facts
from ptosched.amdgpu.mir.program import Instruction
from ptosched.sched.graph import Edge

# With this many accesses to compare with, an access becomes a gate: all before it come first and
# all after it follow. That loses some freedom and no order, and keeps the work linear.
_MOST_COMPARED = 256
_MAY_ALIAS = "may-alias memory access in original order"
_ORDERED = "atomic or undescribed access in original order"


class _Access(NamedTuple):
    """`follows` has a bit for this access and each that it is already ordered after."""

    node: int
    footprints: list[Footprint]
    follows: int


def memory_edges(instructions: Sequence[Instruction], aliasing: Aliasing) -> Iterator[Edge]:
    gate: tuple[int, str] | None = None
    accesses: list[_Access] = []
    stores: list[_Access] = []
    for node, instruction in enumerate(instructions):
        if not (kind := _kind(instruction)):
            continue
        if gate:
            yield Edge(gate[0], node, "memory", 0, gate[1])
        rivals = stores if kind == "load" else accesses
        if kind == "ordered" or len(rivals) >= _MOST_COMPARED:
            gate = node, _ORDERED if kind == "ordered" else _MAY_ALIAS
            yield from (Edge(earlier.node, node, "memory", 0, gate[1]) for earlier in accesses)
            accesses, stores = [], []
            continue
        footprints = [aliasing.footprint(operand) for operand in instruction.memory]
        follows = 1 << min(len(accesses), _MOST_COMPARED)  # Later loads are nobody's rivals.
        for rival in reversed(rivals):
            if rival.follows & ~follows and any(
                aliasing.may_overlap(one, other) for one in rival.footprints for other in footprints
            ):
                follows |= rival.follows
                yield Edge(rival.node, node, "memory", 0, _MAY_ALIAS)
        accesses.append(_Access(node, footprints, follows))
        if kind == "store":
            stores.append(accesses[-1])


def _kind(instruction: Instruction) -> str:
    """One of "load", "store" and "ordered"; "" if no store can change what the instruction does."""
    facts, memory = opcode_facts(instruction.opcode), instruction.memory
    if not facts or not (facts.loads or facts.stores):
        return ""
    if not memory or (facts.loads and facts.stores) or any(each.is_atomic for each in memory):
        return "ordered"
    if facts.stores:
        return "store"
    return "" if all("invariant" in each.flags for each in memory) else "load"
