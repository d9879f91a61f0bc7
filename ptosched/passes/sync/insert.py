"""--insert-sync: orders a core's pipes.

pto.tload ins(%src) outs(%x)        pto.tload ins(%src) outs(%x)
pto.texp ins(%x) outs(%y)           pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
                                    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
                                    pto.texp ins(%x) outs(%y)
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ptosched.check.sync.findings import CrossCoreRace, ExchangeFault, Race
from ptosched.check.sync.verdict import Verdict
from ptosched.ir.diagnostics import Log, note
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Source
from ptosched.passes.sync import summary
from ptosched.passes.sync.check import (
    functions_to_check,
    log_findings,
    note_assumed_target,
    warn_of_unknown_codes,
)
from ptosched.passes.sync.costs import Assumptions
from ptosched.passes.sync.plan import Point
from ptosched.passes.sync.section import PipesSection
from ptosched.passes.sync.synchronise import (
    Insertion,
    has_flags,
    synchronise_and_check,
    unscoped_vector_ops,
    wants_flags,
)
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module


@dataclass(frozen=True)
class InsertSync:
    model: str | None = None
    arg: Mapping[str, int] = field(default_factory=dict)
    blocks: int | None = None

    def run(self, program: Module, log: Log) -> Outcome:
        assumed = Assumptions(self.model, self.arg, self.blocks)
        return Outcome(*insert_sync(program, log, assumed))


def insert_sync(
    program: Module, log: Log, assumed: Assumptions
) -> tuple[Source, list[PipesSection]]:
    kernel = Kernel(program)
    bare = [function for function in program.functions if wants_flags(kernel, function)]
    for function in bare:
        _reject_unplanned(kernel, function, log)
    if log.failed:
        return program.source, []
    functions, results = functions_to_check(kernel), []
    done = synchronise_and_check(kernel, bare, functions)
    note_assumed_target(kernel, functions, log)
    warn_of_unknown_codes(program, log)
    for insertion in done.insertions.values():
        _log_compromises(program, insertion, log)
    for function, verdict in done.verdicts.items():
        if inserted := done.insertions.get(function):
            _log_check_of_own(verdict, log)
            merged = sum(shortage.pairs for shortage in inserted.shortages)
            results.append(summary.summarise(verdict, "inserted", assumed, merged))
        else:
            _log_left_alone(kernel, function, verdict, log, len(done.mem_bars.get(function, ())))
            results.append(summary.summarise(verdict, "written", assumed))
    return done.source, [PipesSection(results)]


def _log_left_alone(kernel: Kernel, function: Op, verdict: Verdict, log: Log, mended: int) -> None:
    place, name = kernel.module.locate(function), kernel.module.symbol(function)
    if mended:
        log.remark(place, f"@{name} gets no flags, but it gets a mem_bar in {mended} place(s)")
    elif has_flags(kernel, function):
        log.remark(place, f"@{name} has flags already, so it is checked and left alone")
    elif verdict.findings and (unscoped := unscoped_vector_ops(kernel, function)):
        # Flags were asked for and are needed, so even a doubt must not end in success.
        advice = "put it in a pto.vecscope, or pass on what 'ptoas --emit-vpto' makes of the kernel"
        log.error(
            place,
            f"@{name} needs flags, which cannot stand among vector ops that are in no scope",
            note(kernel.module.locate(unscoped[0]), f"the first such op; {advice}"),
        )
    else:
        log.remark(place, f"@{name} is not a tile kernel, so it is checked and left alone")
    log_findings(verdict, log)


def _reject_unplanned(kernel: Kernel, function: Op, log: Log) -> None:
    if tiles := kernel.unplanned(function):
        others = f" (nor have {len(tiles) - 1} more)" if len(tiles) > 1 else ""
        log.error(
            kernel.module.locate(tiles[0]),
            f"'{tiles[0].name}' has no address{others}, so which tiles overlap is not known; "
            f"plan memory first, with 'ptoas --pto-arch={kernel.target(function)} --emit-pto-ir "
            "FILE -o -', and pass that on",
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
            log.warning(module.locate(_op_at(point)), why, code="all-pipes-stopped")


def _log_check_of_own(verdict: Verdict, log: Log) -> None:
    """The inserter answers for every path, so a race on one that no run took is an error too."""
    faults = [
        replace(f, sure=True) if f.path is None and type(f) is Race else f for f in verdict.findings
    ]
    log_findings(verdict._replace(findings=faults), log)
    if any(f.sure and not isinstance(f, CrossCoreRace | ExchangeFault) for f in faults):
        module, function = verdict.program.kernel.module, verdict.program.function
        cause = "unless it is in a function that this one calls, the fault is ptosched's own"
        place = module.locate(function)
        log.error(
            place,
            "the inserted flags fail the check",
            note(place._replace(line_text=""), cause),
            code="check-failed",
        )
