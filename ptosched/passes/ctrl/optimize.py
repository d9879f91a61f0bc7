"""--optimize-ctrl: remove every guard and round trip, and leave the fewest accesses.

scf.for ... {                          %ctrl = pto.get_ctrl
  pto.ctrl_state_guard <bits> {        pto.set_ctrl <%ctrl, with those bits>
    pto.mad_raw ...                ->  scf.for ... {
  }                                      pto.mad_raw ...
}                                      }
                                       pto.set_ctrl %ctrl
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ptosched.check.ctrl import Finding
from ptosched.check.ctrl.state import check_state
from ptosched.ir.checked import rewrite_checked
from ptosched.ir.diagnostics import Log
from ptosched.ir.ops import Op, Value
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Edit, Source
from ptosched.passes.ctrl.emit import Emitter
from ptosched.passes.ctrl.placement import place
from ptosched.passes.ctrl.requirements import Obstacle, Requirements
from ptosched.passes.ctrl.section import (
    AccessCounts,
    Blocker,
    CtrlSection,
    Depth,
    FunctionResult,
    LoopResult,
    Status,
)
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.guards import RegisterOps
from ptosched.pto.semantics.registers import Register, registers
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Names, Rewriter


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
    counts: AccessCounts
    has_guards: bool
    obstacles: dict[Op, Obstacle]
    edits: list[Edit]


class _NoGain:
    """Why a result is dropped before it is checked."""


def _optimize(module: Module, register: Register, log: Log) -> tuple[Source, list[FunctionResult]]:
    constants, names = Constants(module), Names(module.source)
    plans: dict[int, _Plan] = {}  # by the function's position
    for position, function in enumerate(module.functions):
        setters = (op for op in function.walk() if op.name in (register.guard, register.write))
        if setter := next(setters, None):
            ops = RegisterOps(register, setter.generic)
            plans[position] = _plan(Rewriter(module, names), constants, ops, function)
    counts_after: dict[int, AccessCounts] = {}

    def check(position: int, drafted: Constants) -> Finding | _NoGain | None:
        plan, draft = plans[position], drafted.module.functions[position]
        counts_after[position] = AccessCounts(drafted, register, draft)
        if not plan.has_guards and counts_after[position].cost >= plan.counts.cost:
            return _NoGain()
        return check_state(register, (constants, plan.function), (drafted, draft))

    edits = {position: plan.edits for position, plan in plans.items()}
    source, rejected = rewrite_checked(
        module.source, edits, lambda output: Constants(module.reread(output)), check
    )
    results = []
    for position, plan in plans.items():
        if isinstance(finding := rejected.get(position), Finding):
            _report_failure(module, plan, finding, log)
            results.append(_result(module, register, plan, "check-failed", plan.counts))
        elif finding or not plan.edits:
            results.append(_result(module, register, plan, "unchanged", plan.counts))
        else:
            results.append(_result(module, register, plan, "optimized", counts_after[position]))
    return source, results


def _plan(rewriter: Rewriter, constants: Constants, ops: RegisterOps, function: Op) -> _Plan:
    required = Requirements(constants, ops.register, function)
    obstacles: dict[Op, Obstacle] = {}
    for body in sorted(required.sealed, key=lambda body: [op.start for op in body.block.ops[:1]]):
        placement = place(body)
        obstacles |= placement.obstacles
        Emitter(rewriter, ops).emit(placement.steps)
    for op in required.trips.removable:
        rewriter.erase(op)
    _inline_guards(rewriter, function, required.guards)
    counts = AccessCounts(constants, ops.register, function)
    obstacles |= required.obstacles
    return _Plan(function, counts, bool(required.guards), obstacles, rewriter.edits())


def _inline_guards(rewriter: Rewriter, function: Op, guards: list[Op]) -> None:
    """A name that a guard kept to itself may be defined again after the guard."""
    values = [value for op in function.walk() for value in op.results]
    values += [v for op in function.walk() for block in op.blocks() for v in block.arguments]
    definitions = Counter({value.start: _stem(value) for value in values}.values())
    for guard in guards:
        rewriter.inline(guard)
        for op in guard.blocks()[0].ops:
            if any(definitions[_stem(value)] > 1 for value in op.results):
                rewriter.rename_results(op, "")


def _stem(value: Value) -> str:
    """`%x#0` and `%x#1` have one definition."""
    return value.name.partition("#")[0]


def _report_failure(module: Module, plan: _Plan, finding: Finding, log: Log) -> None:
    where = module.locate(finding.op)
    if plan.has_guards:  # They cannot stay: the back end does not know them.
        problem = f"the guards cannot be removed: without them, {finding}"
        log.error(where, problem, code="check-failed")
    else:
        problem = f"the function is left as it was: once optimised, {finding}"
        log.warning(where, problem, code="check-failed")


def _result(
    module: Module, register: Register, plan: _Plan, status: Status, after: AccessCounts
) -> FunctionResult:
    before = plan.counts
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
