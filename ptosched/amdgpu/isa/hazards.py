"""The wait-state hazards of a chip. hazards.toml has the facts."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.opcodes import find_opcode
from ptosched.amdgpu.isa.operands import EXEC, VCC, is_scalar, is_vector
from ptosched.amdgpu.isa.targets import facts

WAIT_STATES = ""
"""The key of `until` that every instruction counts for."""
_HALF = re.compile(r"(?i)\.[lh]\b")


def _operands(instruction: Instruction, first: int, last: int) -> Iterable[str]:
    return (r for operand in instruction.operands[first:last] for r in operand.registers)


def _factors(multiply: Instruction) -> Iterable[str]:
    """Every named input but the accumulator; a sparse multiply has an index in its place."""
    rest = 3 if "tied" in multiply.traits else 4
    return [*_operands(multiply, 1, 3), *_operands(multiply, rest, len(multiply.operands))]


def _accumulator(multiply: Instruction) -> Iterable[str]:
    return multiply.writes if "tied" in multiply.traits else _operands(multiply, 3, 4)


def _named_inputs(instruction: Instruction) -> Iterable[str]:
    if "tied" in instruction.traits:
        return _operands(instruction, 1, len(instruction.operands))
    return instruction.sources


_ROLES: dict[str, Callable[[Instruction], Iterable[str]]] = {
    "writes": lambda i: i.writes,
    "operands": _named_inputs,
    "sources": lambda i: i.sources,
    "reads": lambda i: i.reads,
    "touches": lambda i: i.reads + i.writes,
    "exec": lambda _: EXEC,
    "lane": lambda i: _operands(i, 2, 3),
    "factors": _factors,
    "accumulator": _accumulator,
    "data": lambda i: (r for o in i.operands if len(o.registers) > 2 for r in o.registers),
}
_FILES: dict[str, Callable[[str], bool]] = {
    "scalar": is_scalar,
    "vector": is_vector,
    "vcc": VCC.__contains__,
    "m0": "m0".__eq__,
    "hwreg": lambda register: "(" in register,
}


@dataclass(frozen=True)
class Side:
    """One of the two instructions of a hazard."""

    wanted: frozenset[str]
    unwanted: frozenset[str]
    role: str
    file: str
    required: frozenset[str] = frozenset()

    def fits(self, traits: frozenset[str]) -> bool:
        if self.wanted.isdisjoint(traits):
            return False
        return self.unwanted.isdisjoint(traits) and self.required <= traits

    def registers(self, instruction: Instruction) -> set[str]:
        return set(filter(_FILES[self.file], _ROLES[self.role](instruction)))


@dataclass(frozen=True, eq=False)
class Rule:
    """The hazard is over once any count of `until` is reached."""

    name: str
    first: Side
    second: Side
    until: Mapping[str, int]
    remedy: str
    at_most: bool
    llvm_pads: bool
    when: str
    across: str
    superseded_by: frozenset[str]

    @property
    def states(self) -> int:
        """0 if wait states do not help."""
        return self.until.get(WAIT_STATES, 0)

    def progress(self, instruction: Instruction) -> tuple[int, ...]:
        """What an instruction between the two adds to each count of `until`."""
        return tuple(
            instruction.wait_states if key == WAIT_STATES else key in instruction.traits
            for key in self.until
        )

    def applies(self, first: Instruction, second: Instruction) -> bool:
        """Whether `when` holds of two instructions that a register links."""
        match self.when:
            case "same-range":
                return self.first.registers(first) == self.second.registers(second)
            case "other-range":
                return self.first.registers(first) != self.second.registers(second)
            case "other-opcode":
                return find_opcode(first.name).name != find_opcode(second.name).name
            case "no-chain":
                return set(first.writes) != set(_accumulator(second))
            case "same-half":
                return not _reads_only_other_half(first, second)
        return True

    def superseded(self, between: Instruction) -> set[str]:
        """The registers that an instruction between the two takes over from the first."""
        if self.superseded_by.isdisjoint(between.traits):
            return set()
        return self.first.registers(between)


def _reads_only_other_half(first: Instruction, second: Instruction) -> bool:
    written = _HALF.search(first.operands[0].text)
    if not written or "tied" in second.traits:
        return False
    inputs = (o for o in second.operands[1:] if first.writes[0] in o.registers)
    halves = [_HALF.search(operand.text) for operand in inputs]
    return bool(halves) and all(half and half[0].lower() != written[0].lower() for half in halves)


def _side(traits: str, role: str, file: str) -> Side:
    names = traits.split()
    unwanted = frozenset(name[1:] for name in names if name.startswith("-"))
    return Side(frozenset(name for name in names if not name.startswith("-")), unwanted, role, file)


def _rules_of_row(row: Mapping[str, Any]) -> Iterator[Rule]:
    """One for each number of passes that it tells apart."""
    # Roles that always meet stand in where no register links the two.
    roles, file = row.get("shared", ("exec", "exec")), row.get("file", "scalar")
    first, second = _side(row["first"], roles[0], file), _side(row["second"], roles[1], file)
    states = row.get("states", 0)
    sides = [(first, states)]
    if isinstance(states, dict):
        sides = [
            (replace(first, required=frozenset([f"mfma-{passes}"])), count)
            for passes, count in states.items()
        ]
    for side, count in sides:
        yield Rule(
            name=row["name"],
            first=side,
            second=second,
            until=({WAIT_STATES: count} if count else {}) | row.get("until", {}),
            remedy=row.get("remedy", ""),
            at_most=row.get("at_most", False),
            llvm_pads=row.get("llvm_pads", False),
            when=row.get("when", ""),
            across=row.get("across", ""),
            superseded_by=frozenset(row.get("superseded_by", "").split()),
        )


@cache
def _rules(chip: str) -> list[Rule]:
    rows = (row for row in facts("hazards")["rules"] if re.fullmatch(row["chips"], chip))
    return [rule for row in rows for rule in _rules_of_row(row)]


def rules_for(chip: str, code: Iterable[Instruction]) -> list[Rule]:
    """Those for which the code has both instructions."""
    kinds = {instruction.traits for instruction in code}
    return [
        rule
        for rule in _rules(chip)
        if any(map(rule.first.fits, kinds)) and any(map(rule.second.fits, kinds))
    ]
