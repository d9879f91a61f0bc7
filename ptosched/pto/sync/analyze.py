"""--sched=analyze, for tile kernels."""

from dataclasses import dataclass

from ptosched.ir.diagnostics import Log
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.pto.levels import Level, level_of
from ptosched.pto.module import Module


@dataclass(frozen=True)
class AnalyzePipes:
    def run(self, program: Module, log: Log) -> Outcome:
        tiled = [
            function for function in program.functions if level_of(program, function) is Level.TILE
        ]
        return _analyze(program, tiled, log) if tiled else Outcome(program.source)


def _analyze(program: Module, tiled: list[Op], log: Log) -> Outcome:
    # Vector kernels come this way too, and should not pay for these imports.
    from ptosched.check.sync.verdict import check
    from ptosched.pto.sync import summary
    from ptosched.pto.sync.kernel import Kernel
    from ptosched.pto.sync.section import Origin, PipesSection
    from ptosched.pto.sync.synchronise import synchronise, wants_flags

    kernel = Kernel(program)
    summary.note_assumed_target(kernel, tiled, log)
    bare = [
        f
        for f in program.all_functions
        if f in tiled or f in kernel.called
        if wants_flags(kernel, f)
    ]
    insertions = synchronise(kernel, bare)
    source = program.source.rewritten(edit for one in insertions.values() for edit in one.edits)
    after = Kernel(program.reread(source)) if insertions else kernel
    results = []
    for original, function in zip(program.all_functions, after.module.all_functions, strict=True):
        if original in tiled:
            insertion = insertions.get(original)
            merged = sum(shortage.pairs for shortage in insertion.shortages) if insertion else 0
            origin: Origin = "proposed" if insertion else "written"
            results.append(summary.summarise(check(after, function), origin, merged))
    return Outcome(program.source, [PipesSection(results)])
