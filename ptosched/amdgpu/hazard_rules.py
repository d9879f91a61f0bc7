"""The wait-state hazards of a chip. hazards.toml has the facts."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from ptosched.amdgpu.operands import EXEC, VCC, is_scalar, is_vector
from ptosched.amdgpu.program import Function, Instruction
from ptosched.amdgpu.targets import facts

WAIT_STATES = ""
"""The key of `until` that every instruction counts for."""


def _operands(instruction: Instruction, first: int, last: int) -> Iterable[str]:
    return (r for operand in instruction.operands[first:last] for r in operand.registers)


_ROLES: dict[str, Callable[[Instruction], Iterable[str]]] = {
    "writes": lambda i: i.writes,
    "sources": lambda i: i.sources,
    "reads": lambda i: i.reads,
    "touches": lambda i: i.reads + i.writes,
    "exec": lambda _: EXEC,
    "lane": lambda i: _operands(i, 2, 3),
    "factors": lambda i: _operands(i, 1, 3 + i.name.startswith("v_swmmac")),
    "accumulator": lambda i: _operands(i, 3, 4),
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

    def fits(self, traits: frozenset[str]) -> bool:
        return not self.wanted.isdisjoint(traits) and self.unwanted.isdisjoint(traits)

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

    @property
    def states(self) -> int:
        """0 if wait states do not help."""
        return self.until.get(WAIT_STATES, 0)

    def progress(self, instruction: Instruction) -> tuple[int, ...]:
        """What an instruction between the two adds to each count of `until`."""
        if self.states:
            return (instruction.wait_states,)
        return tuple(trait in instruction.traits for trait in self.until)


def _side(traits: str, role: str, file: str) -> Side:
    names = traits.split()
    unwanted = frozenset(name[1:] for name in names if name.startswith("-"))
    return Side(frozenset(name for name in names if not name.startswith("-")), unwanted, role, file)


@cache
def _rules(chip: str) -> list[Rule]:
    return [
        Rule(
            row["name"],
            _side(row["first"], row["shared"][0], row["file"]),
            _side(row["second"], row["shared"][1], row["file"]),
            row.get("until") or {WAIT_STATES: row["states"]},
            row.get("remedy", ""),
            row.get("at_most", False),
        )
        for row in facts("hazards")["rules"]
        if re.fullmatch(row["chips"], chip)
    ]


def rules_for(function: Function) -> list[Rule]:
    """Those that can apply to it. Before allocation none does: later passes see to them."""
    kinds = {instruction.traits for instruction in function.instructions()}
    return [
        rule
        for rule in (_rules(function.target.name) if function.is_allocated else ())
        if any(map(rule.first.fits, kinds)) and any(map(rule.second.fits, kinds))
    ]
