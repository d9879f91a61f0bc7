"""Phrases that several views of the pipes report share."""

from ptosched.passes.sync.section import FlagUse, OpAt


def short(op: str) -> str:
    return op.removeprefix("pto.")


def op_at(op: OpAt) -> str:
    return f"{short(op.op)}:{op.line}"


def listed(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def reason(flag: FlagUse) -> str:
    if flag.implied:
        return "implied by other flags"
    if not (hazard := flag.hazard):
        return "no run needed it for a hazard of its own"
    later_trip = ", a trip later" * hazard.carried
    return f"{hazard.kind} {op_at(hazard.earlier)} → {op_at(hazard.later)}{later_trip}"
