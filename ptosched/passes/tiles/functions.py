"""Schedules each tile function of a module, says what stood in the way, and reports on it."""

from typing import NamedTuple

from ptosched.check.interpreter import compare
from ptosched.check.interpreter.run import leaves_local_memory
from ptosched.check.sync.messages import memory_name
from ptosched.ir.diagnostics import Diagnostic, Log, note
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Location, Source
from ptosched.passes.sync import summary
from ptosched.passes.sync.check import log_faults, log_findings, note_assumed_target
from ptosched.passes.sync.costs import Assumptions
from ptosched.passes.sync.insert import insert_sync
from ptosched.passes.sync.section import FunctionResult, Improvement, Origin, PipesSection
from ptosched.passes.sync.synchronise import has_flags, synchronise_and_check, wants_flags
from ptosched.passes.tiles.plans import Plan
from ptosched.passes.tiles.search import Rejection, Scheduled, Search
from ptosched.passes.tiles.statements import ObstacleError
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module

_TILES_NAMED = 3


class Settings(NamedTuple):
    apply: bool
    insert_sync: bool
    check_sync: bool
    effort: int
    assumed: Assumptions


class Functions:
    def __init__(self, module: Module, tiled: list[Op], settings: Settings, log: Log) -> None:
        self._module, self._kernel, self._tiled = module, Kernel(module), tiled
        self._settings, self._log = settings, log

    def schedule(self) -> Outcome:
        """The race check sees the whole module, since the halves of a mixed kernel go together."""
        found = {f: scheduled for f in self._tiled if (scheduled := self._search(f))}
        refused: dict[Op, FunctionResult] = {}
        while True:
            changed, log = found if self._settings.apply else {}, Log()
            source, sections = self._with_flags(changed, log)
            results = self._results(sections)
            failing = [f for f in changed if _fails(results.get(f), found[f].improvement)]
            if not (failing or (changed and log.failed)):
                break
            for function in failing or list(changed):
                del found[function]
                if function in results:
                    refused[function] = results[function]
        self._log.diagnostics += log.diagnostics
        for function, result in refused.items():
            if _findings(result) > _findings(results.get(function)):
                self._warn_of_failed_check(function)
        return Outcome(source, [self._with_improvements(s, results, found) for s in sections])

    def _results(self, sections: list[PipesSection]) -> dict[Op, FunctionResult]:
        listed = {(r.name, r.line): r for section in sections for r in section.functions}
        keys = {f: (self._module.symbol(f), self._module.line(f)) for f in self._tiled}
        return {function: listed[key] for function, key in keys.items() if key in listed}

    def _with_improvements(
        self, section: PipesSection, results: dict[Op, FunctionResult], found: dict[Op, Scheduled]
    ) -> PipesSection:
        applied, improved = self._settings.apply, {}
        for function, result in results.items():
            now = result.estimate.cycles if result.estimate else 0
            improvement = Improvement(applied, now, now, [], {})
            if function in found:
                improvement = found[function].improvement._replace(applied=applied)
                improvement = improvement._replace(after=now) if applied else improvement
            improved[id(result)] = result._replace(improvement=improvement)
        return PipesSection([improved.get(id(result), result) for result in section.functions])

    def _with_flags(
        self, changed: dict[Op, Scheduled], log: Log
    ) -> tuple[Source, list[PipesSection]]:
        module, settings = self._module, self._settings
        source = module.source.rewritten(scheduled.edit for scheduled in changed.values())
        after = module.reread(source) if changed else module
        inputs = {module.line(function): changed[function].inputs for function in changed}
        assumed = settings.assumed._replace(inputs=inputs)
        if settings.insert_sync:
            return insert_sync(after, log, assumed)
        now = dict(zip(module.all_functions, after.all_functions, strict=True))
        tiled, kept = [now[f] for f in self._tiled], [now[f] for f in changed]
        return self._analyse(Kernel(after), tiled, kept, assumed, log)

    def _analyse(
        self, kernel: Kernel, tiled: list[Op], changed: list[Op], assumed: Assumptions, log: Log
    ) -> tuple[Source, list[PipesSection]]:
        """With the flags that --insert-sync would add. Only those of `changed` are written."""
        module, results = kernel.module, []
        note_assumed_target(kernel, tiled, log)
        concerned = (f for f in module.all_functions if f in tiled or f in kernel.called)
        bare = [function for function in concerned if wants_flags(kernel, function)]
        done = synchronise_and_check(kernel, bare, tiled)
        for function, verdict in done.verdicts.items():
            insertion = done.insertions.get(function)
            merged = sum(shortage.pairs for shortage in insertion.shortages) if insertion else 0
            origin: Origin = "proposed" if insertion else "written"
            if function in changed:
                origin = "inserted"
                log_findings(verdict, log)
            elif not self._settings.check_sync:
                # A race is a warning here, unless --check-sync is going to make it an error.
                log_faults(verdict, log, worst="warning")
            results.append(summary.summarise(verdict, origin, assumed, merged))
        edits = (edit for function in changed for edit in done.insertions[function].edits)
        return module.source.rewritten(edits), [PipesSection(results)]

    def _search(self, function: Op) -> Scheduled | None:
        kernel, settings, place = self._kernel, self._settings, self._module.locate(function)
        if not any(kernel.work(op).steps for op in function.walk()):
            return None
        if kernel.helper_pipe(function) or leaves_local_memory(kernel, function):
            if settings.apply:
                self._leave_alone(function, place, "other code may read its tiles")
            return None
        try:
            search = Search(self._module, function, settings.assumed, settings.effort)
            found = search.run()
        except ObstacleError as error:
            if settings.apply or not kernel.unplanned(function):
                self._leave_alone(
                    function, error.location, f"this '{error.op.name}' {error.reason}"
                )
            return None
        if search.best_plan:
            self._note_cramped_tiles(search.best_plan)
        if isinstance(found, Rejection):
            self._reject(function, found)
            return None
        if not found and settings.apply and has_flags(kernel, function):
            self._leave_alone(function, place, "no schedule was found that beats its own")
        return found

    def _reject(self, function: Op, rejection: Rejection) -> None:
        what = compare.describe(rejection.difference)
        if isinstance(rejection.difference, compare.NotRun):
            self._leave_alone(function, rejection.place, what)
        else:
            self._warn_of_failed_check(function, note(rejection.place, what))

    def _left_alone(self, function: Op) -> str:
        verb = "is" if self._settings.apply else "would be"
        return f"@{self._module.symbol(function)} {verb} left alone"

    def _leave_alone(self, function: Op, place: Location, reason: str) -> None:
        self._log.remark(place, f"{self._left_alone(function)}: {reason}", code="left-alone")

    def _warn_of_failed_check(self, function: Op, *notes: Diagnostic) -> None:
        problem = f"{self._left_alone(function)}: its new schedule failed the check"
        place = self._module.locate(function)
        self._log.warning(place, f"{problem}; please report this", *notes, code="check-failed")

    def _note_cramped_tiles(self, plan: Plan) -> None:
        for buffer in plan.cramped[:_TILES_NAMED]:
            touch, memory = buffer.touches[0], memory_name((buffer.space, None))
            self._log.remark(
                plan.version.code.module.locate(touch.op),
                f"a second slot for {plan.version.name_of(buffer)} would pay, "
                f"but {memory} has no room for its {buffer.size:,} bytes",
                code="no-room",
            )


def _findings(result: FunctionResult | None) -> int:
    return result.check.errors + result.check.warnings if result else 0


def _fails(result: FunctionResult | None, improvement: Improvement) -> bool:
    """The check may have asked for more flags than the schedule was timed with."""
    is_slower = result and result.estimate and result.estimate.cycles > improvement.before
    return bool(is_slower or _findings(result))
