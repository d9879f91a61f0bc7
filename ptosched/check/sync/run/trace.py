"""What one run of a function did, in the order that the scalar pipe issued it."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ptosched.check.sync.run.numbers import Atoms
from ptosched.ir.affine import Affine, Terms
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory import runs
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.memory.runs import ENDLESS, Rows
from ptosched.pto.pipes.exchanges import Exchange
from ptosched.pto.pipes.pipetable import Core
from ptosched.pto.pipes.signals import Signal
from ptosched.pto.pipes.work import Step, Work


class Footprint(NamedTuple):
    """Runs of `length` bytes, the first at `start` and the last ending at `end`."""

    memory: tuple[str, Value | None]
    start: int
    end: int
    length: int
    rows: Rows
    certain: Literal["all", "first", "none"]
    terms: Terms
    """How `start` depends on the inputs."""
    elastic: bool
    """Its size depends on the inputs."""
    allocation: tuple[int, int] | None

    @property
    def is_endless(self) -> bool:
        """It has a start, and nothing says where it ends."""
        return self.certain == "first" and self.end >= ENDLESS

    def surely(self) -> "Footprint | None":
        if self.certain == "first":
            return self._replace(end=self.start + 1, length=1, rows=())
        return self if self.certain == "all" else None


def shared_bytes(a: Footprint, b: Footprint) -> tuple[int, int] | None:
    """The start and end of some bytes that both have."""
    if a.end <= b.start or b.end <= a.start:
        return None
    return runs.shared_bytes((a.start, a.length, a.rows), (b.start, b.length, b.rows))


class Trip(NamedTuple):
    """The trip of the innermost loop, counted from 0, and those of the loops around it."""

    loop: Op
    number: int
    total: int | None
    outer: "Trip | None"


def in_other_trips(first: Trip | None, second: Trip | None) -> bool:
    """Whether some loop holds both, and they are not in the same trip of it."""
    numbers = {}
    while first:
        numbers[first.loop], first = first.number, first.outer
    while second and numbers.get(second.loop, second.number) == second.number:
        second = second.outer
    return second is not None


class Access(NamedTuple):
    footprint: Footprint
    reads: bool
    writes: bool
    doubtful: bool
    operand: Value | None
    region: MemoryRegion
    """How the footprint depends on the inputs."""


class Issue(NamedTuple):
    step: Step
    work: Work
    accesses: tuple[Access, ...]
    trip: Trip | None
    core: Core | None = None
    """In a mixed function, the kind of core that alone runs it."""
    facts: tuple[Affine, ...] = ()
    """None of these is negative, by the clamps and conditions on the way to it."""


class Signalled(NamedTuple):
    op: Op
    signal: Signal
    id: int
    guessed: bool
    """The id is whatever the caller passes, and this run has picked one."""
    trip: Trip | None
    core: Core | None = None


class Exchanged(NamedTuple):
    """It comes just before the op's own steps, if that has any."""

    op: Op
    exchange: Exchange
    id: int
    """Of a flag."""
    buffer: Value | None
    """Of a FIFO's entry."""
    trip: Trip | None
    core: Core | None = None


class TripStart(NamedTuple):
    loop: Op


class Skip(NamedTuple):
    """The loop's last `period` trips stand for `times` more such periods, which were not run."""

    loop: Op
    period: int
    times: int


Event = Issue | Signalled | Exchanged | TripStart | Skip


class Passed(NamedTuple):
    """A loop or a branch hands values on."""

    targets: list[Value]
    sources: list[Value]


ScopeEvent = Issue | Passed | Skip | Op
"""What happens within a vector scope. An op is a `mem_bar`."""


def is_parted(earlier: Op, later: Trip | None, skipped_since: Container[Op]) -> bool:
    """Whether trips that were left out lie between two ops, and may have ordered them."""
    while later:
        if later.loop in skipped_since and later.loop.start < earlier.start < later.loop.end:
            return True
        later = later.outer
    return False


class Decision(NamedTuple):
    """The arm that a branch took, or a loop's trips; `event` is the number of the next event."""

    event: int
    op: Op
    outcome: int


@dataclass
class Trace:
    atoms: Atoms
    events: list[Event] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    scopes: list[tuple[int, list[ScopeEvent]]] = field(default_factory=list)
    """Each run of a vector scope, with the number of the event that it starts at."""
    ops_run: int = 0
    shortened: bool = False
    finished: bool = False
