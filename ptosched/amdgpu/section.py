"""What a run found out about waits, as plain data for the views in report/waits/."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

from ptosched.amdgpu.registers import RegisterUse

Status = Literal["scheduled", "repaired", "no-gain", "left-alone", "check-failed"]
FindingKind = Literal["missing-wait", "needless-wait", "hazard", "left-alone"]


class Finding(NamedTuple):
    """Something about the input. `cause` is the line of the earlier instruction, or 0."""

    kind: FindingKind
    line: int
    message: str
    cause: int = 0


class Access(NamedTuple):
    """A memory instruction on one of its counters."""

    line: int
    text: str
    counter: str
    start: int
    end: int


class Stall(NamedTuple):
    """A wait. `access` indexes the one that it waits for longest; a new wait has line 0."""

    line: int
    text: str
    start: int
    cycles: int
    access: int | None


class Run(NamedTuple):
    """One pass from top to bottom, in simulated cycles. `padding` is the wait states of nops."""

    cycles: int
    padding: int
    registers: RegisterUse
    accesses: Sequence[Access]
    stalls: Sequence[Stall]

    @property
    def stall_cycles(self) -> int:
        return sum(stall.cycles for stall in self.stalls)


class FunctionWaits(NamedTuple):
    name: str
    line: int
    target: str
    wave_size: int
    is_allocated: bool
    status: Status
    before: Run
    after: Run
    findings: Sequence[Finding]


class WaitsSection:
    """`applied` is False under --sched=analyze, where "after" is what --sched=on would give."""

    kind: ClassVar[str] = "waits"

    def __init__(self, applied: bool, functions: Sequence[FunctionWaits]) -> None:
        self.applied = applied
        self.functions = functions
