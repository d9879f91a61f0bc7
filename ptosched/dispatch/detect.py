"""Which policy a recording ran under. No file names it, and no makespan is looked at here."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ptosched.dispatch.metrics import by_core
from ptosched.dispatch.model.workload import Execution, Recording, Shape, Workload
from ptosched.dispatch.sim.runtime import Setup
from ptosched.dispatch.sim.thread import simulate

_FEWEST_CASES = 3  # threads race, so one or two prove nothing
_LONG_IDLE = 20_000  # nanoseconds: several times what a busy thread takes to see a finish


class Detected(NamedTuple):
    policy: str
    evidence: Sequence[str]


def detect_policy(workload: Workload) -> Detected | None:
    """`workload` is as it was read. A graph has no policy of its own."""
    if not (recording := workload.recording):
        return None
    is_current, why = recording.revision
    policy = "current" if is_current else "mix-strict"
    if not recording.has_send_times:
        return Detected(policy, [why])
    pending = _sent_to_pending_slots(recording.executions)
    if not pending:
        expected = len(_sent_to_pending_slots(simulate(workload, Setup(policy))))
        if expected >= _FEWEST_CASES:
            unused = f"it never used a pending slot, where {policy} would {expected:,} times"
            return Detected("current-pmu" if is_current else "no-pending", [why, unused])
    elif not is_current:
        careless = _count_past_idle_peers(workload, recording, pending)
        if careless >= max(_FEWEST_CASES, len(pending) / 10):
            ignored = f"{careless:,} subtasks went to pending slots while a peer's core stood idle"
            return Detected("shape-outer", [why, ignored])
    return Detected(policy, [why])


def _sent_to_pending_slots(run: Sequence[Execution]) -> list[Execution]:
    pairs = (pair for visits in by_core(run).values() for pair in pairwise(visits))
    return [second for first, second in pairs if second.sent < first.end]


def _count_past_idle_peers(
    workload: Workload, recording: Recording, pending: Sequence[Execution]
) -> int:
    """The later policies leave a pending slot empty while a peer has an idle core of that type."""
    machine, visits = recording.machine, by_core(recording.executions)
    sent = defaultdict(list, {core: [one.sent for one in its] for core, its in visits.items()})

    def stands_idle(core: int, time: int) -> bool:
        before = bisect_right(sent[core], time)
        return not before or visits[core][before - 1].end < time - _LONG_IDLE

    return sum(
        any(
            stands_idle(core, one.sent)
            for core in range(machine.cores)
            if machine.type_of(core) == machine.type_of(one.core)
            and machine.thread_of(core) != machine.thread_of(one.core)
        )
        for one in pending
        if workload.tasks[one.task].shape is not Shape.MIX
    )
