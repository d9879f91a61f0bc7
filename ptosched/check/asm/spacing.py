"""On every path, the two instructions of a hazard are far enough apart."""

from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.hazards import Rule
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.targets import facts
from ptosched.check.asm.dataflow import Counterparts
from ptosched.check.asm.faults import (
    ScalarOrderChanged,
    SurroundingsChanged,
    TooClose,
    UnsafeReplay,
)
from ptosched.check.asm.paths import entry_states

Distances = dict[tuple[Rule, Instruction, Instruction], int]
"""The pairs that are closer than their rule asks, with the wait states between them."""


class _Open(NamedTuple):
    """`is_across`: what the rule wants between its two instructions has come by."""

    rule: Rule
    first: Instruction
    registers: frozenset[str]
    left: tuple[int, ...]
    is_across: bool


def close_pairs(function: Function) -> Distances:
    rules, found = function.hazard_rules(), Distances()
    starting: dict[frozenset[str], list[Rule]] = {}

    def through(block: Block, entering: frozenset[_Open]) -> frozenset[_Open]:
        hazards = list(entering)
        for instruction in block.instructions:
            traits, still_open = instruction.traits, []
            for rule, first, registers, left, is_across in hazards:
                fits = is_across and rule.second.fits(traits)
                is_linked = fits and registers & rule.second.registers(instruction)
                if is_linked and rule.applies(first, instruction):
                    key, distance = (rule, first, instruction), max(0, rule.states - left[0])
                    found[key] = min(distance, found.get(key, distance))
                left = tuple(map(int.__sub__, left, rule.progress(instruction)))
                registers -= rule.superseded(instruction)
                if registers and min(left) > 0:
                    is_across |= rule.across in traits
                    still_open.append(_Open(rule, first, registers, left, is_across))
            hazards = still_open
            if traits not in starting:
                starting[traits] = [rule for rule in rules if rule.first.fits(traits)]
            for rule in starting[traits]:
                if registers := frozenset(rule.first.registers(instruction)):
                    left = tuple(rule.until.values())
                    hazards.append(_Open(rule, instruction, registers, left, not rule.across))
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


def is_certain(rule: Rule, function: Function) -> bool:
    return not rule.at_most or (rule.llvm_pads and function.is_from_llvm)


def certain_faults(function: Function) -> list[TooClose]:
    """One for each instruction that comes too early: the hazard that lacks the most."""
    faults: dict[Instruction, TooClose] = {}
    for (rule, first, second), distance in close_pairs(function).items():
        worst = faults.get(second)
        is_worse = not worst or rule.states - distance > worst.rule.states - worst.distance
        if is_worse and is_certain(rule, function):
            faults[second] = TooClose(second, first, rule, distance)
    return list(faults.values())


def unsafe_replays(function: Function) -> Iterator[UnsafeReplay]:
    """With XNACK, adjacent memory instructions of one kind may all be run again."""
    if not (function.replays and function.is_allocated):
        return
    code = (each for each in function.instructions() if "note" not in each.traits)
    for kind, adjacent in groupby(code, lambda i: i.traits & {"smem", "vmem"}):
        if not kind:
            continue
        read, written = set[str](), set[str]()
        for instruction in adjacent:
            follows_load = bool(written)
            read.update(instruction.sources)
            written.update(instruction.writes)
            if follows_load and (
                instruction.traits & {"store", "atomic", "to-lds"} or read & written
            ):
                yield UnsafeReplay(instruction, None)


def scalar_order_faults(
    old: Block, new: Block, counterparts: Counterparts
) -> Iterator[ScalarOrderChanged]:
    """For gfx12. Whether one needs s_wait_alu depends on all such instructions before it."""
    place = {instruction: position for position, instruction in enumerate(new.instructions)}
    involved = [i for i in old.instructions if i in counterparts and i.uses_scalars]
    for earlier, later in pairwise(involved):
        if place[counterparts[later]] < place[counterparts[earlier]]:
            yield ScalarOrderChanged(later, earlier)


def surroundings_faults(
    old: Block, new: Block, counterparts: Counterparts
) -> Iterator[SurroundingsChanged]:
    """Near an instruction whose hazards are not known, nothing comes closer to it."""
    unmodelled = [i for i in old.instructions if "unmodelled" in i.traits]
    if not unmodelled:
        return
    reach = facts("hazards")["reach"]["plain"]
    before, after = _issue_times(old), _issue_times(new)
    originals = {counterparts[i]: i for i in old.instructions if i in counterparts}
    place = {instruction: position for position, instruction in enumerate(new.instructions)}
    for centre in unmodelled:
        twin = counterparts[centre]
        for other in new.instructions[max(0, place[twin] - reach) : place[twin] + reach + 1]:
            if other in originals:
                was = abs(before[originals[other]] - before[centre])
                if abs(after[other] - after[twin]) < min(was, reach):
                    yield SurroundingsChanged(centre, originals[other])


def _issue_times(block: Block) -> dict[Instruction, int]:
    """In wait states from the top. Hints may be dropped anywhere, so they supply none."""
    states = (0 if "hint" in i.traits else i.wait_states for i in block.instructions)
    return dict(zip(block.instructions, accumulate(states, initial=0), strict=False))
