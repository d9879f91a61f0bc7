"""The rewritten forms of one scope: reading them, and measuring them as ptoas will leave them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ptosched.ir.ops import Op
from ptosched.ir.source import Source
from ptosched.passes.vector.cleanup import Cleanup
from ptosched.passes.vector.describe import Describer
from ptosched.passes.vector.reorder import Plan
from ptosched.passes.vector.scope import Scope
from ptosched.pto.syntax.module import Module, OpId
from ptosched.pto.syntax.rewriter import excerpt
from ptosched.sched.cost import Cost
from ptosched.sched.search.result import Rewrite, Trial


class Fused(NamedTuple):
    """`scopes` has, for each new scope of `module`, those of the input that it stands for."""

    module: Module
    scopes: Mapping[Op, Sequence[Op]]
    rewrites: Mapping[Op, Sequence[Rewrite]]
    """By function of the input."""


class Versions:
    def __init__(self, original: Scope) -> None:
        self._original = original
        self._final_regions: dict[Plan, list[Trial]] = {}

    def read(self, source: Source, factors: Mapping[OpId, int]) -> Scope:
        """The scope in an excerpt. Ops that it depends on come before it."""
        module = self._original.module.reread(source)
        place = self._original.module.id(self._original.op)
        scopes = (op for op in module.ops() if module.facts(op).vector_scope)
        op = next(op for op in scopes if module.id(op) == place)
        return Scope(Describer(module, self._original.describer.model), op, factors)

    def excerpt(self) -> Scope:
        return self.read(excerpt(self._original.module, self._original.op), {})

    def in_order(self, plan: Plan) -> Scope:
        """The plan's scope as its orders would write it, in an excerpt."""
        scope = self.excerpt() if plan.scope is self._original else plan.scope
        if not plan.orders:
            return scope
        return self.read(plan.source(scope), scope.factors)

    def final_regions(self, plan: Plan) -> list[Trial]:
        """The regions of a finished plan once ptoas has hoisted and merged, for their pressure."""
        if plan not in self._final_regions:
            as_written = [result.after for result in plan.results.values()]
            self._final_regions[plan] = self._cleaned_up(plan) or as_written
        return self._final_regions[plan]

    def survives_ptoas(self, candidate: Plan, current: Plan) -> bool:
        """Whether the candidate is still no worse, once ptoas has hoisted and merged in both."""
        new, old = self.final_cost(candidate), self.final_cost(current)
        return new == old or new.beats(old)

    def _cleaned_up(self, plan: Plan) -> list[Trial] | None:
        if not Cleanup(plan.scope.describer, plan.scope.op).may_change_pressure:
            return None
        written = self.in_order(plan)
        cleanup = Cleanup(written.describer, written.op)
        if not cleanup.changes_pressure:
            return None
        problems = self.read(cleanup.source(), {}).problems.values()
        return [Trial(problem, range(len(problem.instrs))) for problem in problems]

    def final_cost(self, plan: Plan) -> Cost:
        by_set = zip(*(trial.excess_by_set for trial in self.final_regions(plan)), strict=True)
        return replace(plan.cost, excess=tuple(map(max, by_set)))
