"""What the user asks to be different from the input, and whether the result can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ptosched.dispatch.model.machine import CORES_PER_CLUSTER, PLATFORMS, Machine, whole_device
from ptosched.dispatch.model.workload import Shape, Workload, some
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
        tasks = list(workload.tasks)
        for index in _named(workload, self.sync_start, "--sync-start"):
            tasks[index] = tasks[index]._replace(sync_start=True)
        for index in _named(workload, self.early_dispatch, "--early-dispatch"):
            tasks[index] = tasks[index]._replace(early_dispatch=True)
        machine = self._machine(workload.machine)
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
        _point_out_drains(changed, log)
        return changed

    def _machine(self, given: Machine) -> Machine:
        base = whole_device(self.platform) if self.platform else given
        return Machine(base.platform, self.clusters or base.clusters, self.threads or base.threads)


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


def _reject_what_cannot_fit(workload: Workload) -> None:
    clusters = workload.machine.clusters
    for index, task in enumerate(workload.tasks):
        is_aiv = task.starts_together and task.shape is Shape.AIV
        room = clusters * CORES_PER_CLUSTER["aiv"] if is_aiv else clusters
        if task.starts_together and task.blocks > room:
            raise InputError(
                workload.locate(index),
                f"sync_start task {task.label} cannot fit: its {task.blocks} blocks must start "
                f"together, and the machine has room for {room} {task.shape.name} blocks",
            )


def _point_out_drains(workload: Workload, log: Log) -> None:
    tasks, drained = workload.tasks, workload.recording.drained if workload.recording else ()
    if names := [tasks[index].id for index in drained if not tasks[index].sync_start]:
        message = f"a drain sent {some(names)}, which suggests sync_start; see --sync-start"
        log.remark(Location(workload.source), message)
