"""What the checker can find, and what it can leave open. messages.py has the words."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ptosched.check.sync.hazards import Touch
from ptosched.check.sync.trace import Decision, Signalled
from ptosched.ir.ops import Op, Value


class Path(NamedTuple):
    """The inputs of a run, and the decisions that it took on the way to a finding."""

    inputs: dict[Value, int]
    decisions: list[Decision]


@dataclass(frozen=True, kw_only=True)
class Finding:
    sure: bool
    """It has happened in a run, and is an error. Any other finding is a warning."""
    path: Path | None = None
    """None if no run has shown it."""

    @property
    def op(self) -> Op:
        raise NotImplementedError

    @property
    def key(self) -> Hashable:
        """Findings with one key are one fault of the kernel."""
        return self.__class__.__name__, self.op


@dataclass(frozen=True)
class Race(Finding):
    """Two pipes of one core, or one that overlaps its ops, touch the same bytes in no order."""

    earlier: Touch
    later: Touch
    bytes: tuple[int, int] | None

    @property
    def op(self) -> Op:
        return self.later.issue.step.op

    @property
    def key(self) -> Hashable:
        return Race, self.op, self.earlier.issue.step.op


class CrossCoreRace(Race):
    pass


@dataclass(frozen=True)
class SignalFault(Finding):
    """`other` is the op that `event` is at odds with."""

    event: Signalled
    other: Op | None = None

    @property
    def op(self) -> Op:
        return self.event.op


class NeverSet(SignalFault):
    pass


class SetTwice(SignalFault):
    pass


class LeftSet(SignalFault):
    pass


class IdOutOfRange(SignalFault):
    pass


class NoSuchPipe(SignalFault):
    pass


class SetOnOtherCore(SignalFault):
    pass


class UsedByLibrary(SignalFault):
    pass


class NoBufferIds(SignalFault):
    pass


class TakenTwice(SignalFault):
    pass


class NotTaken(SignalFault):
    pass


class LeftTaken(SignalFault):
    pass


class Limit(Enum):
    """Why something was not covered."""

    UNPLACED_TILES = auto()
    UNKNOWN_OP = auto()
    UNKNOWN_REGIONS = auto()
    UNKNOWN_POINTER = auto()
    NO_FINISHED_RUN = auto()
    UNKNOWN_LENGTHS = auto()
    WRONG_EXTRACT = auto()
    UNREACHED_OPS = auto()
    RUN_TIME_ADDRESSES = auto()
    SKIPPED_TRIPS = auto()
    WINDOW = auto()
    # These keep the checker from following all paths at once.
    JUMPS = auto()
    CALLEE_HAS_FLAGS = auto()
    RUN_TIME_IDS = auto()
    MAYBE_SET = auto()
    MAYBE_CLEAR = auto()
    MAYBE_LEFT_SET = auto()
    PATHS_DIFFER = auto()


class Gap(NamedTuple):
    """Something that the check has not covered. One that `warns` leaves a fault likely enough."""

    op: Op
    limit: Limit
    warns: bool = False
    ops: int = 1
    """How many it holds for; `op` is the first."""
