"""On every path, the two instructions of a hazard are far enough apart."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ptosched.amdgpu.hazard_rules import Rule, rules_for
from ptosched.amdgpu.program import Block, Function, Instruction
from ptosched.check.amdgpu.paths import Fault, entry_states

Distances = dict[tuple[Rule, Instruction, Instruction], int]
"""The pairs that are closer than their rule asks, with the wait states between them."""


class _Open(NamedTuple):
    rule: Rule
    first: Instruction
    registers: frozenset[str]
    left: tuple[int, ...]


def close_pairs(function: Function) -> Distances:
    rules, found = rules_for(function), Distances()
    starting: dict[frozenset[str], list[Rule]] = {}

    def through(block: Block, entering: frozenset[_Open]) -> frozenset[_Open]:
        hazards = list(entering)
        for instruction in block.instructions:
            traits, still_open = instruction.traits, []
            for rule, first, registers, left in hazards:
                if rule.second.fits(traits) and registers & rule.second.registers(instruction):
                    key, distance = (rule, first, instruction), max(0, rule.states - left[0])
                    found[key] = min(distance, found.get(key, distance))
                left = tuple(map(int.__sub__, left, rule.progress(instruction)))
                if min(left) > 0:
                    still_open.append(_Open(rule, first, registers, left))
            hazards = still_open
            if traits not in starting:
                starting[traits] = [rule for rule in rules if rule.first.fits(traits)]
            for rule in starting[traits]:
                if registers := frozenset(rule.first.registers(instruction)):
                    hazards.append(_Open(rule, instruction, registers, tuple(rule.until.values())))
        return frozenset(hazards)

    def place(pair: tuple[Rule, Instruction, Instruction]) -> tuple[int, ...]:
        return pair[2].start, -pair[1].start, rules.index(pair[0])

    if rules:
        none: frozenset[_Open] = frozenset()
        states = entry_states(function, lambda _: none, through, lambda one, other: one | other)
        for block in function.blocks:
            if not block.successors:  # the others have been run
                through(block, states[block])
    return {pair: found[pair] for pair in sorted(found, key=place)}


def as_fault(rule: Rule, first: Instruction, second: Instruction, distance: int) -> Fault:
    need = f"{rule.states} wait state{'s' * (rule.states > 1)}, and has {distance}"
    return Fault(second, f"{rule.name} needs {need if rule.states else rule.remedy}", first)


def certain_faults(distances: Distances) -> list[Fault]:
    """One for each instruction that comes too early."""
    faults: dict[Instruction, Fault] = {}
    for (rule, first, second), distance in distances.items():
        if not rule.at_most:
            faults.setdefault(second, as_fault(rule, first, second, distance))
    return list(faults.values())


def unsafe_replays(function: Function) -> Iterator[Fault]:
    """With XNACK, adjacent memory instructions of one kind may all be run again."""
    for kind, adjacent in groupby(function.instructions(), lambda i: i.traits & {"smem", "vmem"}):
        read, written = set[str](), set[str]()
        for instruction in adjacent if kind and function.replays and function.is_allocated else ():
            follows_load = bool(written)
            read.update(instruction.sources)
            written.update(instruction.writes)
            if follows_load and (instruction.traits & {"store", "atomic"} or read & written):
                yield Fault(instruction, "this run of memory instructions is not safe to replay")
