"""What the user asks to be different from the input, and whether the result can run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ptosched.dispatch.model.machine import CORES_PER_CLUSTER, PLATFORMS, Machine, whole_device
from ptosched.dispatch.model.workload import Shape, Task, Workload, some
from ptosched.dispatch.read.capture import as_shown
from ptosched.dispatch.read.document import suggestion
from ptosched.ir.diagnostics import InputError, Log
from ptosched.ir.source import Location


@dataclass(frozen=True)
class Changes:
    platform: str | None = None
    clusters: int | None = None
    threads: int | None = None
    overheads: Mapping[str, int] = field(default_factory=dict)
    sync_start: Sequence[str] = ()
    early_dispatch: Sequence[str] = ()

    def apply(self, workload: Workload, log: Log) -> Workload:
        """Also flags the tasks that the recording shows to be `sync_start`."""
        tasks, machine = list(workload.tasks), self._machine(workload.machine)
        for index in _drained(workload, machine, log):
            tasks[index] = tasks[index]._replace(sync_start=True)
        for index in _named(workload, self.sync_start, "--sync-start"):
            tasks[index] = tasks[index]._replace(sync_start=True)
        for index in _named(workload, self.early_dispatch, "--early-dispatch"):
            tasks[index] = tasks[index]._replace(early_dispatch=True)
        if machine != workload.machine:
            _warn_if_imaginary(machine, Location(workload.source), log)
        changed = replace(
            workload,
            tasks=tasks,
            machine=machine,
            overheads=workload.overheads._replace(**self.overheads),
            overhead_sources={
                **workload.overhead_sources,
                **dict.fromkeys(self.overheads, "given"),
            },
        )
        _reject_what_cannot_fit(changed)
        return changed

    def _machine(self, given: Machine) -> Machine:
        base = whole_device(self.platform) if self.platform else given
        return Machine(base.platform, self.clusters or base.clusters, self.threads or base.threads)


def as_it_ran(workload: Workload) -> Workload:
    """With the flag on the tasks that the recording shows to be `sync_start`."""
    tasks = list(workload.tasks)
    for index in _drained(workload, workload.machine, Log()):
        tasks[index] = tasks[index]._replace(sync_start=True)
    return replace(workload, tasks=tasks)


def can_run(workload: Workload) -> bool:
    """A graph may need more clusters than it names."""
    together = (task for task in workload.tasks if task.starts_together)
    return all(task.blocks <= _room_for(task, workload.machine) for task in together)


def task_factors(
    workload: Workload, estimated: Mapping[str, float], given: Mapping[str, float]
) -> dict[int, float]:
    """By task. The kernels of a MIX task wait for each other, so the least gain counts."""
    factors = {}
    for index, task in enumerate(workload.tasks):
        kernels = (task.kernel or task.id).split("+")
        if any(kernel in estimated for kernel in kernels):
            factors[index] = max(estimated.get(kernel, 1.0) for kernel in kernels)
    chosen: dict[int, float] = {}
    for name, factor in given.items():
        for index in _named(workload, [name], "--scale"):
            chosen[index] = max(factor, chosen.get(index, 0.0))
    return factors | chosen


def by_name(workload: Workload, factors: Mapping[int, float]) -> dict[str, float]:
    """By kernel where all its tasks have one factor, and else by task; the largest change first."""
    tasks, of_kernel = workload.tasks, defaultdict[str, set[float | None]](set)
    for index, task in enumerate(tasks):
        of_kernel[task.kernel].add(factors.get(index))
    uniform = {kernel for kernel, its in of_kernel.items() if kernel and len(its) == 1}
    named, weights = {}, defaultdict[str, float](float)
    for index, factor in factors.items():
        name = tasks[index].kernel if tasks[index].kernel in uniform else tasks[index].id
        named[name] = factor
        weights[name] += abs(1 - factor) * sum(map(sum, tasks[index].durations))
    return {name: named[name] for name in sorted(named, key=lambda name: -weights[name])}


def scaled(workload: Workload, factors: Mapping[int, float]) -> Workload:
    tasks = list(workload.tasks)
    for index, factor in factors.items():
        blocks = [tuple(round(time * factor) for time in block) for block in tasks[index].durations]
        tasks[index] = tasks[index]._replace(durations=blocks)
    return replace(workload, tasks=tasks)


def _named(workload: Workload, lists: Sequence[str], option: str) -> list[int]:
    if not lists:
        return []
    known: dict[str, list[int]] = {}
    for index, task in enumerate(workload.tasks):
        for name in filter(None, task.names):
            known.setdefault(name, []).append(index)
    indices = []
    for listed in lists:
        for name in [listed] if listed in known else map(str.strip, listed.split(",")):
            found = known.get(name) or (workload.recording and known.get(as_shown(name)))
            if not found:
                message = f"{option}: no task or kernel is called '{name}'{suggestion(name, known)}"
                raise InputError(Location(workload.source), message)
            indices += found
    return indices


def _warn_if_imaginary(machine: Machine, place: Location, log: Log) -> None:
    facts = PLATFORMS[machine.platform]
    for what, wanted, most in (
        ("clusters", machine.clusters, facts.clusters),
        ("scheduler threads", machine.threads, facts.max_threads),
    ):
        if wanted > most:
            log.warning(place, f"{machine.platform} has at most {most} {what}; replaying {wanted}")


def _room_for(task: Task, machine: Machine) -> int:
    """How many of its blocks can start together."""
    return machine.clusters * (CORES_PER_CLUSTER["aiv"] if task.shape is Shape.AIV else 1)


def _reject_what_cannot_fit(workload: Workload) -> None:
    for index, task in enumerate(workload.tasks):
        if task.starts_together and task.blocks > (room := _room_for(task, workload.machine)):
            raise InputError(
                workload.locate(index),
                f"sync_start task {task.label} cannot fit: its {task.blocks} blocks must start "
                f"together, and the machine has room for {room} {task.shape.name} blocks",
            )


def _drained(workload: Workload, machine: Machine, log: Log) -> list[int]:
    """Those of the tasks that a drain sent which fit the machine."""
    tasks, drained = workload.tasks, workload.recording.drained if workload.recording else ()
    fitting = [
        index for index in drained if tasks[index].blocks <= _room_for(tasks[index], machine)
    ]
    if names := [tasks[index].id for index in drained if index not in fitting]:
        message = (
            f"a drain sent {some(names)}, whose blocks start together and do not fit this machine; "
            "the replay starts them in turn, which a device would not"
        )
        log.warning(Location(workload.source), message)
    return fitting
