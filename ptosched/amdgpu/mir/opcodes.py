"""What an opcode does beyond its operands, from opcodes.toml."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

_ENCODING = re.compile(
    r"_(?:e32|e64|dpp|sdwa|t16|fake16|nosdst|exact|ec|pseudo|gfx\d+a?|si|vi|n?sa|a16"
    r"|mac|vgprcd|twoaddr|threeaddr|w32|w64)(?![^_])"
)
_ADDRESSING = re.compile(
    r"_(?:ADDR64|BOTHEN|IDXEN|OFFEN|OFFSET|VBUFFER|TFE|SADDR|SVS?|ST|IMM|SGPR|V\d+)(?![^_])"
)
_MEMORY_FAMILY = re.compile(r"(?:T?BUFFER|GLOBAL|SCRATCH|IMAGE)_|S_\w*(?:LOAD|STORE|ATOMIC)_")


class OpcodeFacts(NamedTuple):
    """`sched_class` is "" for an opcode that must stay where it is."""

    sched_class: str
    class_on: Mapping[str, str]
    loads: bool
    stores: bool
    implicit: tuple[tuple[str, str], ...]

    @property
    def is_fixed(self) -> bool:
        return not self.sched_class


def stem(opcode: str) -> str:
    """The opcode without the parts that only choose an encoding or a form of address."""
    opcode = _ENCODING.sub("", opcode)
    return _ADDRESSING.sub("", opcode) if _MEMORY_FAMILY.match(opcode) else opcode


@lru_cache(maxsize=4096)
def opcode_facts(opcode: str) -> OpcodeFacts | None:
    """None for an opcode that the table does not have."""
    facts = _table().get(stem(opcode))
    if facts and opcode.startswith("BUFFER_LOAD_LDS_"):  # LLVM's table omits their write to LDS
        return facts._replace(stores=True)
    return facts


@cache
def _table() -> dict[str, OpcodeFacts]:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    table: dict[str, OpcodeFacts] = {}
    for group in tomllib.loads(text)["group"]:
        facts = OpcodeFacts(
            sched_class=group.get("class", ""),
            class_on=group.get("class_on", {}),
            loads=group.get("loads", False),
            stores=group.get("stores", False),
            implicit=tuple(tuple(operand.split()) for operand in group.get("implicit", ())),
        )
        table |= dict.fromkeys(group["opcodes"].split(), facts)
    return table
