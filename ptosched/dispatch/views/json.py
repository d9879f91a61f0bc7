"""The report for scripts. docs/dispatch.md describes its keys, which later releases must keep."""

import json

from ptosched.dispatch.machine import microseconds
from ptosched.dispatch.metrics import Figures
from ptosched.dispatch.study import Replay, Study

VERSION = 1
_SHARE_DIGITS = 4


def render(study: Study) -> str:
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
    }
    return json.dumps(report, indent=2) + "\n"


def _replay(replay: Replay) -> dict[str, object]:
    return {
        "policy": replay.policy,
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
