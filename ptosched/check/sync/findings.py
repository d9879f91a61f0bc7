"""What the checker can find."""

from typing import Literal, NamedTuple

from ptosched.check.sync.hazards import Touch
from ptosched.check.sync.trace import Decision, Signalled
from ptosched.ir.ops import Op, Value

FlagProblem = Literal[
    "never-set",
    "set-twice",
    "left-set",
    "bad-id",
    "no-such-pipe",
    "other-core",
    "library",
    "no-locks",
    "held",
    "not-held",
    "left-held",
]


class Path(NamedTuple):
    """The inputs of a run, and the decisions that it took on the way to a fault."""

    inputs: dict[Value, int]
    decisions: list[Decision]


class Race(NamedTuple):
    """With no path, the two were never seen to meet in a run."""

    sure: bool
    earlier: Touch
    later: Touch
    bytes: tuple[int, int] | None
    path: Path | None

    @property
    def between_cores(self) -> bool:
        return {self.earlier.issue.core, self.later.issue.core} == {"cube", "vector"}

    @property
    def key(self) -> tuple[str, Op, Op | None]:
        return "race", self.later.issue.step.op, self.earlier.issue.step.op


class FlagFault(NamedTuple):
    """`other` is the op that `event` is at odds with."""

    sure: bool
    problem: FlagProblem
    event: Signalled
    other: Op | None
    path: Path

    @property
    def key(self) -> tuple[str, Op, Op | None]:
        return self.problem, self.event.op, None


Fault = Race | FlagFault
