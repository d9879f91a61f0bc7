"""Figures of a run, the same for a recording and a replay, and bounds that no run can beat."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ptosched.dispatch.model.machine import CORES_PER_CLUSTER, Machine
from ptosched.dispatch.model.workload import CORE_SHAPES, Execution, Shape, Workload


class Waiting(NamedTuple):
    """From a task's being ready to the start of each of its subtasks."""

    mean: float
    longest: int


class Figures(NamedTuple):
    makespan: int  # first start to last end
    use: Mapping[str, float]  # by core type: the share of the makespan spent in kernels
    waiting: Mapping[Shape, Waiting]  # for the shapes that ran
    parked: Mapping[str, int] | None  # by core type, in core time; None without send times


class Bounds(NamedTuple):
    """Both leave out overheads and submit times."""

    critical_path: int
    critical_tasks: Sequence[int]
    work: int
    busiest_type: str


class Level(NamedTuple):
    """From `time` on, so many ready subtasks of a type sit in pending slots while as many idle."""

    time: int
    parked: int


def makespan(run: Sequence[Execution]) -> int:
    if not run:
        return 0
    return max(execution.end for execution in run) - min(execution.start for execution in run)


def by_core(run: Sequence[Execution]) -> dict[int, list[Execution]]:
    """Each core's subtasks, in order."""
    visits: dict[int, list[Execution]] = {}
    for execution in sorted(run, key=lambda execution: (execution.start, execution.end)):
        visits.setdefault(execution.core, []).append(execution)
    return visits


def measure(
    workload: Workload, machine: Machine, run: Sequence[Execution], has_send_times: bool = True
) -> Figures:
    length, ready = makespan(run), ready_times(workload, run)
    shapes = [task.shape for task in workload.tasks]
    busy: Counter[str] = Counter()
    waits: dict[Shape, list[int]] = {shape: [] for shape in CORE_SHAPES}
    for execution in run:
        busy[machine.type_of(execution.core)] += execution.end - execution.start
        waits[shapes[execution.task]].append(max(0, execution.start - ready[execution.task]))
    use = {
        kind: busy[kind] / (length * machine.clusters * count) if length else 0.0
        for kind, count in CORES_PER_CLUSTER.items()
    }
    waiting = {
        shape: Waiting(sum(times) / len(times), max(times))
        for shape, times in waits.items()
        if times
    }
    parked = {kind: _area(parked_levels(machine, run, ready, kind)) for kind in CORES_PER_CLUSTER}
    return Figures(length, use, waiting, parked if has_send_times else None)


def ready_times(workload: Workload, run: Sequence[Execution]) -> list[int]:
    """When each task had been submitted and all its producers' kernels had ended."""
    ready = [task.submit for task in workload.tasks]
    ends = [0] * len(ready)
    for execution in run:
        ends[execution.task] = max(ends[execution.task], execution.end)
    for index in workload.topological_order:
        for producer in workload.tasks[index].after:
            ready[index] = max(ready[index], ready[producer], ends[producer])
    return ready


def parked_levels(
    machine: Machine, run: Sequence[Execution], ready: Sequence[int], core_type: str
) -> Iterator[Level]:
    """A core counts as idle while it holds no subtask, running or pending."""
    visits = by_core([one for one in run if machine.type_of(one.core) == core_type])
    more_parked: defaultdict[int, int] = defaultdict(int)  # by time
    more_idle: defaultdict[int, int] = defaultdict(int)
    for executions in visits.values():
        free_at = 0
        for execution in executions:
            parked_at = max(execution.sent, ready[execution.task])
            if parked_at < free_at:
                more_parked[parked_at] += 1
                more_parked[free_at] -= 1
            more_idle[max(execution.sent, free_at)] -= 1
            more_idle[execution.end] += 1
            free_at = execution.end
    parked, idle, level = 0, machine.clusters * CORES_PER_CLUSTER[core_type], 0
    for time in sorted(more_parked.keys() | more_idle.keys()):
        parked += more_parked.get(time, 0)
        idle += more_idle.get(time, 0)
        if min(parked, idle) != level:
            level = min(parked, idle)
            yield Level(time, level)


def _area(levels: Iterator[Level]) -> int:
    return sum(level.parked * (after.time - level.time) for level, after in pairwise(levels))


def bounds(workload: Workload) -> Bounds:
    tasks, machine = workload.tasks, workload.machine
    ends = [0] * len(tasks)
    work: Counter[str] = Counter()
    for index in workload.topological_order:
        task = tasks[index]
        start = max((ends[producer] for producer in task.after), default=0)
        ends[index] = start + max(map(max, task.durations), default=0)
        for part, slot in enumerate(task.mask):
            work[slot.core_type] += sum(block[part] for block in task.durations)

    path: list[int] = []
    candidates: Sequence[int] = range(len(tasks))
    while candidates:
        path.append(max(candidates, key=ends.__getitem__))
        candidates = tasks[path[-1]].after
    kernels = [index for index in reversed(path) if tasks[index].blocks]

    spans = {kind: work[kind] // (machine.clusters * n) for kind, n in CORES_PER_CLUSTER.items()}
    busiest = max(spans, key=spans.__getitem__)
    return Bounds(max(ends, default=0), kernels, spans[busiest], busiest)
