"""Tasks on their way through the runtime, and the queues in which they wait."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from ptosched.dispatch.model.machine import Slot
from ptosched.dispatch.model.workload import CORE_SHAPES, Shape, Task


class Need(NamedTuple):
    """All that decides whether a task can be placed."""

    shape: Shape
    mask: tuple[Slot, ...]
    sync: bool


class Job:
    """A task, and how far it has come."""

    def __init__(self, index: int, task: Task) -> None:
        self.index = index
        self.task = task
        self.need = Need(task.shape, task.mask, task.starts_together)
        self.wired = False
        self.consumers: list[Job] = []  # in order of submission
        self.queue: Queue | None = None
        self.waiting = len(task.after)  # producers that are not complete
        self.unannounced = len(task.after)  # producers that do not yet allow early dispatch
        self.announced = False
        self.unclaimed = task.blocks
        self.unsent = self.unfinished = task.subtasks


class Queue:
    """A shared FIFO. It counts what its jobs need, so a thread can tell if looking is futile.

    `backlog` counts by shape, over all the queues that share it.
    """

    def __init__(self, backlog: list[int]) -> None:
        self._backlog = backlog
        self.jobs: OrderedDict[int, Job] = OrderedDict()
        self.needs: dict[Need, int] = {}

    def push(self, job: Job) -> None:
        self.jobs[job.index] = job
        self.needs[job.need] = self.needs.get(job.need, 0) + 1
        self._backlog[job.need.shape] += 1
        job.queue = self

    def extend(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.push(job)

    def remove(self, job: Job) -> None:
        del self.jobs[job.index]
        self.needs[job.need] -= 1
        if not self.needs[job.need]:
            del self.needs[job.need]
        self._backlog[job.need.shape] -= 1
        job.queue = None

    def pop(self, most: int) -> list[Job]:
        popped = []
        for _ in range(min(most, len(self.jobs))):
            job = next(iter(self.jobs.values()))
            self.remove(job)
            popped.append(job)
        return popped


class Tier:
    """A queue for each shape. A policy's steps run over one tier at a time."""

    def __init__(self, backlog: list[int]) -> None:
        self.queues = [Queue(backlog) for _ in CORE_SHAPES]

    def __bool__(self) -> bool:
        aic, aiv, mix = self.queues
        return bool(aic.jobs or aiv.jobs or mix.jobs)

    def push(self, job: Job) -> None:
        self.queues[job.need.shape].push(job)
