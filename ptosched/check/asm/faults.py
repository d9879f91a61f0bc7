"""What the checks can find, a class for each, with its words."""

from dataclasses import dataclass
from typing import ClassVar

from ptosched.amdgpu.isa.hazards import Rule
from ptosched.amdgpu.isa.instruction import Instruction


@dataclass(frozen=True)
class Fault:
    """It shows at `instruction`; `cause` is the earlier one that it concerns."""

    instruction: Instruction
    cause: Instruction | None
    words: ClassVar[str]

    @property
    def message(self) -> str:
        return self.words.format_map(vars(self))


# Faults of one function


class MissingWait(Fault):
    """`cause` may still be in flight, and must not be."""


@dataclass(frozen=True)
class ReadBeforeLoad(MissingWait):
    register: str
    words = "{register} is read while its load may be in flight"


@dataclass(frozen=True)
class WriteBeforeLoad(MissingWait):
    register: str
    words = "{register} is overwritten while its load may be in flight"


@dataclass(frozen=True)
class ReturnBeforeLoad(MissingWait):
    register: str
    words = "the function returns while {register} may be in flight"


class IndexingBeforeLoad(MissingWait):
    """An indexed operand may be any register, and so one that is still loading."""

    words = "a register is indexed while a load may be in flight"


class AccessBeforeLdsFill(MissingWait):
    """The LDS is used before a load into it has arrived."""

    words = "the LDS is used while a load into it may be in flight"


class BarrierBeforeLdsStore(MissingWait):
    """Other waves go on to read what has not been written yet."""

    words = "an LDS store may be in flight at this barrier"


class LdsStoreBeforeRead(MissingWait):
    """Another wave may get past the barrier, and overwrite what is still being read."""

    words = "an LDS read may be in flight at this barrier, and the LDS is written after it"


class BarrierBeforeAccess(MissingWait):
    """The same for any access, in code that has no waits to say which of them matter."""

    words = "an access may be in flight at this barrier"


class StoreBeforeScalarLoad(MissingWait):
    """A vector store may overtake a scalar load of the same bytes."""

    words = "this store may overtake a scalar load that is in flight"


@dataclass(frozen=True)
class TooClose(Fault):
    """`distance` wait states lie between the two instructions of a hazard."""

    rule: Rule
    distance: int

    @property
    def message(self) -> str:
        rule = self.rule
        if not rule.states:
            return f"{rule.name} needs {rule.remedy.format('vN')}"
        unit = "wait state" if rule.states == 1 else "wait states"
        return f"{rule.name} needs {rule.states} {unit}, and has {self.distance}"


@dataclass(frozen=True)
class MissingAluWait(Fault):
    """On gfx12. `field` is that of s_wait_alu."""

    register: str
    field: str
    words = "{register} is read too soon after its write; this needs s_wait_alu depctr_{field}(0)"


class UnsafeReplay(Fault):
    """Run again after a page fault, these memory instructions would see their own results."""

    words = "this run of memory instructions is not safe to replay"


# Faults of a new function against the one that it was made from


class ControlFlowChanged(Fault):
    words = "the control flow has changed"


class InstructionLost(Fault):
    """It is gone, or reads other values."""

    words = "this instruction is lost, or reads other values"


class InstructionAdded(Fault):
    words = "this instruction is new"


@dataclass(frozen=True)
class FinalValueChanged(Fault):
    register: str
    words = "{register} holds another value at the block's end"


class BoundaryCrossed(Fault):
    words = "an instruction has crossed this one"


class AluWaitLost(Fault):
    """It is gone, or an instruction has crossed it."""

    words = "this wait for the ALU has been dropped or crossed"


class GroupBroken(Fault):
    words = "the group of this instruction is not whole"


class StaleHint(Fault):
    words = "this hint counts instructions that have changed"


class SourceLineChanged(Fault):
    words = "the line table gives this instruction another source line"


class AliasesSwapped(Fault):
    """The two may touch the same bytes."""

    words = "this access has passed one that may touch the same memory"


class MemoryOrderChanged(Fault):
    """Another lane or wave may rely on the order in which the two are issued."""

    words = "this access has passed one whose order others may rely on"


class CompletionLost(Fault):
    """The input had completed `cause` here, and the output may not have."""

    words = "an access that the input had completed here may still be in flight"


class ScalarOrderChanged(Fault):
    """On gfx12, the order of these decides where s_wait_alu is needed."""

    words = "this use of a scalar register has passed another"


class SurroundingsChanged(Fault):
    """`instruction` may have hazards that no rule describes, so its neighbours had to stay."""

    words = "the code near this instruction has changed"
