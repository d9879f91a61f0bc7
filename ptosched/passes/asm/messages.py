"""The words for each fault that the checks find."""

from ptosched.amdgpu.isa.hazards import Rule
from ptosched.check.asm import faults

_FIXED_WORDS: dict[type[faults.Fault], str] = {
    faults.IndexingBeforeLoad: "a register is indexed while a load may be in flight",
    faults.AccessBeforeLdsFill: "the LDS is used while a load into it may be in flight",
    faults.BarrierBeforeLdsStore: "an LDS store may be in flight at this barrier",
    faults.BarrierBeforeAccess: "an access may be in flight at this barrier",
    faults.StoreBeforeScalarLoad: "this store may overtake a scalar load that is in flight",
    faults.UnsafeReplay: "this run of memory instructions is not safe to replay",
    faults.ControlFlowChanged: "the control flow has changed",
    faults.InstructionLost: "this instruction is lost, or reads other values",
    faults.InstructionAdded: "this instruction is new",
    faults.BoundaryCrossed: "an instruction has crossed this one",
    faults.AluWaitLost: "this wait for the ALU has been dropped or crossed",
    faults.GroupBroken: "the group of this instruction is not whole",
    faults.StaleHint: "this hint counts instructions that have changed",
    faults.AliasesSwapped: "this access has passed one that may touch the same memory",
    faults.MemoryOrderChanged: "this access has passed one whose order others may rely on",
    faults.CompletionLost: "an access that the input had completed here may still be in flight",
    faults.ScalarOrderChanged: "this use of a scalar register has passed another",
    faults.SurroundingsChanged: "the code near this instruction has changed",
}


def describe(fault: faults.Fault) -> str:
    match fault:
        case faults.ReadBeforeLoad(register=register):
            return f"{register} is read while its load may be in flight"
        case faults.WriteBeforeLoad(register=register):
            return f"{register} is overwritten while its load may be in flight"
        case faults.ReturnBeforeLoad(register=register):
            return f"the function returns while {register} may be in flight"
        case faults.FinalValueChanged(register=register):
            return f"{register} holds another value at the block's end"
        case faults.TooClose(rule=rule, distance=distance):
            return f"{rule.name} needs {_need(rule, distance)}"
    return _FIXED_WORDS[type(fault)]


def _need(rule: Rule, distance: int) -> str:
    if not rule.states:
        return rule.remedy.format("vN")
    unit = "wait state" if rule.states == 1 else "wait states"
    return f"{rule.states} {unit}, and has {distance}"
