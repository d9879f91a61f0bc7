"""Is a run legal? Decided from the input and the list of executions alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ptosched.dispatch.model.machine import Machine, microseconds
from ptosched.dispatch.model.workload import Execution, Shape, Task, Workload


def violations(workload: Workload, run: Sequence[Execution]) -> Iterator[str]:
    by_task: list[list[Execution]] = [[] for _ in workload.tasks]
    for execution in run:
        by_task[execution.task].append(execution)
    for task, executions in zip(workload.tasks, by_task, strict=True):
        for fault in _task_faults(task, workload.machine, executions):
            yield f"{task.id} {fault}"
    yield from _order_faults(workload, by_task)
    yield from _overlaps(workload, run)


def _task_faults(task: Task, machine: Machine, executions: Sequence[Execution]) -> Iterator[str]:
    wanted = [(block, part) for block in range(task.blocks) for part in range(len(task.mask))]
    if sorted((execution.block, execution.part) for execution in executions) != wanted:
        yield f"did not run each of its {len(wanted)} subtasks once"
        return
    is_mix = task.shape is Shape.MIX
    clusters: dict[int, int] = {}
    for _, block, part, core, sent, start, end in executions:
        slot, needed = machine.slot_of(core), task.mask[part]
        fits = slot is needed if is_mix else slot.core_type == needed.core_type
        if not (fits and 0 <= core < machine.cores):
            yield f"ran its {needed.name} kernel on core {core}"
        if clusters.setdefault(block, machine.cluster_of(core)) != machine.cluster_of(core):
            yield f"ran block {block} on two clusters"
        if end - start != task.durations[block][part]:
            yield f"ran block {block} for the wrong time"
        if not task.submit <= sent <= start:
            yield f"ran block {block} before it was submitted and sent"
    if task.starts_together and len({execution.start for execution in executions}) > 1:
        yield "is sync_start, but its blocks did not start together"


def _order_faults(workload: Workload, by_task: Sequence[Sequence[Execution]]) -> Iterator[str]:
    ends = [0] * len(workload.tasks)
    for index in workload.topological_order:
        task, executions = workload.tasks[index], by_task[index]
        first_start = min((execution.start for execution in executions), default=None)
        for producer in task.after:
            if first_start is not None and first_start < ends[producer]:
                yield f"{task.id} started before {workload.tasks[producer].id} was complete"
        # A dummy has no executions, and passes on what it waited for.
        waited_for = [task.submit, *(ends[producer] for producer in task.after)]
        ends[index] = max(waited_for + [execution.end for execution in executions])


def _overlaps(workload: Workload, run: Sequence[Execution]) -> Iterator[str]:
    by_core: defaultdict[int, list[Execution]] = defaultdict(list)
    for execution in run:
        by_core[execution.core].append(execution)
    for core, executions in by_core.items():
        executions.sort(key=lambda execution: (execution.start, execution.end, execution.sent))
        for first, third in zip(executions, executions[2:], strict=False):
            if third.sent < first.end:
                yield f"core {core} held three subtasks at {microseconds(third.sent)} us"
        for first, second in pairwise(executions):
            if second.start < first.end:
                both = " and ".join(workload.tasks[one.task].id for one in (first, second))
                yield f"core {core} ran {both} at once, at {microseconds(second.start)} us"
