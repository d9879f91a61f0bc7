"""--optimize-ctrl: remove every guard and round trip, and leave the fewest accesses."""

from dataclasses import dataclass
from typing import NamedTuple

from ptosched.check.ctrl import check_state
from ptosched.ir.diagnostics import Log
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Edit, Source
from ptosched.passes.ctrl.census import Census
from ptosched.passes.ctrl.demands import Demands, Obstacle
from ptosched.passes.ctrl.lowering import Lowering
from ptosched.passes.ctrl.placement import place
from ptosched.passes.ctrl.registers import Register, registers
from ptosched.passes.ctrl.section import (
    Blocker,
    CtrlSection,
    Depth,
    FunctionResult,
    LoopResult,
    Status,
)
from ptosched.passes.ctrl.unwrap import unwrap
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.syntax import editing
from ptosched.pto.syntax.module import Module


@dataclass(frozen=True)
class OptimizeCtrl:
    def run(self, module: Module, log: Log) -> Outcome:
        source = module.source
        results: list[FunctionResult] = []
        for register in registers():
            module = module if source is module.source else module.reread(source)
            source, found = _optimize(module, register, log)
            results += found
        return Outcome(source, [CtrlSection(results)])


class _Plan(NamedTuple):
    function: Op
    census: Census
    has_guards: bool
    obstacles: dict[Op, Obstacle]
    edits: list[Edit]


def _optimize(module: Module, register: Register, log: Log) -> tuple[Source, list[FunctionResult]]:
    constants, names = Constants(module), editing.Names(module.source)
    plans = {}
    for position, function in enumerate(module.functions):
        setters = (op for op in function.walk() if op.name in (register.guard, register.write))
        if setter := next(setters, None):
            plans[position] = _plan(constants, register, function, names, setter.generic)
    source = module.source.rewritten(edit for plan in plans.values() for edit in plan.edits)
    drafted = constants if source is module.source else Constants(module.reread(source))
    drafts = drafted.module.functions

    results, kept = [], []
    for position, plan in plans.items():
        census = Census(drafted, register, drafts[position])
        status: Status = "optimized"
        if not plan.has_guards and census.cost >= plan.census.cost:
            status = "unchanged"
        elif fault := check_state(
            register, (constants, plan.function), (drafted, drafts[position])
        ):
            status = "check-failed"
            place = module.locate(fault.op)
            if plan.has_guards:  # They cannot stay: the back end does not know them.
                log.error(place, f"the guards cannot be removed: without them, {fault.problem}")
            else:
                problem = f"the function is left as it was: once optimised, {fault.problem}"
                log.warning(place, problem)
        else:
            kept += plan.edits
        after = census if status == "optimized" else plan.census
        results.append(_result(module, register, plan, status, after))
    if len(kept) < sum(len(plan.edits) for plan in plans.values()):
        source = module.source.rewritten(kept)
    return source, results


def _plan(
    constants: Constants, register: Register, function: Op, names: editing.Names, generic: bool
) -> _Plan:
    module = constants.module
    demands = Demands(constants, register, function)
    edits: list[Edit] = []
    obstacles: dict[Op, Obstacle] = {}
    for body in sorted(demands.sealed, key=lambda body: [op.start for op in body.block.ops[:1]]):
        placement = place(body)
        obstacles |= placement.obstacles
        edits += Lowering(module, register, names, generic).edits(placement.steps)
    edits += [editing.erase(module.source, op) for op in demands.trips.removable]
    edits += unwrap(module.source, function, demands.guards, names)
    census = Census(constants, register, function)
    return _Plan(function, census, bool(demands.guards), obstacles | demands.obstacles, edits)


def _result(
    module: Module, register: Register, plan: _Plan, status: Status, after: Census
) -> FunctionResult:
    before = plan.census
    deepest = max([*before.by_depth, *after.by_depth])
    depths = [Depth(d, before.by_depth[d], after.by_depth[d]) for d in range(deepest + 1)]
    loops = []
    # The pass adds and removes no loop, so the two lists run in step.
    for old, new in zip(before.loops, after.loops, strict=True) if status != "check-failed" else ():
        if old.accesses:
            found = plan.obstacles.get(old.op, Obstacle("no-gain", old.op))
            blocker = Blocker(found.cause, module.line(found.op), _name(register, found.op))
            loops.append(
                LoopResult(module.line(old.op), old.depth, blocker if new.accesses else None)
            )
    name, line = module.symbol(plan.function), module.line(plan.function)
    return FunctionResult(name, line, register.name, status, depths, loops)


def _name(register: Register, op: Op) -> str:
    """A guard goes by the op that it is there for."""
    inside = op.walk() if op.name == register.guard else ()
    return next((inner.name for inner in inside if inner.name in register.guarded), op.name)
