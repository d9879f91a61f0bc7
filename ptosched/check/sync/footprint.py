"""The bytes that one access touches in one run, and whether two such sets meet."""

from typing import Literal, NamedTuple

from ptosched.ir.affine import Terms
from ptosched.ir.ops import Value
from ptosched.pto.memory import runs
from ptosched.pto.memory.runs import ENDLESS, Rows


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
