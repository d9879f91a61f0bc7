"""What the checker can find, and what it can leave open. messages.py has the words."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from ptosched.check.sync.hazards import Touch
from ptosched.check.sync.run.trace import Decision, Exchanged, Issue, Signalled, Trace
from ptosched.check.sync.run.values import Seat
from ptosched.ir.ops import Op, Value

_MAX_DECISIONS = 256


class Path(NamedTuple):
    """The inputs of a run, and the decisions that it took on the way to a finding."""

    inputs: dict[Value, int]
    decisions: list[Decision]


def path_between(trace: Trace, since: int, until: int) -> Path:
    """With the decisions from one event to another."""
    first = bisect_left(trace.decisions, since, key=lambda decision: decision.event)
    end = bisect_right(trace.decisions, until, key=lambda decision: decision.event)
    return Path(trace.atoms.inputs, trace.decisions[max(first, end - _MAX_DECISIONS) : end])


@dataclass(frozen=True, kw_only=True)
class Finding:
    code: ClassVar[str]
    """Users accept findings by it and keep baselines of it, so it never changes."""
    sure: bool
    """It has happened in a run, and is an error. Any other finding is a warning."""
    path: Path | None = None
    """None if no run has shown it."""

    @property
    def op(self) -> Op:
        raise NotImplementedError

    @property
    def ops(self) -> list[Op]:
        """Those at which a comment can accept it."""
        return [self.op]

    @property
    def key(self) -> Hashable:
        """Findings with one key are one fault of the kernel."""
        return self.code, *self.ops


@dataclass(frozen=True)
class Race(Finding):
    """Two pipes of one core, or one that overlaps its ops, touch the same bytes in no order."""

    code = "race"
    earlier: Touch
    later: Touch
    bytes: tuple[int, int] | None

    @property
    def op(self) -> Op:
        return self.later.issue.step.op

    @property
    def ops(self) -> list[Op]:
        return [self.op, self.earlier.issue.step.op]


@dataclass(frozen=True)
class CrossCoreRace(Race):
    code = "cross-core-race"
    seats: tuple[Seat, Seat]


@dataclass(frozen=True)
class MissingMemBar(Race):
    code = "missing-mem-bar"
    ordering: tuple[str, str]


class NotifyOvertakes(Race):
    """The later op is the notify, and the earlier an access to global memory."""

    code = "notify-overtakes"


@dataclass(frozen=True)
class NeedlessMemBar(Finding):
    code = "needless-mem-bar"
    barrier: Op

    @property
    def op(self) -> Op:
        return self.barrier


@dataclass(frozen=True)
class SignalFault(Finding):
    """`other` is the op that `event` is at odds with."""

    event: Signalled
    other: Op | None = None

    @property
    def op(self) -> Op:
        return self.event.op


class NeverSet(SignalFault):
    code = "flag-never-set"


class SetTwice(SignalFault):
    code = "flag-set-twice"


class LeftSet(SignalFault):
    code = "flag-left-set"


class IdOutOfRange(SignalFault):
    code = "id-out-of-range"


class NoSuchPipe(SignalFault):
    code = "no-such-pipe"


class SetOnOtherCore(SignalFault):
    code = "flag-on-other-core"


class UsedByLibrary(SignalFault):
    code = "flag-used-by-library"


class NoBufferIds(SignalFault):
    code = "no-buffer-ids"


class TakenTwice(SignalFault):
    code = "buffer-taken-twice"


class NotTaken(SignalFault):
    code = "buffer-not-taken"


class LeftTaken(SignalFault):
    code = "buffer-left-taken"


@dataclass(frozen=True)
class ExchangeFault(Finding):
    """Of a flag between cores, or of a FIFO. `other` is the op that `event` is at odds with."""

    event: Exchanged | Issue
    other: Op | None = None
    seat: Seat | None = None
    count: int = 0
    """A number that the message names."""
    sender: Seat | None = None

    @property
    def op(self) -> Op:
        return self.event.step.op if isinstance(self.event, Issue) else self.event.op


class Starved(ExchangeFault):
    """A wait for more than the `count` sets, tiles or free slots that ever come."""

    code = "cross-core-hang"


class Deadlock(ExchangeFault):
    """What it waits for comes only after `other`, which waits in turn."""

    code = "cross-core-deadlock"


class CounterOverflows(ExchangeFault):
    code = "cross-core-overflow"


class CoreIdOutOfRange(ExchangeFault):
    code = "cross-core-id-out-of-range"


class CoreIdTaken(ExchangeFault):
    code = "cross-core-id-taken"


class TilesLeft(ExchangeFault):
    code = "fifo-tiles-left"


class FreeWithoutPop(ExchangeFault):
    code = "fifo-free-without-pop"


class UseAfterRelease(ExchangeFault):
    code = "fifo-use-after-release"


class RingOverlaps(ExchangeFault):
    code = "fifo-ring-overlap"


class EndsDiffer(ExchangeFault):
    code = "fifo-ends-differ"


NOT_CHECKED = "not-checked"
"""The code of every gap that warns."""
IMPLIED_FLAG = "implied-flag"


def codes(kind: type[Finding] = Finding) -> list[str]:
    """Of the kind of finding, and of all below it."""
    own = [kind.code] if "code" in vars(kind) else []
    return own + [code for below in kind.__subclasses__() for code in codes(below)]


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
    UNKNOWN_LANES = auto()
    HALF_A_KERNEL = auto()
    UNPAIRED_FIFO = auto()
    AMBIGUOUS_FLAG = auto()
    CORES_CUT_SHORT = auto()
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
