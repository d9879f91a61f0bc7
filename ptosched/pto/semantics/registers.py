"""The registers that guards set, and what each op does to them."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ptosched.ir.ops import Op
from ptosched.pto.dialect.optable import StateAccess, StateKind, op_table
from ptosched.pto.syntax.module import Module

_TABLE = Path(__file__).parents[1] / "dialect" / "registers.toml"
WIDTH = 64
ALL_BITS = (1 << WIDTH) - 1
WORD_TYPE = f"i{WIDTH}"


class Override(NamedTuple):
    """The bits of `controlled` are those of `required`; the others stay as they were."""

    controlled: int = 0
    required: int = 0

    @staticmethod
    def clearing(mask: int) -> "Override":
        return Override(mask, 0)

    @staticmethod
    def setting(mask: int) -> "Override":
        return Override(mask, mask)

    def then(self, later: "Override") -> "Override":
        required = self.required & ~later.controlled | later.required
        return Override(self.controlled | later.controlled, required)


class Register(NamedTuple):
    """registers.toml explains the fields. `query` and `write` are the ops that new code uses."""

    name: str
    query: str
    write: str
    guard: str
    guarded: frozenset[str]
    guarded_noun: str
    clear_bit: str
    set_bit: str
    documented_bits: int
    levels: Mapping[str, StateKind]
    exempt: frozenset[str]
    suspected: frozenset[str]

    def access(self, module: Module, op: Op) -> StateKind | None:
        """What the op itself does to this register, whatever its regions hold."""
        facts = module.facts(op)
        if not facts.known:
            return "clobber"
        for access in facts.state:
            if access.resource == self.name:
                return access.kind
        if op.name in self.suspected:
            return "consume"
        if facts.memory == "read" or op.name in self.exempt:
            return None
        return self.levels.get(facts.level)


@cache
def registers() -> tuple[Register, ...]:
    table = tomllib.loads(_TABLE.read_text(encoding="utf-8"))
    return tuple(_register(name, entry) for name, entry in table.items())


def guarded_by(op: Op) -> Register | None:
    """The register that the op sets, if it is a guard."""
    return next((register for register in registers() if register.guard == op.name), None)


def _register(name: str, entry: dict[str, Any]) -> Register:
    def op_with(kind: StateKind) -> str:
        wanted = StateAccess(kind, name)
        return next(op for op, facts in op_table().items() if wanted in facts.state)

    parsed = {
        key: frozenset(entry.get(key, "").split()) for key in ("guarded", "exempt", "suspected")
    }
    documented = sum(1 << bit for bit in entry["documented_bits"])
    fields: dict[str, Any] = entry | parsed | {"documented_bits": documented}
    return Register(name, op_with("query"), op_with("write"), **fields)
