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


class MemoryUse(NamedTuple):
    space: str
    used: int
    room: int


class Estimate(NamedTuple):
    """For one choice of the inputs. Slots leave out the middle trips of long loops.

    `cycles` and `dataflow_cycles` include the `launch`. `blocks` cores share global memory.
    """

    inputs: list[tuple[str, int]]
    complete: bool
    cycles: int
    dataflow_cycles: int
    launch: int
    clock_mhz: float
    blocks: int
    pipes: list[PipeLoad]
    limit: Limit
    memory: list[MemoryUse]
    slots: list[Slot]
    signals: list[Signalling]

    @property
    def overlap(self) -> float:
        """How many pipes are busy, on average."""
        return sum(load.busy for load in self.pipes) / max(1, self.cycles - self.launch)

    @property
    def bound(self) -> int:
        """No order and no placement of the same ops takes fewer cycles."""
        return self.launch + max(load.busy for load in self.pipes)


class CoreTime(NamedTuple):
    """`waiting` counts the cycles in which it does nothing but wait for another core."""

    name: str
    end: int
    waiting: int
    pipes: list[PipeLoad]


class CoreWait(NamedTuple):
    """How long one op has held up its pipe for another core, in all."""

    core: str
    op: str
    line: int
    cycles: int


class BlockEstimate(NamedTuple):
    """The cores of a mixed kernel at once. `cycles` includes the launch, and the rest does not.

    A slot's `pipe` names its core too. Waits for another core are slots as well.
    """

    functions: list[str]
    inputs: list[tuple[str, int]]
    complete: bool
    cycles: int
    cores: list[CoreTime]
    waits: list[CoreWait]
    slots: list[Slot]
    signals: list[Signalling]


ChangeKind = Literal[
    "remove", "reuse", "hoist", "unroll", "move", "rotate", "prefetch", "reorder", "flags"
]


class Change(NamedTuple):
    """`name` is a tile's or an op's. `number` is a new address, or counts slots, trips or ops."""

    kind: ChangeKind
    name: str
    line: int
    number: int = 0
    space: str = ""


class Improvement(NamedTuple):
    """What --sched=on does to a tile kernel. `shares` split the gain among kinds of change."""

    applied: bool
    before: int
    after: int
    changes: list[Change]
    shares: dict[str, float]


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
    improvement: Improvement | None = None
    block: BlockEstimate | None = None
    """Of a mixed kernel, with the half that comes last in the file."""


@dataclass(frozen=True)
class PipesSection:
    kind: ClassVar[str] = "pipes"
    functions: list[FunctionResult]
