"""Finds the fastest version of one tile function, and has the interpreter confirm it.

The quick simulation proposes plans. Each is then written out, given flags and timed like any
other kernel, since event ids are few and real flags wait for more than the data needs.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ptosched.check.interpreter import compare
from ptosched.check.interpreter.compare import Difference
from ptosched.check.sync.findings import Finding, Gap
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.verdict import Verdict, check
from ptosched.ir.ops import Op
from ptosched.ir.source import Edit, Location, Source, Span
from ptosched.passes.sync.costs import Assumptions, Costs, Inputs, tile_model
from ptosched.passes.sync.section import Change, Improvement
from ptosched.passes.sync.synchronise import has_flags, synchronise
from ptosched.passes.sync.timing import PipeSimulator, assume_inputs, given_inputs, run_on
from ptosched.passes.tiles.flags import without_flags
from ptosched.passes.tiles.plans import Plan, Version
from ptosched.passes.tiles.redundancy import remove_redundancy
from ptosched.passes.tiles.resident import keep_resident
from ptosched.passes.tiles.split import split_allocations
from ptosched.passes.tiles.statements import ObstacleError, Statements
from ptosched.passes.tiles.unroll import unroll_short_loops
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.semantics.ops import ALLOCATIONS
from ptosched.pto.syntax.module import Module, read_module
from ptosched.pto.syntax.rewriter import Rewriter, excerpt
from ptosched.sched.cost import Cost

_LEAST_GAIN = 0.003
_WORTH_A_REWRITE = {"redundancy": 1.002, "unroll": 1.02}
_LARGEST_UNROLLED = 256
_NEARLY_BOUND = 1.06
_SHORTFALL = 0.01
_PLANS_TIMED = 3
# With one trip of each loop there is little to gain, and this much of a loss is let pass.
_LOSS_IN_SHORT_RUNS = 0.01


class Timed(NamedTuple):
    plan: Plan
    module: Module
    """With no flags."""
    cost: Cost


class Scheduled(NamedTuple):
    """`edit` replaces the function by one with no flags yet. It was timed on `inputs`."""

    edit: Edit
    improvement: Improvement
    inputs: Inputs


class Rejection(NamedTuple):
    difference: Difference
    place: Location


class Search:
    """It works on an excerpt, so that its time does not depend on the rest of the file."""

    def __init__(self, module: Module, function: Op, assumed: Assumptions, effort: int) -> None:
        self._whole, self._in_whole = module, function
        has_calls = any(op.name == "func.call" for op in function.walk())
        if has_calls and module.function_names.count(module.symbol(function)) > 1:
            raise ObstacleError(module, function, "shares its name with another")
        if len(module.all_functions) > 1:
            source = module.source if has_calls else excerpt(module, function)
            module = read_module(source, module.arch, module.symbol(function))
        self._module, self._kernel, self._function = module, Kernel(module), module.functions[0]
        self._assumed, self._effort = assumed, effort
        self._has_flags = has_flags(self._kernel, self._function)
        self._model = tile_model(assumed.model, self._kernel.target(self._function))
        source = without_flags(self._kernel, self._function)
        if self._has_flags and (flaw := _flaw(check(self._kernel, self._function))):
            raise ObstacleError(self._module, flaw.op, "has a finding under the kernel's own flags")
        self._is_resynchronised = source is not self._module.source
        written = self._statements(source)
        split = split_allocations(written)
        code = written if split is source else self._statements(split)
        self.plain = Version(code, self._quiet_costs(code.kernel, code.function), written)
        self._passed_over: list[Version] = []
        self.best_plan: Plan | None = None

    def run(self) -> Scheduled | Rejection | None:
        """None if nothing is faster than the function as it is."""
        plans = sorted(self._plans(), key=lambda plan: plan.cycles)
        best = self._fastest(plans)
        self.best_plan = best.plan if best else next(iter(plans), None)
        return best and self._confirmed(best)

    def _statements(self, source: Source) -> Statements:
        is_new = source is not self._module.source
        kernel = Kernel(self._module.reread(source)) if is_new else self._kernel
        return Statements(kernel, kernel.module.functions[0])

    def _version(
        self, source: Source, changes: list[Change], earlier: Version, stage: str
    ) -> Version:
        code = self._statements(source)
        version = Version(code, self._quiet_costs(code.kernel, code.function), earlier.written)
        version.changes = [*earlier.changes, *changes]
        version.stages = {**earlier.stages, stage: version.stages["move"]}
        return version

    def _quiet_costs(self, kernel: Kernel, function: Op) -> Costs:
        """On a chip that runs nothing else, the pipes are more evenly loaded than on a busy one."""
        model = self._model._replace(global_start=self._model.global_start / 2)
        return Costs(
            kernel, function, self._assumed._replace(blocks=self._assumed.blocks or 1), model
        )

    def _plans(self) -> Iterator[Plan]:
        """A rewrite has to pay for longer lives or longer code, so its cycles count for more."""
        best = roomy = float("inf")
        for version, margin in self._versions():
            if version.with_ample_room * margin < max(best, roomy):
                roomy = min(roomy, version.with_ample_room)
                for plan in version.plans(self._effort):
                    best = min(best, plan.cycles)
                    yield plan._replace(cycles=plan.cycles * margin)
            else:
                self._passed_over.append(version)

    def _versions(self) -> Iterator[tuple[Version, float]]:
        yield self.plain, 1
        if (leaner := self._leaner(self.plain)) is not self.plain:
            yield leaner, _WORTH_A_REWRITE["redundancy"]
        source, changes = keep_resident(leaner.flow, leaner.simulation.costs)
        if changes:
            yield (
                self._version(source, changes, leaner, "redundancy"),
                _WORTH_A_REWRITE["redundancy"],
            )
        if len(self.plain.code.touches) > _LARGEST_UNROLLED:
            return
        source, changes = unroll_short_loops(self.plain.code)
        if changes:
            unrolled = self._version(source, changes, self.plain, "unroll")
            yield self._leaner(unrolled), _WORTH_A_REWRITE["unroll"]

    def _leaner(self, version: Version) -> Version:
        source, changes = remove_redundancy(version.flow)
        return self._version(source, changes, version, "redundancy") if changes else version

    def _fastest(self, plans: list[Plan]) -> Timed | None:
        """Times plans while one promises more than has been reached."""
        timed: list[Timed] = []

        def is_promising(plan: Plan) -> bool:
            promise = plan.cycles / (self.plain.as_written or 1)
            if not timed:
                is_open = self._is_resynchronised or bool(plan.schedule.slots)
                return is_open or promise < 1 - _LEAST_GAIN
            gains = (each.cost for each in timed if self._is_gain(each.cost))
            reached = min(cost.other_cycles[0] for cost in (self._before, *gains))
            return (promise + _SHORTFALL) * self._before.other_cycles[0] < reached

        for plan in plans[: _PLANS_TIMED * self._effort]:
            if is_promising(plan):
                timed.append(self._timed(plan))
        if timed and is_promising(plans[0]):
            # The flags fall short of the promise, as where each run of an inner loop drains them.
            best = min(timed, key=lambda each: _mean(each.cost))
            unrolled = (version for version in self._passed_over if "unroll" in version.stages)
            others = (plan for version in unrolled for plan in version.plans(self._effort))
            for plan in chain(others, best.plan.plainer()):
                if is_promising(plan):
                    timed.append(self._timed(plan))
        better = [each for each in timed if self._is_gain(each.cost)]
        found = min(better, key=lambda each: _mean(each.cost), default=None)
        return self._with_more_slots(found, plans[0]) if plans else None

    def _with_more_slots(self, found: Timed | None, likeliest: Plan) -> Timed | None:
        """The quick simulation may have missed a stall, so they are tried where pipes are idle."""
        plan = found.plan if found else likeliest
        if not plan.version.simulation.rotations:
            return found
        reached = found.cost if found else self._before
        if reached.other_cycles[0] < _NEARLY_BOUND * self._bound:
            return found
        more = self._timed(roomier) if (roomier := plan.roomier()) else None
        if (
            more
            and self._is_gain(more.cost)
            and _mean(more.cost) * (1 + _LEAST_GAIN) < _mean(reached)
        ):
            return more
        return found

    def _is_gain(self, cost: Cost) -> bool:
        """It gains on a busy chip or on a quiet one, and loses on neither, nor in a short run."""
        quiet, *short = cost.other_cycles
        excused = (int(cycles * (1 - _LOSS_IN_SHORT_RUNS)) for cycles in short)
        now = Cost(_mean(cost), other_cycles=(cost.cycles, quiet, *excused))
        before = self._before
        written = Cost(_mean(before), other_cycles=(before.cycles, *before.other_cycles))
        return now.beats(written, _LEAST_GAIN)

    def _timed(self, plan: Plan) -> Timed:
        module = self._module.reread(plan.source())
        return Timed(plan, module, self._cost(_with_flags(Kernel(module))))

    @cached_property
    def _written(self) -> Program:
        return (
            Program(self._kernel, self._function) if self._has_flags else _with_flags(self._kernel)
        )

    @cached_property
    def _inputs(self) -> Inputs:
        return assume_inputs(self._written, self._assumed.arg)

    @cached_property
    def _before(self) -> Cost:
        return self._cost(self._written)

    @cached_property
    def _bound(self) -> int:
        """The busiest pipe of the function as it is written, on a quiet chip."""
        quiet = PipeSimulator(self._quiet_costs(self._written.kernel, self._written.function))
        quiet.cycles(run_on(self._written, self._inputs, quick=True))
        return quiet.bound().cycles

    def _cost(self, program: Program) -> Cost:
        """The model's cycles; those on a quiet chip; and both with all inputs 1."""
        kernel, function = program.kernel, program.function
        busy = PipeSimulator(Costs(kernel, function, self._assumed, self._model))
        quiet = PipeSimulator(self._quiet_costs(kernel, function))
        trace = short = run_on(program, self._inputs)
        if trace.atoms.inputs:
            ones = Inputs(given_inputs(self._written, self._assumed.arg), 1)
            short = run_on(program, ones, quick=True)
        others = quiet.cycles(trace), busy.cycles(short), quiet.cycles(short)
        return Cost(busy.cycles(trace), other_cycles=others)

    def _confirmed(self, best: Timed) -> Scheduled | Rejection:
        module = self._module.reread(self._without_leftovers(best.module))
        kernel, function = Kernel(module), module.functions[0]
        whole = best.plan.version.filling_loops()
        difference = compare.find_difference(self._kernel, self._function, kernel, function, whole)
        if difference:
            place = (module if difference.is_new else self._module).locate(difference.op)
            return Rejection(difference, place)
        changes = best.plan.changes()
        if self._is_resynchronised:
            changes.append(Change("flags", "", module.line(function)))
        before, after = (round(self._model.launch) + c.cycles for c in (self._before, best.cost))
        shares = best.plan.shares(self.plain.as_written)
        pieces = module.source.pieces_since(self._whole.source, Span(function.start, function.end))
        edit = Edit(self._in_whole.start, self._in_whole.end, pieces)
        return Scheduled(edit, Improvement(False, before, after, changes, shares), self._inputs)

    def _without_leftovers(self, module: Module) -> Source:
        """Numbers, views and tiles that the rewrites have left with no user."""
        before = self._module
        rewriter, erased = Rewriter(module), set[Op]()
        kept = {
            before.id(op) for op in self._function.walk() if not any(v.users for v in op.results)
        }
        for op in reversed(list(module.functions[0].walk())):
            only_names = (
                module.facts(op).pure and not module.facts(op).state
            ) or op.name in ALLOCATIONS
            is_unused = op.results and all(erased.issuperset(value.users) for value in op.results)
            if only_names and is_unused and not op.regions and module.id(op) not in kept:
                erased.add(op)
                rewriter.erase(op)
        return rewriter.source()


def _mean(cost: Cost) -> int:
    """Of the busy chip and the quiet one, which count alike however far apart they are."""
    return math.isqrt(cost.cycles * cost.other_cycles[0])


def _with_flags(kernel: Kernel) -> Program:
    module = kernel.module
    (insertion,) = synchronise(kernel, module.functions).values()
    flagged = module.reread(module.source.rewritten(insertion.edits))
    return Program(Kernel(flagged), flagged.functions[0])


def _flaw(verdict: Verdict) -> Finding | Gap | None:
    if verdict.findings:
        return verdict.findings[0]
    return next((gap for gap in verdict.gaps if gap.warns), None)
