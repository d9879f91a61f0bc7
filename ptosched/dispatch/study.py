"""Replays a workload under some policies, checks every replay, and measures and compares them."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median_low
from typing import NamedTuple

from ptosched.dispatch.check import violations
from ptosched.dispatch.detect import Detected
from ptosched.dispatch.explain import Run, where_time_is_lost
from ptosched.dispatch.levers import Lever, kernel_levers, machine_levers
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
_KERNEL_LEVERS = 8
_USUAL_LEVERS = _KERNEL_LEVERS + 3 + len(POLICIES) - 1
_LEVER_ORDERS = 4
_EXPECTED_ERROR = 0.03


class Plan(NamedTuple):
    """The first policy is the one shown where there is room for one, and so is the first seed, or
    with `shows_median` the seed whose makespan is the median.

    `reference` is the workload before the user's changes, if there are any; with `factors`, by
    which kernels' times were scaled, it has the other changes. `levers` is None to try them only
    if that is quick.
    """

    policies: Sequence[str]
    seeds: range
    peer_lag: int = 0
    detected: Detected | None = None
    reference: Workload | None = None
    factors: Mapping[str, float] | None = None
    levers: bool | None = False
    shows_median: bool = False


class Replay(NamedTuple):
    policy: str
    seed: int
    run: Sequence[Execution]
    figures: Figures
    makespans: Sequence[int]  # by seed

    @property
    def fastest(self) -> int:
        return min(self.makespans)

    @property
    def slowest(self) -> int:
        return max(self.makespans)


class Effect(NamedTuple):
    """Mean makespans over the same seeds. `is_clear` if their ranges do not overlap."""

    before: float
    after: float
    is_clear: bool

    @property
    def change(self) -> float:
        return self.after / self.before - 1 if self.before else 0.0


class Study(NamedTuple):
    """`levers` are best first, and None if they were not tried."""

    workload: Workload
    plan: Plan
    bounds: Bounds
    recorded: Figures | None
    replays: Sequence[Replay]
    effect: Effect | None
    levers: Sequence[tuple[Lever, Effect]] | None
    explanations: Sequence[str]


def _affordable_replays(workload: Workload) -> int:
    return _BUDGET // (sum(task.subtasks or 1 for task in workload.tasks) or 1)


def usual_policies(workload: Workload, first: str) -> tuple[str, ...]:
    """One policy without pending slots is enough to show what they are worth."""
    left_out = "no-pending" if first == "current-pmu" else "current-pmu"
    usual = tuple(dict.fromkeys([first, *(name for name in EVERY_POLICY if name != left_out)]))
    return usual if _affordable_replays(workload) >= len(usual) else usual[:1]


def usual_orders(workload: Workload, policies: int) -> int:
    return max(1, min(USUAL_ORDERS, _affordable_replays(workload) // policies))


def run_study(workload: Workload, plan: Plan) -> Study:
    recorded, effect, explanations = None, None, []
    if real := workload.recording:
        recorded = measure(workload, real.machine, real.executions, real.has_send_times)
    replays = [_replay(workload, policy, plan) for policy in plan.policies]
    if plan.reference:
        before = _replay(plan.reference, plan.policies[0], plan)
        effect = _effect(before, replays[0])
        is_longer = replays[0].figures.makespan > before.figures.makespan
        if is_longer and _costs_no_more(workload, plan.reference):
            cause = _why_longer(workload, replays[0], plan.reference, before)
            explanations.append(f"The change makes the run longer, though it adds no cost. {cause}")
    elif plan.detected and plan.detected.policy == plan.policies[0]:
        explanations += _against_recording(workload, replays[0])
    levers = None
    if plan.levers or (plan.levers is None and _affordable_replays(workload) >= _USUAL_LEVERS):
        levers = _try_levers(workload, plan, replays, explanations)
    return Study(workload, plan, bounds(workload), recorded, replays, effect, levers, explanations)


def _replay(workload: Workload, policy: str, plan: Plan) -> Replay:
    runs = (checked_run(workload, Setup(policy, plan.peer_lag, seed)) for seed in plan.seeds)
    first = next(runs)
    makespans = [makespan(first), *map(makespan, runs)]
    shown = plan.seeds[makespans.index(median_low(makespans)) if plan.shows_median else 0]
    run = first
    if shown != plan.seeds[0]:  # Running it again costs less than keeping every run.
        run = checked_run(workload, Setup(policy, plan.peer_lag, shown))
    return Replay(policy, shown, run, measure(workload, workload.machine, run), makespans)


def checked_run(workload: Workload, setup: Setup) -> list[Execution]:
    run = simulate(workload, setup)
    if fault := next(violations(workload, run), None):
        raise InputError(
            Location(workload.source),
            f"the replay under {setup.policy} with seed {setup.seed} failed its check: {fault}. "
            "This is a fault in ptosched; please report it with this input",
        )
    return run


def _effect(before: Replay, after: Replay) -> Effect:
    seeds = min(len(before.makespans), len(after.makespans))
    old, new = before.makespans[:seeds], after.makespans[:seeds]
    return Effect(fmean(old), fmean(new), max(new) < min(old) or min(new) > max(old))


def _try_levers(
    workload: Workload, plan: Plan, replays: Sequence[Replay], explanations: list[str]
) -> list[tuple[Lever, Effect]]:
    """Also explains the first that should help and does harm."""
    orders = max(1, min(_LEVER_ORDERS, _affordable_replays(workload) // _USUAL_LEVERS))
    plan, base = plan._replace(seeds=plan.seeds[:orders], shows_median=False), replays[0]
    base = base._replace(makespans=base.makespans[:orders])
    done = {replay.policy: replay for replay in replays}
    others = dict.fromkeys([*usual_policies(workload, base.policy), *done])
    levers = [
        *kernel_levers(workload, _KERNEL_LEVERS),
        *machine_levers(workload),
        *(Lever("policy", p, f"in place of {base.policy}", workload, p) for p in list(others)[1:]),
    ]
    tried, surprises = [], []
    for lever in levers:
        replay = done.get(lever.policy or "")
        replay = replay or _replay(lever.workload, lever.policy or base.policy, plan)
        effect = _effect(base, replay)
        tried.append((lever, effect))
        if lever.kind != "policy" and effect.is_clear and effect.change > 0:
            cause = _why_longer(lever.workload, replay, workload, base)
            surprises.append(f"The change to {lever.name} makes the run longer. {cause}")
    explanations += surprises[:1]
    return sorted(tried, key=lambda pair: pair[1].after)


def _costs_no_more(changed: Workload, reference: Workload) -> bool:
    pairs = list(zip(changed.tasks, reference.tasks, strict=True))
    return (
        changed.machine.clusters >= reference.machine.clusters
        and changed.machine.threads >= reference.machine.threads
        and all(new <= old for new, old in zip(changed.overheads, reference.overheads, strict=True))
        and all(sum(map(sum, new.durations)) <= sum(map(sum, old.durations)) for new, old in pairs)
        and all(new.sync_start <= old.sync_start for new, old in pairs)
    )


def _why_longer(changed: Workload, longer: Replay, reference: Workload, shorter: Replay) -> str:
    runs = Run(changed, changed.machine, longer.run), Run(reference, reference.machine, shorter.run)
    cause = f"After it, {where_time_is_lost(*runs, 'before')}."
    if changed.machine.clusters > reference.machine.clusters and changed.overheads.poll:
        cause += " With more clusters, each thread has more cores to poll."
    if not _effect(shorter, longer).is_clear:
        cause += " Another order of the threads changes the makespan by as much."
    return cause


def _against_recording(workload: Workload, replay: Replay) -> Iterator[str]:
    real = workload.recording
    recorded = makespan(real.executions) if real else 0
    error = replay.figures.makespan / recorded - 1 if recorded else 0.0
    if not real or abs(error) <= _EXPECTED_ERROR:
        return
    simulated = Run(workload, workload.machine, replay.run)
    measured = Run(workload, real.machine, real.executions)
    if not real.has_send_times:
        cause = "It has no send times, so its overheads are not known"
    elif error > 0:
        cause = f"In the replay, {where_time_is_lost(simulated, measured, 'in the recording')}"
    else:
        cause = f"In the recording, {where_time_is_lost(measured, simulated, 'in the replay')}"
    yield f"The replay is {error:+.1%} from the recording, so trust no smaller effect. {cause}."
