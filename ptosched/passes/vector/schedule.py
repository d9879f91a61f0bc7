"""--sched=analyze and --sched=on for VPTO."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ptosched.ir.checked import rewrite_checked
from ptosched.ir.diagnostics import Diagnostic, InputError, Log, note
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Location, Source
from ptosched.passes.vector.describe import Describer
from ptosched.passes.vector.improve import Improver, Version
from ptosched.passes.vector.scope import Scope
from ptosched.passes.vector.selection import TARGET, scopes_of, select
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Names, Rewriter
from ptosched.sched.model import Model
from ptosched.sched.model_file import load_model
from ptosched.sched.regions import Coverage
from ptosched.sched.search.result import (
    BlockResult,
    FunctionResult,
    ScheduleSection,
    ScopeResult,
    Timed,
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

    def run(self, module: Module, log: Log) -> Outcome:
        model = load_model(self.model or TARGET, MODELS)
        if model.target not in ("", TARGET):
            raise InputError(
                Location(self.model or ""), f"this model is for {model.target}, not {TARGET}"
            )
        functions = select(module, log, self.apply)
        if log.failed or not functions:
            return Outcome(module.source)
        describer, names = Describer(module, model), Names(module.source)
        improved = {
            function: [
                Improver(Scope(describer, op), names, self.effort, self.remat, self.unroll)
                for op in scopes_of(module, function)
            ]
            for function in functions
        }
        source = _checked(module, improved, log) if self.apply else module.source
        results = [_result(module, model, *entry) for entry in improved.items()]
        for function, result in zip(improved, results, strict=True):
            for op, scope in zip(scopes_of(module, function), result.scopes, strict=True):
                if self.apply:
                    _warn_of_excess(module.locate(op), scope, log)
        return Outcome(source, [ScheduleSection(self.apply, results)])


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
        log.warning(module.locate(function), f"{problem}; please report this", fault)
        for scope in improved[function]:
            scope.first = scope.best = Version(scope.input)
    return source


def _result(
    module: Module, model: Model, function: Op, scopes: Sequence[Improver]
) -> FunctionResult:
    plans = [scope.first.plan for scope in scopes]
    return FunctionResult(
        name=module.symbol(function),
        target=TARGET,
        model=model,
        blocks=[
            BlockResult([plan.results[stretch] for stretch in block])
            for plan in plans
            for block in plan.scope.blocks
        ],
        coverage=Coverage.of(instr for plan in plans for instr in plan.scope.instrs),
        scopes=[_scope_result(module, scope) for scope in scopes],
        rewrites=[
            rewrite for scope in scopes for rewrite in (*scope.best.rewrites, *scope.refusals)
        ],
    )


def _scope_result(module: Module, improver: Improver) -> ScopeResult:
    first, best, versions = improver.first.plan, improver.best.plan, improver.versions
    return ScopeResult(
        line=module.line(first.scope.op),
        before=Timed(first.clock, {}, versions.final_regions(improver.input)),
        after=Timed(best.clock, best.orders, versions.final_regions(best)),
        factors={place.line: factor for place, factor in best.scope.factors.items()},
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
            log.warning(place, f"this scope still needs {needs}, so it may spill", where)
