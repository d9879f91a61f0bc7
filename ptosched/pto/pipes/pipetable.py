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

Core = Literal["cube", "vector"]
CORES: tuple[Core, ...] = ("cube", "vector")

Route = tuple[str, str]
"""The pipe that sets a flag, and the pipe that waits for it."""


class Match(NamedTuple):
    """What an op must have for an entry to fit. Spaces are those of its first `ins` and `outs`."""

    target: str = ""
    from_space: str = ""
    to_space: str = ""
    operands: int = 0
    """How many of its operands stand for memory."""
    when: str = ""
    """A condition of forms.py."""


class StepRule(NamedTuple):
    """A letter for each memory operand, the last one repeating.

    r reads, w writes, x does both, t is scratch, s is read and perhaps scratch, - is not touched.
    """

    pipe: str
    ins: str = "r"
    outs: str = "w"
    tiles: str = ""
    """If given, the letter of every local operand; `ins` is then for the others."""
    waits: bool = True
    """Whether the op makes this step wait for the one before it."""
    unsettled: bool = False
    """No flag follows it, and yet the library's own tests pass with none from its pipe."""


class Rule(NamedTuple):
    match: Match
    source: str
    steps: Sequence[StepRule]
    extent: str = ""
    """The reader, in extents.py or cube.py, of the bytes that it touches through its pointers."""
    loop_registers: str = ""
    """The set_loop* ops, by their ending, that repeat this copy."""
    waiver: Literal["", "load", "signal"] = ""
    """Why it needs no barrier after its like on one pipe."""
    hidden_scratch: bool = False


class FlagRule(NamedTuple):
    """Flags with id 0 that an op sets and waits for itself."""

    match: Match
    source: str
    before: Sequence[str] = ()
    """Before it touches anything, whatever its operands hold."""
    inside: Sequence[str] = ()
    after: Sequence[str] = ()
    """After its last step."""
    per_tile: Sequence[str] = ()
    """With an id for each staging tile."""


@cache
def table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("pipes.toml").read_text(encoding="utf-8"))


def _entries(kind: str) -> list[tuple[list[str], Match, dict[str, Any]]]:
    entries = []
    for entry in table()[kind]:
        fields = dict(entry)
        names = [f"pto.{name}" for name in fields.pop("names").split()]
        match = Match(**{key: fields.pop(key) for key in Match._fields if key in fields})
        entries.append((names, match, fields))
    return entries


@cache
def rules() -> Mapping[str, list[Rule]]:
    found: dict[str, list[Rule]] = {}
    for names, match, fields in _entries("op"):
        fields["steps"] = [StepRule(**step) for step in fields["steps"]]
        for name in names:
            found.setdefault(name, []).append(Rule(match, **fields))
    return found


@cache
def flag_rules() -> Mapping[str, list[FlagRule]]:
    found: dict[str, list[FlagRule]] = {}
    for names, match, fields in _entries("library_flags"):
        for name in names:
            found.setdefault(name, []).append(FlagRule(match, **fields))
    return found


def route_of(words: str) -> Route:
    source, destination = words.split()
    return source, destination


def event_ids() -> range:
    return range(table()["flags"]["event_ids"])


def buffer_ids() -> range:
    return range(table()["flags"]["buffer_ids"])


@cache
def avoided_ids(route: Route) -> frozenset[int]:
    return frozenset(table()["flags"]["avoided"].get(" ".join(route), ()))


@cache
def in_order(target: Target) -> frozenset[str]:
    return frozenset(table()["in_order"][target])


@cache
def pipes_of(core: Core) -> frozenset[str]:
    return frozenset(table()["cores"][core]["pipes"])


def between_cores() -> Mapping[str, Any]:
    return dict(table()["between_cores"])


def capacity(target: Target, space: str) -> int | None:
    size: int | None = table()["capacity"][target].get(space)
    return size


def room(target: Target, space: str) -> int | None:
    size: int | None = table()["room"][target].get(space)
    return size or capacity(target, space)


def alignment(space: str) -> int:
    return int(table()["room"]["alignment"].get(space, 32))


def endpoints() -> Mapping[str, str]:
    return dict(table()["endpoints"])
