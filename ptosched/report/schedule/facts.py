"""What several views say in the same way."""

from collections.abc import Iterator

from ptosched.sched.instr import Instr
from ptosched.sched.model import SchedClass
from ptosched.sched.search.result import FunctionResult, RegionResult
from ptosched.sched.timing import Bound, Step


def regions(function: FunctionResult) -> list[RegionResult]:
    """In the order of the text."""
    every = (region for block in function.blocks for region in block.regions)
    return sorted(every, key=lambda region: lines(region)[0])


def lines(region: RegionResult) -> tuple[int, int]:
    numbers = [instr.line for instr in region.problem.instrs]
    return min(numbers), max(numbers)


def title(function: FunctionResult, region: RegionResult) -> str:
    return "{}, lines {}-{}".format(function.name, *lines(region))


def label(instr: Instr) -> str:
    return instr.text or instr.name


def limiter(bound: Bound, over_limit: bool) -> str:
    """One of: registers, chain, port, issue."""
    return "registers" if over_limit else bound.cause


def assumed_ops(function: FunctionResult) -> list[str]:
    """The ops whose latency the model only assumes."""
    instrs = (instr for region in regions(function) for instr in region.problem.instrs)
    return sorted({instr.name for instr in instrs if not instr.sched_class.published})


def unit_name(sched_class: SchedClass, step: Step) -> str:
    return f"{sched_class.reserves[0].resource} {step.unit}" if sched_class.reserves else "issue"


def issued(region: RegionResult, steps: list[Step]) -> Iterator[tuple[Step, Instr]]:
    """The steps that take an issue slot."""
    pairs = ((step, region.problem.instrs[step.node]) for step in steps)
    return ((step, instr) for step, instr in pairs if instr.sched_class.slots)
