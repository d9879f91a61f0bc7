"""--sched=analyze, for tile kernels."""

from dataclasses import dataclass

from ptosched.ir.diagnostics import Log
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.pto.semantics.levels import Level, level_of
from ptosched.pto.syntax.module import Module


@dataclass(frozen=True)
class AnalyzePipes:
    """A race is a warning here, unless --check-sync is going to make it an error."""

    check_sync: bool = False

    def run(self, program: Module, log: Log) -> Outcome:
        tiled = [
            function for function in program.functions if level_of(program, function) is Level.TILE
        ]
        return (
            _analyze(program, tiled, log, not self.check_sync) if tiled else Outcome(program.source)
        )


def _analyze(program: Module, tiled: list[Op], log: Log, warns: bool) -> Outcome:
    # Vector kernels come this way too, and should not pay for these imports.
    from ptosched.passes.sync import summary
    from ptosched.passes.sync.check import log_faults, note_assumed_target
    from ptosched.passes.sync.section import PipesSection
    from ptosched.passes.sync.synchronise import synchronise_and_check, wants_flags
    from ptosched.pto.pipes.kernel import Kernel

    kernel = Kernel(program)
    note_assumed_target(kernel, tiled, log)
    bare = [
        f
        for f in program.all_functions
        if f in tiled or f in kernel.called
        if wants_flags(kernel, f)
    ]
    done = synchronise_and_check(kernel, bare, tiled)
    results = []
    for function, verdict in done.verdicts.items():
        insertion = done.insertions.get(function)
        merged = sum(shortage.pairs for shortage in insertion.shortages) if insertion else 0
        results.append(summary.summarise(verdict, "proposed" if insertion else "written", merged))
        if warns:
            log_faults(verdict, log, worst="warning")
    return Outcome(program.source, [PipesSection(results)])
