"""How far replays are from the runs that they replay: python tools/dispatch_accuracy.py RUN...

Each RUN is a recording's folder, and is replayed under the policy that it shows. The error is the
median over the seeds, with their range in brackets. Records in clock ticks are also cut down to
each coarser level.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ptosched.dispatch.changes import as_it_ran
from ptosched.dispatch.detect import detect_policy
from ptosched.dispatch.metrics import makespan
from ptosched.dispatch.model.workload import Workload
from ptosched.dispatch.read.load import load
from ptosched.dispatch.study import USUAL_ORDERS, Plan, run_study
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


def main(folders: list[str]) -> None:
    print("| Run | Detail | Policy | Recorded, us | Error |\n|---|---|---|---|---|")
    for folder in folders:
        for detail, given in _versions(folder):
            workload = as_it_ran(given)
            detected = detect_policy(workload)
            if workload.recording is None or detected is None:
                sys.exit(f"{folder} is a graph, not a recording")
            recorded = makespan(workload.recording.executions)
            plan = Plan([detected.policy], range(USUAL_ORDERS), shows_median=True)
            (replay,) = run_study(workload, plan).replays
            times = replay.figures.makespan, replay.fastest, replay.slowest
            error = "{:+.1%} ({:+.1%} to {:+.1%})".format(*(time / recorded - 1 for time in times))
            cells = [Path(folder).name, detail, detected.policy, f"{recorded / 1000:.2f}", error]
            print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
