"""Replays a workload under some policies, checks every replay, and measures it."""

from collections.abc import Sequence
from typing import NamedTuple

from ptosched.dispatch.check import violations
from ptosched.dispatch.metrics import Bounds, Figures, bounds, makespan, measure
from ptosched.dispatch.model.workload import Execution, Workload
from ptosched.dispatch.sim.policies import DEFAULT_POLICY, POLICIES
from ptosched.dispatch.sim.runtime import Setup
from ptosched.dispatch.sim.thread import simulate
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Location

EVERY_POLICY = tuple(dict.fromkeys([DEFAULT_POLICY, *POLICIES]))
USUAL_ORDERS = 8
_BUDGET = 100_000  # subtasks, over all replays; it limits only what the user has left open


class Plan(NamedTuple):
    """The first policy and the first seed are the ones shown where there is room for one."""

    policies: Sequence[str]
    seeds: range
    peer_lag: int = 0


class Replay(NamedTuple):
    policy: str
    run: Sequence[Execution]
    figures: Figures
    fastest: int  # makespans, over all seeds
    slowest: int


class Study(NamedTuple):
    workload: Workload
    plan: Plan
    bounds: Bounds
    recorded: Figures | None
    replays: Sequence[Replay]


def _affordable_replays(workload: Workload) -> int:
    return _BUDGET // (sum(task.subtasks or 1 for task in workload.tasks) or 1)


def usual_policies(workload: Workload) -> tuple[str, ...]:
    return EVERY_POLICY if _affordable_replays(workload) >= len(POLICIES) else EVERY_POLICY[:1]


def usual_orders(workload: Workload, policies: int) -> int:
    return max(1, min(USUAL_ORDERS, _affordable_replays(workload) // policies))


def run_study(workload: Workload, plan: Plan) -> Study:
    recorded = None
    if real := workload.recording:
        recorded = measure(workload, real.machine, real.executions, real.has_send_times)
    replays = [_replay(workload, policy, plan) for policy in plan.policies]
    return Study(workload, plan, bounds(workload), recorded, replays)


def _replay(workload: Workload, policy: str, plan: Plan) -> Replay:
    runs = (checked_run(workload, Setup(policy, plan.peer_lag, seed)) for seed in plan.seeds)
    first = next(runs)
    makespans = [makespan(first), *map(makespan, runs)]
    figures = measure(workload, workload.machine, first)
    return Replay(policy, first, figures, min(makespans), max(makespans))


def checked_run(workload: Workload, setup: Setup) -> list[Execution]:
    run = simulate(workload, setup)
    if fault := next(violations(workload, run), None):
        raise InputError(
            Location(workload.source),
            f"the replay under {setup.policy} with seed {setup.seed} failed its check: {fault}. "
            "This is a fault in ptosched; please report it with this input",
        )
    return run
