"""--check-sync."""

from dataclasses import dataclass

from ptosched.check.sync.verdict import check
from ptosched.ir.diagnostics import Log
from ptosched.ir.passes import Outcome
from ptosched.passes.sync import summary
from ptosched.passes.sync.section import PipesSection
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module

_MAX_REMARKS = 10


@dataclass(frozen=True)
class CheckSync:
    def run(self, program: Module, log: Log) -> Outcome:
        kernel, results = Kernel(program), []
        functions = summary.functions_to_check(kernel)
        summary.note_assumed_target(kernel, functions, log)
        for function in functions:
            verdict = check(kernel, function)
            summary.log_findings(verdict, log)
            for flag in summary.implied_flags(verdict)[:_MAX_REMARKS]:
                route = "->".join(flag.route)
                remark = f"other flags imply this {route} flag in every run that was made"
                log.remark(program.locate(flag.waits[0]), remark)
            results.append(summary.summarise(verdict, "written"))
        return Outcome(program.source, [PipesSection(results)])
