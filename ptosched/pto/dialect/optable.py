"""The op table: ops.toml and state.toml, as one record for each op."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

StateKind = Literal["query", "write", "consume", "clobber"]


class StateAccess(NamedTuple):
    kind: StateKind
    resource: str


class OpFacts(NamedTuple):
    known: bool = True
    role: Literal["schedulable", "structural", "boundary", "unsupported", "unclassified"] = (
        "unclassified"
    )
    level: Literal["tile", "vmi", "vector", ""] = ""
    pipe: str = ""
    """The scheduling class of a schedulable op, unless the machine model has a finer one."""
    pure: bool = False
    """Depends on its operands and its `state` alone, and changes nothing but that state."""
    state: tuple[StateAccess, ...] = ()
    order: Literal["", "atomic", "fence", "pinned"] = ""
    memory: Literal["", "read", "write", "any"] = ""
    footprint: str = ""
    """A table of `footprints`, or "element". Empty where any byte may be touched."""
    offset_bytes: int = 0
    """What one unit of the offset operand is worth; 0 where it counts elements."""
    offset_counts: Literal["pointer", "result", "operand"] = "pointer"
    """Whose elements: the pointer's, or those of the register that is first result or operand."""
    lanes: Literal["", "each", "across"] = ""
    scratch: int | None = None
    generic_outs: Sequence[int] = ()
    """ops.toml explains these three."""
    tied: int | None = None
    view: bool = False
    synchronises: bool = False
    vector_scope: bool = False
    regions: bool = False
    isolated: bool = False
    """Its regions cannot name values from outside."""
    terminates: bool = False
    implicit_terminator: bool = False
    result_type: str = ""
    """For an op whose text does not give the type of its results."""


UNKNOWN_OP = OpFacts(known=False)


@cache
def _load(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


@cache
def op_table() -> Mapping[str, OpFacts]:
    table: dict[str, OpFacts] = {}
    for dialect, groups in _load("ops.toml").items():
        for group in groups if dialect not in ("footprints", "more") else ():
            facts = OpFacts(**{key: value for key, value in group.items() if key != "names"})
            table.update({f"{dialect}.{name}": facts for name in group["names"].split()})
    for group in _load("ops.toml")["more"]:
        fields = {key: value for key, value in group.items() if key != "names"}
        for name in group["names"].split():
            table[f"pto.{name}"] = table[f"pto.{name}"]._replace(**fields)
    for resource, accesses in _load("state.toml").items():
        for kind, names in accesses.items():
            for name in names.split():
                state = (*table[name].state, StateAccess(kind, resource))
                table[name] = table[name]._replace(state=state)
    return table


@cache
def footprint_bytes(table: str, dist: str) -> int | None:
    sizes = _load("ops.toml")["footprints"][table]
    return next((int(size) for size, dists in sizes.items() if dist in dists.split()), None)
