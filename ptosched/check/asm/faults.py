"""What the checks can find, a class for each. amdgpu/messages.py has the words for them."""

from dataclasses import dataclass

from ptosched.amdgpu.isa.hazards import Rule
from ptosched.amdgpu.isa.instruction import Instruction


@dataclass(frozen=True)
class Fault:
    """It shows at `instruction`; `cause` is the earlier one that it concerns."""

    instruction: Instruction
    cause: Instruction | None


# Faults of one function


class MissingWait(Fault):
    """`cause` may still be in flight, and must not be."""


@dataclass(frozen=True)
class ReadBeforeLoad(MissingWait):
    register: str


@dataclass(frozen=True)
class WriteBeforeLoad(MissingWait):
    register: str


@dataclass(frozen=True)
class ReturnBeforeLoad(MissingWait):
    register: str


class IndexingBeforeLoad(MissingWait):
    """An indexed operand may be any register, and so one that is still loading."""


class AccessBeforeLdsFill(MissingWait):
    """The LDS is used before a load into it has arrived."""


class BarrierBeforeLdsStore(MissingWait):
    """Other waves go on to read what has not been written yet."""


class BarrierBeforeAccess(MissingWait):
    """The same for any access, in code that has no waits to say which of them matter."""


class StoreBeforeScalarLoad(MissingWait):
    """A vector store may overtake a scalar load of the same bytes."""


@dataclass(frozen=True)
class TooClose(Fault):
    """`distance` wait states lie between the two instructions of a hazard."""

    rule: Rule
    distance: int


class UnsafeReplay(Fault):
    """Run again after a page fault, these memory instructions would see their own results."""


# Faults of a new function against the one that it was made from


class ControlFlowChanged(Fault):
    pass


class InstructionLost(Fault):
    """It is gone, or reads other values."""


class InstructionAdded(Fault):
    pass


@dataclass(frozen=True)
class FinalValueChanged(Fault):
    register: str


class BoundaryCrossed(Fault):
    pass


class AluWaitLost(Fault):
    """It is gone, or an instruction has crossed it."""


class GroupBroken(Fault):
    pass


class StaleHint(Fault):
    pass


class AliasesSwapped(Fault):
    """The two may touch the same bytes."""


class MemoryOrderChanged(Fault):
    """Another lane or wave may rely on the order in which the two are issued."""


class CompletionLost(Fault):
    """The input had completed `cause` here, and the output may not have."""


class ScalarOrderChanged(Fault):
    """On gfx12, the order of these decides where s_wait_alu is needed."""


class SurroundingsChanged(Fault):
    """`instruction` may have hazards that no rule describes, so its neighbours had to stay."""
