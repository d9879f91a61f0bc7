"""A checked function as a part of the report, and as diagnostics."""

from collections import Counter

from ptosched.check.sync.hazards import Touch, kind_of
from ptosched.check.sync.messages import Messages
from ptosched.check.sync.purposes import Purpose
from ptosched.check.sync.trace import in_other_trips
from ptosched.check.sync.verdict import Verdict
from ptosched.ir.diagnostics import Log, Severity
from ptosched.ir.ops import Op
from ptosched.passes.sync.estimate import buffer_name, estimate
from ptosched.passes.sync.section import (
    Check,
    FlagUse,
    FunctionResult,
    Hazard,
    OpAt,
    Origin,
    Unchecked,
)
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.pipetable import ALL, PIPES
from ptosched.pto.pipes.signals import Barrier
from ptosched.pto.syntax.module import Module

_MAX_FAULTS = 20
_RANK = {pipe: rank for rank, pipe in enumerate((*PIPES, ALL))}


def functions_to_check(kernel: Kernel) -> list[Op]:
    """A function that is called is checked as a part of its callers."""
    module = kernel.module
    return [
        function
        for function in module.functions
        if module.only_function or function not in kernel.called
        if any(
            kernel.signal(op) or kernel.work(op).steps or kernel.callee(op)
            for op in function.walk()
        )
    ]


def note_assumed_target(kernel: Kernel, functions: list[Op], log: Log) -> None:
    if assumed := next(filter(kernel.target_is_assumed, functions), None):
        advice = "no target is named, so a3 is assumed; set pto.target_arch or pass --pto-arch"
        log.remark(kernel.module.locate(assumed), advice)


def log_faults(verdict: Verdict, log: Log, worst: Severity = "error") -> None:
    messages, module = Messages(verdict.program), verdict.program.kernel.module
    faults = sorted(verdict.faults, key=lambda fault: (not fault.sure, fault.key[1].start))
    for fault in faults[:_MAX_FAULTS]:
        diagnostic = messages.diagnostic(fault)
        log.diagnostics.append(diagnostic._replace(severity=worst) if fault.sure else diagnostic)
    if len(faults) > _MAX_FAULTS:
        more = f"{len(faults) - _MAX_FAULTS} more finding(s) in this function are not shown"
        log.remark(module.locate(verdict.program.function), more)


def log_findings(verdict: Verdict, log: Log) -> None:
    """The faults, and the gaps in the check that may hide one."""
    log_faults(verdict, log)
    module = verdict.program.kernel.module
    for gap in verdict.gaps:
        if gap.warns:
            log.warning(module.locate(gap.op), f"not checked: {gap.what}")
    if remarked := next((gap for gap in verdict.gaps if gap.remarks), None):
        log.remark(module.locate(remarked.op), remarked.what)


def implied_flags(verdict: Verdict) -> list[Purpose]:
    """Not where work is unknown, or scalar: a flag may be there for what we cannot see."""
    if verdict.faults or not verdict.steps_run or any(gap.warns for gap in verdict.gaps):
        return []
    return [flag for flag in verdict.flags if flag.implied and flag.route[0] != "S"]


def summarise(verdict: Verdict, origin: Origin, merged: int = 0) -> FunctionResult:
    kernel, function = verdict.program.kernel, verdict.program.function
    module, implied = kernel.module, {flag.waits[0] for flag in implied_flags(verdict)}
    # A flag of ours that no run needed is there for a path that no run took.
    implied = implied if origin == "written" else set()
    flags = [_flag_use(module, flag, flag.waits[0] in implied) for flag in verdict.flags]
    flags.sort(key=lambda flag: (_RANK.get(flag.source, 0), _RANK.get(flag.destination, 0)))
    signals = (kernel.signal(op) for op in function.walk())
    barriers = Counter(signal.pipe for signal in signals if isinstance(signal, Barrier))
    errors = sum(fault.sure for fault in verdict.faults)
    check = Check(
        errors,
        len(verdict.faults) - errors,
        verdict.runs,
        verdict.steps,
        verdict.steps_run,
        verdict.all_paths,
        [Unchecked(module.line(gap.op), gap.what) for gap in verdict.gaps],
    )
    return FunctionResult(
        module.symbol(function),
        module.line(function),
        module.target(function) or kernel.target(function),
        kernel.target_is_assumed(function),
        origin,
        estimate(verdict),
        flags,
        sorted(barriers.items(), key=lambda item: _RANK.get(item[0], 0)),
        merged,
        check,
    )


def _flag_use(module: Module, flag: Purpose, implied: bool) -> FlagUse:
    def lines(ops: list[Op]) -> list[int]:
        return sorted({module.line(op) for op in ops})

    hazard = _hazard(module, *flag.hazard) if flag.hazard else None
    return FlagUse(*flag.route, flag.ids, lines(flag.sets), lines(flag.waits), hazard, implied)


def _hazard(module: Module, earlier: Touch, later: Touch) -> Hazard:
    def at(touch: Touch) -> OpAt:
        return OpAt(
            touch.issue.step.op.name, module.line(touch.issue.step.op), touch.issue.step.pipe
        )

    carried = in_other_trips(earlier.issue.trip, later.issue.trip)
    kind = kind_of(earlier.access, later.access)
    return Hazard(kind, buffer_name(later.access), at(earlier), at(later), carried)
