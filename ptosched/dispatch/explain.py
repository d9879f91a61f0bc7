"""Why one run of a workload is longer than another."""

from collections.abc import Sequence
from typing import NamedTuple

from ptosched.dispatch.metrics import by_core, makespan, ready_times
from ptosched.dispatch.model.machine import Machine, microseconds
from ptosched.dispatch.model.workload import Execution, Workload


class Run(NamedTuple):
    workload: Workload
    machine: Machine
    executions: Sequence[Execution]


def where_time_is_lost(longer: Run, shorter: Run, other: str) -> str:
    """An earlier start; or, of the chain of tasks that ends the run, whose wait has grown most.

    `other` names the shorter run, as in "in the recording".
    """
    lost = makespan(longer.executions) - makespan(shorter.executions)
    first, first_before = (min(one.start for one in run.executions) for run in (longer, shorter))
    end, end_before = (max(one.end for one in run.executions) for run in (longer, shorter))
    if 2 * (first_before - first) > lost:
        ending = f"{_us(abs(end - end_before))} {'later' if end > end_before else 'earlier'}"
        return (
            "the makespan counts from the first kernel's start, which is "
            f"{_us(first_before - first)} earlier than {other}, while the last kernel ends {ending}"
        )
    lasts, waits = _last_subtasks(longer), _waits(longer)
    earlier = _waits(shorter)
    chain = [task for task in _final_chain(longer, lasts) if task in earlier]
    task = max(chain, key=lambda task: waits[task] - earlier[task], default=None)
    if task is None or waits[task] <= earlier[task]:
        return "no task on the chain that ends the run waits longer, so another chain ends it"
    label = longer.workload.tasks[task].label
    return (
        f"{label}, on the chain that ends the run, waits {_us(waits[task])} once it is ready "
        f"({_us(earlier[task])} {other}): {_cause(longer, lasts[task], waits[task])}"
    )


def _us(nanoseconds: int) -> str:
    return f"{microseconds(nanoseconds):.2f} us"


def _last_subtasks(run: Run) -> dict[int, Execution]:
    return {one.task: one for one in sorted(run.executions, key=lambda one: one.end)}


def _waits(run: Run) -> dict[int, int]:
    """By task: from its being ready to the start of the subtask that ends last."""
    ready = ready_times(run.workload, run.executions)
    return {task: max(0, one.start - ready[task]) for task, one in _last_subtasks(run).items()}


def _final_chain(run: Run, lasts: dict[int, Execution]) -> list[int]:
    """From the task that ends last, back through the producer that each waited for longest."""
    ends = ready_times(run.workload, run.executions)  # which is when a dummy ends
    for task, one in lasts.items():
        ends[task] = one.end
    chain: list[int] = []
    candidates: Sequence[int] = list(lasts)
    while candidates:
        chain.append(max(candidates, key=ends.__getitem__))
        candidates = run.workload.tasks[chain[-1]].after
    return [task for task in chain if task in lasts]


def _cause(run: Run, late: Execution, wait: int) -> str:
    visits, machine = by_core(run.executions), run.machine
    position = visits[late.core].index(late)
    ahead = visits[late.core][position - 1] if position else None
    if not ahead or ahead.end <= late.start - wait:
        if late.start - wait == run.workload.tasks[late.task].submit:
            return "its core is free, but it has yet to be wired into the graph and sent"
        return "its core is free, but the threads are polling, retiring and sending other work"
    label = run.workload.tasks[ahead.task].label
    if late.sent >= ahead.end:
        return f"other work gets the cores first, and core {late.core} runs {label}"
    cause = f"it is parked behind {label} on core {late.core}, and pending work never moves"
    alike = (c for c in range(machine.cores) if machine.type_of(c) == machine.type_of(late.core))
    for core in alike:
        if not any(one.sent < ahead.end <= one.end for one in visits.get(core, ())):
            return f"{cause}, though core {core} is idle by then"
    return cause
