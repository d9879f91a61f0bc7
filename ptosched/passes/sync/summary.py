"""A checked function as a part of the report."""

from collections import Counter

from ptosched.check.sync.flag_usage import FlagUsage
from ptosched.check.sync.hazards import Touch, kind_of
from ptosched.check.sync.messages import gap_text, memory_name
from ptosched.check.sync.run.trace import Footprint, in_other_trips
from ptosched.check.sync.verdict import Verdict
from ptosched.ir.ops import Op
from ptosched.passes.sync.block_estimate import estimate_block
from ptosched.passes.sync.costs import Assumptions
from ptosched.passes.sync.estimate import estimate
from ptosched.passes.sync.section import (
    Check,
    FlagUse,
    FunctionResult,
    Hazard,
    OpAt,
    Origin,
    Unchecked,
)
from ptosched.pto.memory.runs import ENDLESS
from ptosched.pto.pipes.pipetable import ALL, PIPES
from ptosched.pto.pipes.signals import Barrier
from ptosched.pto.syntax.module import Module

_RANK = {pipe: rank for rank, pipe in enumerate((*PIPES, ALL))}


def summarise(
    verdict: Verdict, origin: Origin, assumed: Assumptions, merged: int = 0
) -> FunctionResult:
    kernel, function = verdict.program.kernel, verdict.program.function
    module, implied = kernel.module, {flag.waits[0] for flag in verdict.implied_flags()}
    # A flag of ours that no run needed is there for a path that no run took.
    implied = implied if origin == "written" else set()
    flags = [_flag_use(module, flag, flag.waits[0] in implied) for flag in verdict.flags]
    flags.sort(key=lambda flag: (_RANK.get(flag.source, 0), _RANK.get(flag.destination, 0)))
    signals = (kernel.signal(op) for op in function.walk())
    barriers = Counter(
        signal.pipe for signal in signals if isinstance(signal, Barrier) and not signal.drains
    )
    errors = sum(fault.sure for fault in verdict.findings)
    check = Check(
        errors,
        len(verdict.findings) - errors,
        verdict.runs,
        verdict.steps,
        verdict.steps_run,
        verdict.all_paths,
        [Unchecked(module.line(gap.op), gap_text(module, gap)) for gap in verdict.gaps],
        verdict.accepted,
    )
    return FunctionResult(
        module.symbol(function),
        module.line(function),
        module.target(function) or kernel.target(function),
        kernel.target_is_assumed(function),
        origin,
        estimate(verdict.program, assumed),
        flags,
        sorted(barriers.items(), key=lambda item: _RANK.get(item[0], 0)),
        merged,
        check,
        block=estimate_block(kernel, function, assumed),
    )


def _flag_use(module: Module, flag: FlagUsage, implied: bool) -> FlagUse:
    def lines(ops: list[Op]) -> list[int]:
        return sorted({module.line(op) for op in ops})

    hazard = _hazard(module, flag.hazard.earlier, flag.hazard.later) if flag.hazard else None
    return FlagUse(*flag.route, flag.ids, lines(flag.sets), lines(flag.waits), hazard, implied)


def _hazard(module: Module, earlier: Touch, later: Touch) -> Hazard:
    def at(touch: Touch) -> OpAt:
        return OpAt(
            touch.issue.step.op.name, module.line(touch.issue.step.op), touch.issue.step.pipe
        )

    carried = in_other_trips(earlier.issue.trip, later.issue.trip)
    kind = kind_of(earlier.access, later.access)
    return Hazard(kind, _bytes_name(later.access.footprint), at(earlier), at(later), carried)


def _bytes_name(touched: Footprint) -> str:
    name = memory_name(touched.memory)
    is_placed = touched.memory[1] is None and not touched.terms and touched.end < ENDLESS
    return f"{name}[{touched.start}, {touched.end})" if is_placed else name
