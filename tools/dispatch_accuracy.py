"""How far replays are from the runs that they replay: python tools/dispatch_accuracy.py RUN...

Each RUN is a recording's folder. Records in clock ticks are also cut down to each coarser level.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ptosched.dispatch.metrics import makespan
from ptosched.dispatch.model.workload import Workload
from ptosched.dispatch.read.load import load
from ptosched.dispatch.study import EVERY_POLICY, USUAL_ORDERS, Plan, run_study
from ptosched.ir.diagnostics import Log

_ADDED_BY_LEVEL = {
    4: ("aicpu_orchestrator_phases",),
    3: ("aicpu_scheduler_phases", "scheduler_records"),
    2: ("aicpu_tasks", "scheduler_tasks"),
}


def _versions(folder: str) -> Iterator[tuple[str, Workload]]:
    whole = load(folder, Log())
    yield "as recorded", whole
    path = Path(whole.source)
    records = json.loads(path.read_bytes())
    if "aicore_tasks" not in records:
        return
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(path.with_name("deps.json"), Path(scratch, "deps.json"))
        for level, keys in _ADDED_BY_LEVEL.items():
            records = {key: value for key, value in records.items() if key not in keys}
            Path(scratch, path.name).write_text(json.dumps(records))
            yield f"cut to level {level - 1}", load(scratch, Log())


def _errors(workload: Workload, recorded: int) -> Iterator[str]:
    for replay in run_study(workload, Plan(EVERY_POLICY, range(USUAL_ORDERS))).replays:
        times = replay.figures.makespan, replay.fastest, replay.slowest
        yield "{:+.1%} ({:+.1%} to {:+.1%})".format(*(time / recorded - 1 for time in times))


def main(folders: list[str]) -> None:
    print("| Run | Detail | Recorded, us |", " | ".join(EVERY_POLICY), "|")
    print("|---" * (3 + len(EVERY_POLICY)) + "|")
    for folder in folders:
        for detail, workload in _versions(folder):
            if workload.recording is None:
                sys.exit(f"{folder} is a graph, not a recording")
            recorded = makespan(workload.recording.executions)
            cells = [Path(folder).name, detail, f"{recorded / 1000:.2f}"]
            print("|", " | ".join([*cells, *_errors(workload, recorded)]), "|")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
