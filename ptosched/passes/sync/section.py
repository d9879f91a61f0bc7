"""What --insert-sync, --check-sync and --sched=analyze report about pipes."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

Origin = Literal["written", "inserted", "proposed"]
"""Whose flags they are. Proposed ones are those that --insert-sync would add."""


class PipeLoad(NamedTuple):
    pipe: str
    ops: int
    busy: int


class Limit(NamedTuple):
    """What bounds the time. `cycles` is the estimate without it, or a pipe's own busy time."""

    kind: Literal["pipe", "buffer", "flags", "chain"]
    name: str
    line: int
    cycles: int


class Slot(NamedTuple):
    """One run of an op: when it starts under the flags, and when it could by its data alone."""

    op: str
    line: int
    pipe: str
    start: int
    earliest: int
    cycles: int


class Signalling(NamedTuple):
    """A flag that joins two slots."""

    name: str
    first: int
    second: int


class Estimate(NamedTuple):
    """For one choice of the inputs. Slots leave out the middle trips of long loops."""

    inputs: list[tuple[str, int]]
    complete: bool
    cycles: int
    dataflow_cycles: int
    pipes: list[PipeLoad]
    limit: Limit
    slots: list[Slot]
    signals: list[Signalling]

    @property
    def overlap(self) -> float:
        """How many pipes are busy, on average."""
        return sum(load.busy for load in self.pipes) / self.cycles


class OpAt(NamedTuple):
    op: str
    line: int
    pipe: str


class Hazard(NamedTuple):
    kind: str
    memory: str
    earlier: OpAt
    later: OpAt
    carried: bool
    """The later op is in a later trip of a loop that holds both."""


class FlagUse(NamedTuple):
    source: str
    destination: str
    ids: list[int]
    set_lines: list[int]
    wait_lines: list[int]
    hazard: Hazard | None
    implied: bool


class Unchecked(NamedTuple):
    line: int
    what: str


class Check(NamedTuple):
    errors: int
    warnings: int
    runs: int
    ops: int
    ops_run: int
    all_paths: bool
    unchecked: list[Unchecked]
    accepted: int
    """Findings that a comment in the kernel has accepted."""


class FunctionResult(NamedTuple):
    name: str
    line: int
    target: str
    target_assumed: bool
    origin: Origin
    estimate: Estimate | None
    flags: list[FlagUse]
    barriers: list[tuple[str, int]]
    merged: int
    """How many pairs gave way because event ids ran out."""
    check: Check


@dataclass(frozen=True)
class PipesSection:
    kind: ClassVar[str] = "pipes"
    functions: list[FunctionResult]
