"""All that is tried on one scope: reordering, unrolling, and clones where registers run out."""

from collections.abc import Iterator
from typing import NamedTuple

from ptosched.ir.ops import Op
from ptosched.passes.vector import unroll
from ptosched.passes.vector.cleanup import regrouped_reductions
from ptosched.passes.vector.remat import recomputed
from ptosched.passes.vector.reorder import Plan
from ptosched.passes.vector.scope import Scope
from ptosched.passes.vector.versions import Versions
from ptosched.pto.semantics.control import Loop, loop_of
from ptosched.pto.syntax.module import OpId
from ptosched.pto.syntax.rewriter import Names, Rewriter
from ptosched.sched.search.result import Rewrite

_REMAT_ROUNDS = 12
# Of the search's budget, what a factor gets while it is only being compared with others.
_TRIAL_SHARE = 0.15
# A larger factor has to pay for its code with at least this part of the scope's cycles.
_LEAST_GAIN = 0.01
# The ops that may be read again for one scope, over all the factors tried, for each unit of effort.
_OPS_PER_EFFORT = 8_000
# With a run-time count, unrolling must also lose nothing at these: nothing but a remainder, a long
# remainder, many trips.
_OTHER_TRIPS = (1, 3, 11, 64)
_NO_GAIN = "the model sees no gain"


class Version(NamedTuple):
    """A scope, scheduled, with the rewrites that made it."""

    plan: Plan
    rewrites: tuple[Rewrite, ...] = ()


class Improver:
    """`input` is the scope as it came and `first` reordered. `best` may be a rewrite of that."""

    def __init__(self, scope: Scope, names: Names, effort: int, remat: bool, unrolls: bool) -> None:
        self._original, self._names, self._effort, self._remat = scope, names, effort, remat
        self._work = max(_OPS_PER_EFFORT, _REMAT_ROUNDS * len(scope.instrs)) * effort
        self.versions = Versions(scope)
        self.input, reordered = Plan(scope), Plan(scope)
        reordered.search(effort)
        if reordered.orders and not self.versions.survives_ptoas(reordered, self.input):
            reordered = self.input
        self.first = self.best = Version(reordered)
        self.refusals: list[Rewrite] = []
        module = scope.module
        nested = any(
            module.facts(op).vector_scope for op in (*scope.op.walk(), *scope.op.ancestors())
        )
        if not nested:
            self.best = self._with_clones(self.first, share=1.0)
            if unrolls:
                self._unroll_loops()

    def apply(self, rewriter: Rewriter) -> None:
        plan = self.best.plan
        if plan is self.first.plan:
            plan.apply(rewriter)
        else:
            written = self.versions.in_order(plan)
            rewriter.replace(self._original.op).splice(written.module, written.op)

    def _charged(self, scope: Scope) -> Scope:
        """A version that has just been read, which the budget pays for."""
        self._work -= len(scope.module.ops())
        return scope

    def _with_clones(self, version: Version, share: float) -> Version:
        if not (self._remat and any(version.plan.cost.excess)):
            return version
        scope, rewrites = self._charged(self.versions.in_order(version.plan)), version.rewrites
        for _ in range(_REMAT_ROUNDS):
            source, more = recomputed(scope, Names(scope.module.source, self._names))
            if not more:
                break
            scope = self._charged(self.versions.read(source, scope.factors))
            rewrites = (*rewrites, *more)
            if self._work <= 0:
                break
        if rewrites == version.rewrites:
            return version
        plan = Plan(scope)
        plan.search(self._effort, share)
        lowers = sum(plan.cost.excess) < sum(version.plan.cost.excess)
        gains = lowers and plan.cost.beats(version.plan.cost)
        if gains and self.versions.survives_ptoas(plan, version.plan):
            return Version(plan, rewrites)
        return version

    def _unroll_loops(self) -> None:
        """Loop by loop, each on top of the factors that were chosen before it."""
        inner = [loop for loop in _loops(self._original) if not any(map(loop_of, loop.op.walk()))]
        if not inner:
            return
        module, integers = self._original.module, self._original.describer.integers
        scope = self._charged(self.versions.excerpt())
        rated, regrouped = self._rate(scope, ()), regrouped_reductions(scope.describer, scope.op)
        for loop in inner:
            reason = unroll.obstacle(integers, loop)
            if not reason and self._work <= 0:
                reason = "the budget for this scope is used up; raise --effort"
            before, place = rated, module.id(loop.op)
            done = tuple(rewrite for rewrite in rated.rewrites if rewrite.kind == "unroll")
            for trial, rewrites in () if reason else self._unrollings(scope, place, done):
                if regrouped_reductions(trial.describer, trial.op) > regrouped:
                    reason = (
                        "ptoas would regroup the reductions of its trips, and round differently"
                    )
                    continue
                candidate = self._rate(trial, rewrites)
                if not (
                    _pays(candidate.plan, rated.plan) and _is_robust(candidate.plan, before.plan)
                ):
                    continue
                if self.versions.survives_ptoas(candidate.plan, rated.plan):
                    scope, rated = trial, candidate
                else:
                    reason = "it would need too many registers once ptoas hoists and merges ops"
            if rated is before:
                self._refuse(place.line, reason or _NO_GAIN)
        if scope.factors:
            self._keep_if_it_pays(rated)

    def _keep_if_it_pays(self, unrolled: Version) -> None:
        """With a full search on top of its trial order, or failing that as it is."""
        searched = Plan(self.versions.in_order(unrolled.plan))
        searched.search(self._effort)
        best = self.best.plan
        for plan in (searched, unrolled.plan):
            if (
                _pays(plan, best)
                and _is_robust(plan, best)
                and self.versions.survives_ptoas(plan, best)
            ):
                self.best = unrolled._replace(plan=plan)
                return
        for place in unrolled.plan.scope.factors:
            self._refuse(place.line, _NO_GAIN)

    def _refuse(self, line: int, reason: str) -> None:
        self.refusals.append(Rewrite("not-unrolled", line, f"not unrolled: {reason}"))

    def _rate(self, scope: Scope, rewrites: tuple[Rewrite, ...]) -> Version:
        plan = Plan(scope)
        plan.search(self._effort, _TRIAL_SHARE)
        return self._with_clones(Version(plan, rewrites), _TRIAL_SHARE)

    def _unrollings(
        self, scope: Scope, place: OpId, done: tuple[Rewrite, ...]
    ) -> Iterator[tuple[Scope, tuple[Rewrite, ...]]]:
        """By each factor; and where that leaves no loop, those of the loop around it as well."""
        module, integers = scope.module, scope.describer.integers
        loop = next((loop for loop in _loops(scope) if module.id(loop.op) == place), None)
        if loop is None or unroll.obstacle(integers, loop):
            return
        for factor in unroll.factors(integers, loop):
            if self._work <= 0:
                return
            names = Names(module.source, self._names)
            source = unroll.unrolled(integers, loop, factor, names)
            trial = self._charged(self.versions.read(source, {**scope.factors, place: factor}))
            fully = factor == integers.trip_count(loop)
            how = f"unrolls all {factor} trips" if fully else f"unrolls by {factor}"
            rewrites = (*done, Rewrite("unroll", place.line, how))
            yield trial, rewrites
            outer: Op | None = loop.op.parent
            if fully and outer:
                yield from self._unrollings(trial, module.id(outer), rewrites)


def _loops(scope: Scope) -> Iterator[Loop]:
    return filter(None, map(loop_of, scope.op.walk()))


def _pays(candidate: Plan, current: Plan) -> bool:
    return candidate.cost.beats(current.cost, margin=_LEAST_GAIN)


def _is_robust(candidate: Plan, current: Plan) -> bool:
    """Whether the gain does not rest on the assumed count of a loop."""
    if candidate.cost.excess != current.cost.excess or not current.scope.has_run_time_counts:
        return True
    return all(
        candidate.clock.with_trips(trips).cycles(candidate.orders)
        <= current.clock.with_trips(trips).cycles(current.orders)
        for trips in _OTHER_TRIPS
    )
