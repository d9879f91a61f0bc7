"""--check-sync, and how any pass tells of a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from ptosched.check.sync import acceptance, findings
from ptosched.check.sync.findings import Limit
from ptosched.check.sync.messages import Messages, gap_text
from ptosched.check.sync.verdict import Verdict, check
from ptosched.ir.diagnostics import Log, Severity
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.passes.sync import summary
from ptosched.passes.sync.costs import Assumptions
from ptosched.passes.sync.mem_bars import needless_mem_bars
from ptosched.passes.sync.section import PipesSection
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module

_MAX_FAULTS = 20
_MAX_REMARKS = 10


@dataclass(frozen=True)
class CheckSync:
    model: str | None = None
    arg: Mapping[str, int] = field(default_factory=dict)
    blocks: int | None = None

    def run(self, program: Module, log: Log) -> Outcome:
        kernel, results = Kernel(program), []
        functions = functions_to_check(kernel)
        assumed = Assumptions(self.model, self.arg, self.blocks)
        note_assumed_target(kernel, functions, log)
        warn_of_unknown_codes(program, log)
        for function in functions:
            verdict = _with_needless_barriers(check(kernel, function))
            log_findings(verdict, log)
            for flag in verdict.implied_flags()[:_MAX_REMARKS]:
                route = "->".join(flag.route)
                remark = f"other flags imply this {route} flag in every run that was made"
                if not acceptance.is_accepted(program, findings.IMPLIED_FLAG, flag.waits[0]):
                    log.remark(program.locate(flag.waits[0]), remark, code=findings.IMPLIED_FLAG)
            results.append(summary.summarise(verdict, "written", assumed))
        return Outcome(program.source, [PipesSection(results)])


def _with_needless_barriers(verdict: Verdict) -> Verdict:
    """That a barrier can go must hold on every path, so the inserter's analysis says it."""
    kernel = verdict.program.kernel
    scopes = (op for op in verdict.program.ops if kernel.module.facts(op).vector_scope)
    barriers = (barrier for scope in scopes for barrier in needless_mem_bars(kernel, scope))
    return verdict.with_findings(findings.NeedlessMemBar(op, sure=False) for op in barriers)


def warn_of_unknown_codes(module: Module, log: Log) -> None:
    known = [*findings.codes(), findings.NOT_CHECKED, findings.IMPLIED_FLAG]
    for comment in acceptance.COMMENT.finditer(module.source.text):
        for code in acceptance.codes_in(comment):
            if code not in known:
                advice = "".join(
                    f"; did you mean '{near}'?" for near in get_close_matches(code, known, 1)
                )
                place = module.source.locate(comment.start())
                log.warning(place, f"no finding has the code '{code}'{advice}", code="unknown-code")


def functions_to_check(kernel: Kernel) -> list[Op]:
    """A function that is called is checked as a part of its callers."""
    module = kernel.module
    return [
        function
        for function in module.functions
        if module.only_function or function not in kernel.called
        if any(
            kernel.signal(op) or kernel.work(op).steps or kernel.callee(op) or kernel.exchange(op)
            for op in function.walk()
        )
    ]


def note_assumed_target(kernel: Kernel, functions: list[Op], log: Log) -> None:
    if assumed := next(filter(kernel.target_is_assumed, functions), None):
        advice = "no target is named, so a3 is assumed; set pto.target_arch or pass --pto-arch"
        log.remark(kernel.module.locate(assumed), advice)


def log_faults(verdict: Verdict, log: Log, worst: Severity = "error") -> None:
    messages, module = Messages(verdict.program), verdict.program.kernel.module
    faults = sorted(verdict.findings, key=lambda fault: (not fault.sure, fault.op.start))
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
            log.warning(
                module.locate(gap.op),
                f"not checked: {gap_text(module, gap)}",
                code=findings.NOT_CHECKED,
            )
    if remarked := next((gap for gap in verdict.gaps if gap.limit is Limit.WRONG_EXTRACT), None):
        log.remark(module.locate(remarked.op), gap_text(module, remarked), code="wrong-extract")
