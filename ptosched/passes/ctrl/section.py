"""What --optimize-ctrl reports."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

Cause = Literal[
    "mixed",
    "observer",
    "write",
    "clobber",
    "bounds",
    "many-bounds",
    "region",
    "no-trips",
    "no-gain",
]
Status = Literal["optimized", "unchanged", "check-failed"]


class Accesses(NamedTuple):
    """Ops in the text. `bit_ops` are those that compute a value to write."""

    reads: int = 0
    writes: int = 0
    bit_ops: int = 0

    def plus(self, other: "Accesses") -> "Accesses":
        return Accesses(*(a + b for a, b in zip(self, other, strict=True)))


class Depth(NamedTuple):
    """The accesses that have exactly `depth` loops around them."""

    depth: int
    before: Accesses
    after: Accesses


class Blocker(NamedTuple):
    cause: Cause
    line: int
    op: str


class LoopResult(NamedTuple):
    """A loop that held accesses. With no blocker, it holds none now."""

    line: int
    depth: int
    blocker: Blocker | None


class FunctionResult(NamedTuple):
    name: str
    line: int
    register: str
    status: Status
    depths: list[Depth]
    loops: list[LoopResult]


@dataclass(frozen=True)
class CtrlSection:
    kind: ClassVar[str] = "ctrl"
    functions: list[FunctionResult]
