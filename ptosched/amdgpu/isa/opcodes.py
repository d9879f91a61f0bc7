"""What a mnemonic stands for. opcodes.toml has the facts."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from ptosched.amdgpu.isa.targets import Target, facts

_ENCODING = re.compile(r"(_e32|_e64)?(_dpp|_sdwa)?$")
_REMEMBERED = 4096


class Opcode(NamedTuple):
    """`reads` and `writes` are the registers that the text does not name."""

    name: str
    traits: frozenset[str]
    operands: int = 0
    optional: int = 0
    results: int = 0
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()


UNKNOWN_TRAITS = frozenset({"unknown", "fixed", "publishes", "opaque", "unmodelled"})


@cache
def _pattern(text: str) -> re.Pattern[str]:
    abbreviations = facts("opcodes")["abbreviations"]
    return re.compile(re.sub(r"<([a-z-]+)>", lambda found: abbreviations[found[1]], text))


def _matching(table: str, name: str) -> tuple[str, ...]:
    rows = facts("opcodes")[table].items()
    return tuple(key for key, text in rows if _pattern(text).fullmatch(name))


def _base_name(mnemonic: str) -> str:
    return _ENCODING.sub("", mnemonic, count=1).replace("v_dual_", "v_")


@lru_cache(_REMEMBERED)
def find_opcode(mnemonic: str) -> Opcode:
    """The mnemonic is in lower case. A half of a dual instruction is the plain one."""
    name = _base_name(mnemonic)
    for form in facts("opcodes")["forms"]:
        if _pattern(form["match"]).fullmatch(name):
            return Opcode(
                name,
                frozenset([*form["traits"].split(), *_matching("traits", name)]),
                form.get("operands", 0),
                form.get("optional", 0),
                form.get("results", 1),
                _matching("reads", name),
                _matching("writes", name),
            )
    return Opcode(name, UNKNOWN_TRAITS)


@lru_cache(_REMEMBERED)
def sched_class(mnemonic: str, target: Target) -> str:
    """The name of its class in the machine model; it goes by the name, known opcode or not."""
    name = _base_name(mnemonic)
    return next(
        str(class_name)
        for class_name, text, *models in facts("opcodes")["classes"]
        if (not models or target.model in models) and _pattern(text).fullmatch(name)
    )
