"""Count the flags that the report explains by a hazard that does not need them.

Each kernel gets its flags from --insert-sync. An explanation is confirmed if, with that one flag
taken out of the runs, the two ops that it names race.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ptosched.check.sync.flag_usage import FlagUsage, Hazard, UsageLog
from ptosched.check.sync.happens_before import Replay
from ptosched.check.sync.hazards import Rules
from ptosched.check.sync.run.trace import Signalled, TripStart
from ptosched.check.sync.verdict import Verdict
from ptosched.ir.source import Source
from ptosched.passes.sync.check import functions_to_check
from ptosched.passes.sync.synchronise import synchronise_and_check, wants_flags
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module


def races_without(verdict: Verdict, flag: FlagUsage, hazard: Hazard) -> bool:
    ends, (earlier, later, trace) = {*flag.sets, *flag.waits}, hazard
    # Decisions count events, so each one that goes leaves another in its place.
    events = [
        TripStart(event.op) if isinstance(event, Signalled) and event.op in ends else event
        for event in trace.events
    ]
    rules = Rules(verdict.program)
    rules.mends = False
    replay = Replay(replace(trace, events=events), rules, UsageLog(), later.issue.core)
    return ("race", later.issue.step.op, earlier.issue.step.op) in replay.findings


def count(path: Path) -> Counter[str]:
    kernel = Kernel(Module(Source(str(path), path.read_text(encoding="utf-8"))))
    bare = [function for function in kernel.module.functions if wants_flags(kernel, function)]
    counts: Counter[str] = Counter()
    for verdict in synchronise_and_check(
        kernel, bare, functions_to_check(kernel)
    ).verdicts.values():
        for flag in verdict.flags:
            if flag.hazard is None:
                counts["unexplained"] += 1
            elif races_without(verdict, flag, flag.hazard):
                counts["confirmed"] += 1
            else:
                counts["not confirmed"] += 1
                print(f"{path}:{verdict.program.kernel.module.line(flag.waits[0])}: not confirmed")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of tile kernels that have addresses")
    parser.add_argument("--every", type=int, default=1, help="take only every so many")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.pto"))[:: arguments.every]
    counts = sum(map(count, paths), Counter[str]())
    print(f"{len(paths)} kernels, {counts.total()} flags:", dict(counts))


if __name__ == "__main__":
    main()
