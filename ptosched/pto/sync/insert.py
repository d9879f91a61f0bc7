"""--insert-sync."""

from dataclasses import dataclass

from ptosched.check.sync.verdict import Verdict, check
from ptosched.ir.diagnostics import Log, note
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.pto.module import Module
from ptosched.pto.sync import summary
from ptosched.pto.sync.kernel import Kernel
from ptosched.pto.sync.plan import Point
from ptosched.pto.sync.section import PipesSection
from ptosched.pto.sync.synchronise import Insertion, has_flags, synchronise, wants_flags


@dataclass(frozen=True)
class InsertSync:
    def run(self, program: Module, log: Log) -> Outcome:
        kernel = Kernel(program)
        bare = [function for function in program.functions if wants_flags(kernel, function)]
        for function in bare:
            _reject_unplanned(kernel, function, log)
        if log.failed:
            return Outcome(program.source)
        insertions = synchronise(kernel, bare)
        source = program.source.rewritten(e for one in insertions.values() for e in one.edits)
        after = Kernel(program.reread(source)) if insertions else kernel
        before_of = dict(zip(after.module.all_functions, program.all_functions, strict=True))

        functions, results = summary.functions_to_check(after), []
        summary.note_assumed_target(after, functions, log)
        for insertion in insertions.values():
            _log_compromises(program, insertion, log)
        for function in functions:
            verdict, original = check(after, function), before_of[function]
            if inserted := insertions.get(original):
                _log_check_of_own(verdict, log)
                merged = sum(shortage.pairs for shortage in inserted.shortages)
                results.append(summary.summarise(verdict, "inserted", merged))
                continue
            why = "has flags already" if has_flags(kernel, original) else "is not a tile kernel"
            left = f"@{program.symbol(original)} {why}, so it is checked and left alone"
            log.remark(program.locate(original), left)
            summary.log_findings(verdict, log)
            results.append(summary.summarise(verdict, "written"))
        return Outcome(source, [PipesSection(results)])


def _reject_unplanned(kernel: Kernel, function: Op, log: Log) -> None:
    if tiles := kernel.unplanned(function):
        others = f" (nor have {len(tiles) - 1} more)" * (len(tiles) > 1)
        log.error(
            kernel.module.locate(tiles[0]),
            f"'{tiles[0].name}' has no address{others}, so which tiles overlap is not known; "
            "plan memory first, with 'ptoas --emit-pto-ir FILE -o -', and pass that on",
        )


def _op_at(point: Point) -> Op:
    statements = point.body.statements
    return statements[min(point.index, len(statements) - 1)].op


def _log_compromises(module: Module, insertion: Insertion, log: Log) -> None:
    for shortage in insertion.shortages:
        route = "->".join(shortage.route)
        remark = (
            f"{route} ran out of event ids, so {shortage.pairs} pair(s) were merged or shortened"
        )
        log.remark(module.locate(_op_at(shortage.point)), remark)
    first_in = {point.body: point for point in reversed(insertion.stops)}
    for point in reversed(first_in.values()):
        if point.body.loops() or any(
            block.ops[-1].name.startswith("cf.") for block in point.body.blocks
        ):
            why = "flags cannot order what is here, so PIPE_ALL stops every pipe each time it runs"
            log.warning(module.locate(_op_at(point)), why)


def _log_check_of_own(verdict: Verdict, log: Log) -> None:
    """Doubts about run-time addresses are left out: the inserter has proved those apart."""
    unproved = [f._replace(sure=True) if f.path is None else f for f in verdict.faults]
    known = len(log.diagnostics)
    summary.log_findings(verdict._replace(faults=unproved), log, suspicions=False)
    if any(diagnostic.severity == "error" for diagnostic in log.diagnostics[known:]):
        module, function = verdict.program.kernel.module, verdict.program.function
        cause = "unless it is in a function that this one calls, the fault is ptosched's own"
        place = module.locate(function)
        log.error(
            place, "the inserted flags fail the check", note(place._replace(line_text=""), cause)
        )
