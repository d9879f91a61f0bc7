"""--sched=analyze and --sched=on for VPTO."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ptosched.ir.checked import rewrite_checked
from ptosched.ir.diagnostics import Diagnostic, InputError, Log, note
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Location, Source
from ptosched.passes.vector.describe import Describer
from ptosched.passes.vector.fusion import foreign_op, has_work
from ptosched.passes.vector.improve import Improver, Version
from ptosched.passes.vector.reorder import Plan
from ptosched.passes.vector.scope import Scope
from ptosched.passes.vector.selection import TARGET, scopes_of, select
from ptosched.passes.vector.versions import Fused, Versions
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Names, Rewriter
from ptosched.sched.model_file import load_model
from ptosched.sched.regions import Coverage
from ptosched.sched.search.result import (
    BlockResult,
    FunctionResult,
    Rewrite,
    ScheduleSection,
    ScopeResult,
    Timed,
    TimedInTurn,
)

MODELS = Path(__file__).parents[2] / "pto" / "models"
_VALUES_NAMED = 12


@dataclass(frozen=True)
class Schedule:
    apply: bool
    model: str | None = None
    effort: int = 1
    unroll: bool = False
    remat: bool = True
    fuse: bool = True

    def run(self, module: Module, log: Log) -> Outcome:
        functions = select(module, log, self.apply)
        if log.failed or not functions:
            return Outcome(module.source)
        model = load_model(self.model or TARGET, MODELS)
        if model.target not in ("", TARGET):
            raise InputError(
                Location(self.model or ""), f"this model is for {model.target}, not {TARGET}"
            )
        given = Describer(module, model)
        fused = _fused(given, functions if self.fuse else [], log)
        describer = given if fused.module is module else Describer(fused.module, model)
        names = Names(fused.module.source)
        improved = {
            function: [
                Improver(Scope(describer, op), names, self.effort, self.remat, self.unroll)
                for op in scopes_of(fused.module, function)
            ]
            for old, function in zip(module.all_functions, fused.module.all_functions, strict=True)
            if old in functions
        }
        source = _checked(fused.module, improved, log) if self.apply else module.source
        results = []
        for function, scopes in zip(functions, improved.values(), strict=True):
            results.append(_result(given, function, scopes, fused))
            for improver, scope in zip(scopes, results[-1].scopes, strict=True):
                if self.apply:
                    _warn_of_excess(fused.module.locate(improver.input.scope.op), scope, log)
        return Outcome(source, [ScheduleSection(self.apply, results)])


def _fused(describer: Describer, functions: Sequence[Op], log: Log) -> Fused:
    module, hopeful = describer.module, defaultdict[Op, list[Op]](list)
    rewrites: dict[Op, list[Rewrite]] = {function: [] for function in functions}
    for function in functions:
        scopes = scopes_of(module, function)
        for scope in scopes if has_work(scopes) else ():
            if op := foreign_op(module, scope):
                reason = f"not fused: its scope has a '{op.name}'"
                rewrites[function].append(Rewrite("not-fused", module.line(op), reason))
            elif not any(outer in scopes for outer in scope.ancestors()):
                hopeful[function].append(scope)
    if not hopeful:
        return Fused(module, {}, rewrites)
    from ptosched.passes.vector.fuse import fuse

    fused = fuse(describer, hopeful, log)
    for function, more in fused.rewrites.items():
        rewrites[function] += more
    return fused._replace(rewrites=rewrites)


def _checked(module: Module, improved: dict[Op, list[Improver]], log: Log) -> Source:
    """The text with the changes that pass the check. A function that fails keeps its input."""
    edits = {}
    for function, scopes in improved.items():
        rewriter = Rewriter(module)
        for scope in scopes:
            scope.apply(rewriter)
        edits[function] = rewriter.edits()

    def read(source: Source) -> Module | InputError:
        try:
            return module.reread(source)
        except InputError as error:
            return error

    def check(old: Op, after: Module | InputError) -> Diagnostic | None:
        from ptosched.check.vector import faults, find_fault

        if isinstance(after, InputError):
            return after.diagnostic._replace(severity="note")
        new = after.all_functions[module.all_functions.index(old)]
        unrolled = (improver.best.plan.scope.factors for improver in improved[old])
        factors = {place: factor for loops in unrolled for place, factor in loops.items()}
        fault = find_fault(module, old, after, new, factors)
        return faults.describe(fault) if fault else None

    source, rejected = rewrite_checked(module.source, edits, read, check)
    for function, fault in rejected.items():
        problem = f"@{module.symbol(function)} is left as it was: its new schedule failed the check"
        log.warning(
            module.locate(function), f"{problem}; please report this", fault, code="check-failed"
        )
        for scope in improved[function]:
            scope.first = scope.best = Version(scope.input)
    return source


def _result(
    given: Describer, function: Op, scopes: Sequence[Improver], fused: Fused
) -> FunctionResult:
    """Regions are those of the input. Those of a fused scope are shown as they came."""
    plans, results = list[Plan](), []
    for improver in scopes:
        best, versions = improver.best.plan, improver.versions
        before: Timed | TimedInTurn
        if originals := fused.scopes.get(improver.input.scope.op):
            own = [Plan(Scope(given, op)) for op in originals]
            before = TimedInTurn(
                [Timed(p.clock, {}, Versions(p.scope).final_regions(p)) for p in own]
            )
        else:
            own = [improver.first.plan]
            before = Timed(own[0].clock, {}, versions.final_regions(improver.input))
        plans += own
        after = Timed(best.clock, best.orders, versions.final_regions(best))
        factors = {loop.line: factor for loop, factor in best.scope.factors.items()}
        results.append(
            ScopeResult(own[0].scope.module.line(own[0].scope.op), before, after, factors)
        )
    later = (rewrite for scope in scopes for rewrite in (*scope.best.rewrites, *scope.refusals))
    return FunctionResult(
        name=given.module.symbol(function),
        target=TARGET,
        model=given.model,
        blocks=[
            BlockResult([plan.results[stretch] for stretch in block])
            for plan in plans
            for block in plan.scope.blocks
        ],
        coverage=Coverage.of(instr for plan in plans for instr in plan.scope.instrs),
        scopes=results,
        rewrites=[*fused.rewrites.get(function, ()), *later],
    )


def _warn_of_excess(place: Location, scope: ScopeResult, log: Log) -> None:
    if not any(trial.excess for trial in scope.after.regions):
        return
    for peak in scope.after.peaks:
        if peak.excess:
            held = "; ".join(f"{reg.name} ({reg.origin})" for reg in peak.live[:_VALUES_NAMED])
            more = len(peak.live) - _VALUES_NAMED
            if more > 0:
                held += f"; and {more} more"
            needs = (
                f"{peak.registers} {peak.pressure_set} registers, over the limit of {peak.limit}"
            )
            where = note(Location(place.file), f"live at line {peak.line}: {held}")
            log.warning(
                place, f"this scope still needs {needs}, so it may spill", where, code="spill"
            )
