"""pipes.toml as records."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
ALL = "ALL"

Target = Literal["a3", "a5"]
"""A2 and A3 synchronise alike."""

Route = tuple[str, str]
"""The pipe that sets a flag, and the pipe that waits for it."""


class StepRule(NamedTuple):
    """A letter for each memory operand, the last one repeating.

    r reads, w writes, x does both, s is read and perhaps written, and - is not touched.
    """

    pipe: str
    ins: str = "r"
    outs: str = "w"
    tiles: str = ""
    """If given, the letter of every local operand; `ins` is then for the others."""


class ExtentRule(NamedTuple):
    bytes: Sequence[int]
    rows: Sequence[int] = ()
    elements: bool = False
    """The length counts elements."""
    blocks: bool = False
    """Length and distance count blocks of 32 bytes, and the distance is the gap between rows."""


class Rule(NamedTuple):
    steps: Sequence[StepRule]

    # What an op must have for the rule to fit. Spaces are those of the first of `ins` and `outs`.
    target: str = ""
    source: str = ""
    destination: str = ""
    operands: int = 0
    given: str = ""
    unless: str = ""
    """These two are regular expressions, looked for in the op's text."""

    extents: Sequence[ExtentRule] = ()
    element: bool = False
    """Touches the one element that its pointer and offset name."""
    scattered: bool = False
    """May touch any byte of the buffer that its pointer is in."""
    loop_registers: str = ""
    """The set_loop* ops, by their ending, that repeat this copy."""
    waiver: Literal["", "load", "scales"] = ""
    """A reason for which two writes on one pipe need no barrier."""
    flags: Mapping[str, Sequence[int]] = {}
    flag_per_tile: Sequence[str] = ()


TILE_RULE = Rule([StepRule("V")])


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("pipes.toml").read_text(encoding="utf-8"))


@cache
def rules() -> Mapping[str, list[Rule]]:
    table: dict[str, list[Rule]] = {}
    for group in _table()["op"]:
        fields = {key: value for key, value in group.items() if key != "names"}
        fields["steps"] = [StepRule(**step) for step in group["steps"]]
        fields["extents"] = [ExtentRule(**extent) for extent in group.get("extents", ())]
        for name in group["names"].split():
            table.setdefault(f"pto.{name}", []).append(Rule(**fields))
    return table


def generic_destinations(op_name: str) -> slice:
    for bounds, names in _table()["destinations"].items():
        if op_name.removeprefix("pto.") in names.split():
            return slice(*map(int, bounds.split()))
    return slice(-1, None)


def route_of(words: str) -> Route:
    source, destination = words.split()
    return source, destination


def event_ids() -> range:
    return range(_table()["flags"]["event_ids"])


def buffer_ids() -> range:
    return range(_table()["flags"]["buffer_ids"])


@cache
def reserved_ids(route: Route) -> frozenset[int]:
    return frozenset(_table()["flags"]["reserved"].get(" ".join(route), ()))


@cache
def in_order(target: Target) -> frozenset[str]:
    return frozenset(_table()["in_order"][target])


def endpoints() -> Mapping[str, str]:
    return dict(_table()["endpoints"])


def cycles(pipe: str, size: int) -> int:
    """A rough estimate of an op's time on its pipe."""
    timing = _table()["timing"]
    return int(timing["start"] + size // timing["bytes_per_cycle"].get(pipe, 1))
