"""Keeping the distances that allocated code needs: by the order if it can, and else by padding."""

from collections.abc import Iterator, Mapping, Sequence
from operator import add, ge
from typing import NamedTuple

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.hazards import WAIT_STATES, Rule
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.opcodes import find_opcode
from ptosched.amdgpu.isa.operands import Operand
from ptosched.passes.asm.bundles import Bundle
from ptosched.sched.timing.trackers import ENTRY, Hazard

Code = Mapping[Block, Sequence[Instruction]]
# LLVM 19 uses three bits of an s_nop's count. The fourth is used where the input uses it.
_LONGEST_NOP = 8


class _Link(NamedTuple):
    """`distance` is in wait states; `nops` lie between the two instructions."""

    rule: Rule
    first: Instruction
    distance: int
    nops: tuple[Instruction, ...]


def _look_back(
    rule: Rule,
    code: Code,
    block: Block,
    placed: Sequence[Instruction],
    second: Instruction,
    registers: frozenset[str],
    slack: int,
) -> Iterator[_Link]:
    """Walks up every path until the hazard would be over. The second uses `registers`."""
    limits = [n + slack if key == WAIT_STATES else n for key, n in rule.until.items()]
    nops: tuple[Instruction, ...] = ()
    pending = [(block, placed, (0,) * len(limits), registers, not rule.across, nops)]
    seen = set()
    while pending:
        current, instructions, passed, registers, is_across, nops = pending.pop()
        for first in reversed(instructions):
            is_linked = rule.first.fits(first.traits) and registers & rule.first.registers(first)
            if is_linked and is_across and rule.applies(first, second):
                yield _Link(rule, first, passed[0], nops)
            passed = tuple(map(add, passed, rule.progress(first)))
            if rule.superseded_by:
                registers -= rule.superseded(first)
            if not registers or any(map(ge, passed, limits)):
                break
            is_across |= rule.across in first.traits
            if rule.states and "nop" in first.traits:
                nops += (first,)
        else:
            for earlier in current.predecessors:
                if (earlier, passed, registers, is_across) not in seen:
                    seen.add((earlier, passed, registers, is_across))
                    pending.append((earlier, code[earlier], passed, registers, is_across, nops))


class _Run:
    """Adjacent memory instructions of one kind, which are replayed together after a page fault."""

    def __init__(self) -> None:
        self._kind: frozenset[str] = frozenset()
        self._reads: set[str] = set()
        self._writes: set[str] = set()

    def clashes(self, instruction: Instruction) -> bool:
        if not self._writes or instruction.traits & {"smem", "vmem"} != self._kind:
            return False
        stores = not instruction.traits.isdisjoint(("store", "atomic", "to-lds"))
        written = self._writes.union(instruction.writes)
        return stores or not written.isdisjoint([*self._reads, *instruction.sources])

    def add(self, instruction: Instruction) -> None:
        kind = instruction.traits & {"smem", "vmem"}
        if kind != self._kind:
            self._kind, self._reads, self._writes = kind, set(), set()
        if kind:
            self._reads.update(instruction.sources)
            self._writes.update(instruction.writes)


class Hazards:
    """`explained` are the input's nops that a rule accounts for, and that can be made again."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._rules = function.hazard_rules()
        self._by_traits: dict[frozenset[str], list[Rule]] = {}
        self._allowed: dict[tuple[Rule, Instruction, Instruction], int] = {}
        self.explained: set[Instruction] = set()
        self._input = code = {block: block.instructions for block in function.blocks}
        for block in function.blocks:
            placed: list[Instruction] = []
            for second in block.instructions:
                for rule, first, distance, nops in self._links(code, block, placed, second, 1):
                    self.explained.update(nops)
                    if rule.at_most:
                        closest = min(distance, self._needed(rule, first, second))
                        self._allowed[rule, first, second] = closest
                placed.append(second)
        has_long_nop = any(i.wait_states > _LONGEST_NOP for i in function.instructions())
        self._longest_nop = 2 * _LONGEST_NOP if has_long_nop else _LONGEST_NOP
        self._splits_runs = function.replays and function.is_allocated
        if self._splits_runs:
            self._explain_split_runs()

    def _explain_split_runs(self) -> None:
        run, nop = _Run(), None
        for instruction in self._function.instructions():
            if "note" in instruction.traits:
                continue
            if "nop" in instruction.traits and instruction.wait_states == 1 and not nop:
                nop = instruction
                continue
            if nop and run.clashes(instruction):
                self.explained.add(nop)
            if nop:
                run, nop = _Run(), None
            run.add(instruction)

    def _needed(self, rule: Rule, first: Instruction, second: Instruction) -> int:
        return self._allowed.get((rule, first, second), rule.states)

    def _rules_ending_at(self, second: Instruction) -> list[Rule]:
        if second.traits not in self._by_traits:
            fitting = [rule for rule in self._rules if rule.second.fits(second.traits)]
            self._by_traits[second.traits] = fitting
        return self._by_traits[second.traits]

    def _links(
        self,
        code: Code,
        block: Block,
        placed: Sequence[Instruction],
        second: Instruction,
        slack: int = 0,
    ) -> Iterator[_Link]:
        """The hazards that would be open, on any path, if `second` followed `placed` in the block.

        A `slack` of 1 adds those that have only just ended.
        """
        for rule in self._rules_ending_at(second):
            if registers := frozenset(rule.second.registers(second)):
                yield from _look_back(rule, code, block, placed, second, registers, slack)

    def in_region(
        self, block: Block, placed: Sequence[Instruction], bundles: Sequence[Bundle]
    ) -> list[Hazard]:
        """For the scheduler, with the region after `placed`. Other blocks count as in the input."""
        hazards: list[Hazard] = []
        latest: dict[tuple[Rule, str], tuple[int, Instruction]] = {}
        for node, bundle in enumerate(bundles):
            for second in bundle.instructions:
                for rule, first, distance, _ in self._links(self._input, block, placed, second):
                    lacking = self._needed(rule, first, second) - distance
                    hazards.append(Hazard(ENTRY, node, lacking))
                for rule in self._rules_ending_at(second):
                    firsts = {latest.get((rule, r)) for r in rule.second.registers(second)}
                    hazards += (
                        Hazard(found[0], node, self._needed(rule, found[1], second))
                        if rule.states
                        else Hazard(found[0], node, 1)
                        for found in firsts
                        if found and found[0] != node and rule.applies(found[1], second)
                    )
                for rule in self._rules:
                    if rule.first.fits(second.traits) and not rule.across:
                        keys = ((rule, register) for register in rule.first.registers(second))
                        latest.update(dict.fromkeys(keys, (node, second)))
        if self._splits_runs:
            hazards += _replay_hazards(bundles)
        return sorted({hazard for hazard in hazards if hazard.states > 0})

    def padded(self, bundles: Mapping[Block, Sequence[Bundle]]) -> dict[Block, list[Instruction]]:
        """Blocks that are not padded yet can only grow, so looking back into them is safe."""
        code = {b: [i for bundle in bundles[b] for i in bundle.instructions] for b in bundles}
        run = _Run()
        if not (self._rules or self._splits_runs):
            return code
        for block in self._function.blocks:
            placed: list[Instruction] = []
            for bundle in bundles[block]:
                padding = self._padding(code, block, placed, bundle)
                if not padding and self._splits_runs and run.clashes(bundle.instructions[0]):
                    padding = _nops(1, bundle, self._longest_nop)
                for instruction in (*padding, *bundle.instructions):
                    placed.append(instruction)
                    run.add(instruction)
            code[block] = placed
        return code

    def _padding(
        self, code: Code, block: Block, placed: list[Instruction], bundle: Bundle
    ) -> list[Instruction]:
        states, remedies = 0, dict[str, Instruction]()
        for offset, second in enumerate(bundle.instructions):
            for rule, first, distance, _ in self._links(code, block, placed, second):
                if rule.states:
                    states = max(states, self._needed(rule, first, second) - distance - offset)
                else:
                    remedies[rule.remedy] = _remedy(rule, second)
        return [*remedies.values(), *_nops(states, bundle, self._longest_nop)]


def _replay_hazards(bundles: Sequence[Bundle]) -> Iterator[Hazard]:
    """Two accesses in a row that would need a nop, unless something comes between them."""
    run, previous = _Run(), ENTRY
    for node, bundle in enumerate(bundles):
        access = bundle.instructions[-1]
        if not access.traits.isdisjoint(("smem", "vmem")):
            if run.clashes(access):
                yield Hazard(previous, node, 1)
            run, previous = _Run(), node
            run.add(access)


def _nops(states: int, bundle: Bundle, longest: int) -> list[Instruction]:
    """The input's own lines, where it had as many wait states in the same place."""
    written = [filler for filler in bundle.fillers if "nop" in filler.traits]
    if sum(nop.wait_states for nop in written) == states:
        return written
    counts = (min(left, longest) - 1 for left in range(states, 0, -longest))
    traits = find_opcode("s_nop").traits
    return [Instruction("s_nop", f"s_nop {n}", traits, (Operand(str(n), value=n),)) for n in counts]


def _remedy(rule: Rule, second: Instruction) -> Instruction:
    text = rule.remedy.format(*(operand.text for operand in second.operands[1:]))
    name = text.split()[0]
    traits = find_opcode(name).traits
    return Instruction(name, text, traits | {"drains-va_vdst"} if "alu-wait" in traits else traits)
