"""A study for other programs. docs/dispatch.md describes the JSON keys, which must be kept."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from ptosched.dispatch.metrics import Figures, parked_levels, ready_times
from ptosched.dispatch.model.machine import CORES_PER_CLUSTER, Machine, microseconds
from ptosched.dispatch.model.workload import Execution, Workload
from ptosched.dispatch.study import Effect, Replay, Study
from ptosched.report.perfetto import Arrow, Sample, Slice, Timeline, document

VERSION = 1
_SHARE_DIGITS = 4


def as_json(study: Study) -> str:
    workload, bounds, first = study.workload, study.bounds, study.replays[0]
    recorded = None
    if workload.recording and study.recorded:
        recorded = {"machine": workload.recording.machine._asdict(), **_figures(study.recorded)}
    report = {
        "version": VERSION,
        "input": workload.source,
        "policy": first.policy,
        "makespan_us": microseconds(first.figures.makespan),
        "tasks": len(workload.tasks),
        "subtasks": workload.subtasks,
        "machine": workload.machine._asdict(),
        "seeds": list(study.plan.seeds),
        "peer_lag_us": microseconds(study.plan.peer_lag),
        "overheads_us": {
            name: microseconds(cost) for name, cost in workload.overheads._asdict().items()
        },
        "overhead_sources": dict(workload.overhead_sources),
        "bounds": {
            "critical_path_us": microseconds(bounds.critical_path),
            "critical_path": [workload.tasks[index].id for index in bounds.critical_tasks],
            "work_us": microseconds(bounds.work),
            "work_core_type": bounds.busiest_type,
        },
        "recorded": recorded,
        "replays": [_replay(replay) for replay in study.replays],
        "detected_policy": study.plan.detected and study.plan.detected._asdict(),
        "factors": study.plan.factors,
        "effect": study.effect and _effect(study.effect),
        "levers": [
            {"kind": lever.kind, "name": lever.name, "description": lever.change, **_effect(effect)}
            for lever, effect in study.levers or ()
        ],
        "explanations": study.explanations,
    }
    return json.dumps(report, indent=2) + "\n"


def _effect(effect: Effect) -> dict[str, object]:
    return {
        "before_us": microseconds(effect.before),
        "makespan_us": microseconds(effect.after),
        "change": round(effect.change, _SHARE_DIGITS),
        "clear": effect.is_clear,
    }


def _replay(replay: Replay) -> dict[str, object]:
    return {
        "policy": replay.policy,
        "seed": replay.seed,
        "fastest_us": microseconds(replay.fastest),
        "slowest_us": microseconds(replay.slowest),
        **_figures(replay.figures),
    }


def _figures(figures: Figures) -> dict[str, object]:
    parked = {kind: microseconds(time) for kind, time in (figures.parked or {}).items()}
    return {
        "makespan_us": microseconds(figures.makespan),
        "use": {kind: round(share, _SHARE_DIGITS) for kind, share in figures.use.items()},
        "waiting_us": {
            shape.name.lower(): {"mean": microseconds(mean), "longest": microseconds(longest)}
            for shape, (mean, longest) in figures.waiting.items()
        },
        "parked_us": parked or None,
    }


# A Perfetto trace: the recorded run and each replay on one time axis, with a track a core.


def as_trace(study: Study) -> str:
    return document(_timelines(study))


def _timelines(study: Study) -> Iterator[Timeline]:
    workload = study.workload
    if real := workload.recording:
        yield _timeline("recorded", workload, real.machine, real.executions)
    for replay in study.replays:
        yield _timeline(f"{replay.policy} (simulated)", workload, workload.machine, replay.run)


def _timeline(
    title: str, workload: Workload, machine: Machine, run: Sequence[Execution]
) -> Timeline:
    ready, digits = ready_times(workload, run), len(str(machine.cores - 1))
    slices = [
        Slice(
            f"{machine.type_of(core).upper()}_{core:0{digits}}",
            workload.tasks[task].label,
            microseconds(start),
            microseconds(end - start),
            {
                "task": workload.tasks[task].id,
                "block": block,
                "cluster": machine.cluster_of(core),
                "thread": machine.thread_of(core),
                "ready_us": microseconds(ready[task]),
                "sent_us": microseconds(sent),
            },
        )
        for task, block, _, core, sent, start, end in run
    ]
    samples = list(_counters(machine, run, ready))
    return Timeline(title, slices, samples, list(_arrows(workload, run)))


def _counters(machine: Machine, run: Sequence[Execution], ready: Sequence[int]) -> Iterator[Sample]:
    for kind in CORES_PER_CLUSTER:
        more_busy: Counter[int] = Counter()  # by time
        for execution in run:
            if machine.type_of(execution.core) == kind:
                more_busy[execution.start] += 1
                more_busy[execution.end] -= 1
        busy = 0
        for time, change in sorted(more_busy.items()):
            busy += change
            yield Sample(f"{kind.upper()} busy", microseconds(time), busy)
        for time, parked in parked_levels(machine, run, ready, kind):
            yield Sample(f"{kind.upper()} parked", microseconds(time), parked)


def _arrows(workload: Workload, run: Sequence[Execution]) -> Iterator[Arrow]:
    """Only from the producer that a task waited for longest: every edge would hide the bars."""
    first: dict[int, int] = {}  # by task, an index into the run
    last: dict[int, int] = {}
    for index, execution in enumerate(run):
        if execution.start < run[first.setdefault(execution.task, index)].start:
            first[execution.task] = index
        if execution.end > run[last.setdefault(execution.task, index)].end:
            last[execution.task] = index
    for task in workload.topological_order:
        ends = [last[producer] for producer in workload.tasks[task].after if producer in last]
        if not ends:
            continue
        latest = max(ends, key=lambda index: run[index].end)
        if task in first:
            yield Arrow("dependency", latest, first[task])
        else:
            last[task] = latest  # a dummy stands for what it waited for
