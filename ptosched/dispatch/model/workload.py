"""What there is to run, and the record of a subtask that ran."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

from ptosched.dispatch.model.machine import Machine, Overheads, Slot
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Location

MAX_SUBTASKS = 1_000_000
TOO_MANY_SUBTASKS = f"more than the limit of {MAX_SUBTASKS:,} subtasks"
MAX_MICROSECONDS = 10**10
_CYCLE_TASKS_SHOWN = 12
_TASKS_SHOWN = 4

OverheadSource = Literal["given", "measured", "published"]


def some(names: Sequence[str]) -> str:
    """Tasks, for a message."""
    rest = len(names) - _TASKS_SHOWN
    return ", ".join(names[:_TASKS_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


class Shape(IntEnum):
    AIC = 0
    AIV = 1
    MIX = 2
    DUMMY = 3


CORE_SHAPES = (Shape.AIC, Shape.AIV, Shape.MIX)


class Task(NamedTuple):
    id: str
    kernel: str  # may be empty; the kernels of a MIX task are joined by "+"
    mask: tuple[Slot, ...]  # the active cores, in order
    durations: Sequence[tuple[int, ...]]  # per block, per active core; a dummy has no blocks
    after: tuple[int, ...] = ()  # indices of the producers, each once
    submit: int = 0
    sync_start: bool = False
    early_dispatch: bool = False  # as a producer: its consumers may be staged early

    @property
    def shape(self) -> Shape:
        if len(self.mask) == 1:
            return Shape.AIC if self.mask[0] is Slot.AIC else Shape.AIV
        return Shape.MIX if self.mask else Shape.DUMMY

    @property
    def blocks(self) -> int:
        return len(self.durations)

    @property
    def subtasks(self) -> int:
        return self.blocks * len(self.mask)

    @property
    def starts_together(self) -> bool:
        """The runtime ignores `sync_start` on a single block."""
        return self.sync_start and self.blocks > 1

    @property
    def names(self) -> tuple[str, ...]:
        """What a user may call it: its id, or one of its kernels."""
        return self.id, self.kernel, *self.kernel.split("+")

    @property
    def label(self) -> str:
        return f"{self.kernel}({self.id})" if self.kernel else self.id


class Execution(NamedTuple):
    """One subtask of a run, recorded or replayed."""

    task: int
    block: int
    part: int  # an index into the task's mask
    core: int
    sent: int
    start: int
    end: int


class Revision(NamedTuple):
    """Whether the runtime is of July 2026 or later, and what in the files tells."""

    is_current: bool
    evidence: str


class Recording(NamedTuple):
    """The run that really happened."""

    executions: Sequence[Execution]
    has_send_times: bool  # if not, each execution's `sent` is its start
    machine: Machine
    drained: tuple[int, ...]  # tasks sent during a drain, and so sync_start
    revision: Revision


@dataclass(frozen=True)
class Workload:
    source: str
    tasks: Sequence[Task]
    machine: Machine
    overheads: Overheads
    overhead_sources: Mapping[str, OverheadSource]  # an overhead without one is zero
    locate: Callable[[int], Location]  # where the input describes a task
    recording: Recording | None = None

    @property
    def subtasks(self) -> int:
        return sum(task.subtasks for task in self.tasks)

    @cached_property
    def consumers(self) -> list[list[int]]:
        consumers: list[list[int]] = [[] for _ in self.tasks]
        for index, task in enumerate(self.tasks):
            for producer in task.after:
                consumers[producer].append(index)
        return consumers

    @cached_property
    def topological_order(self) -> list[int]:
        """Producers before consumers. Tasks on or behind a cycle are left out."""
        waiting = [len(task.after) for task in self.tasks]
        order = [index for index, count in enumerate(waiting) if not count]
        for index in order:
            for consumer in self.consumers[index]:
                waiting[consumer] -= 1
                if not waiting[consumer]:
                    order.append(consumer)
        return order

    def reject_cycles(self) -> None:
        waiting = set(range(len(self.tasks))).difference(self.topological_order)
        if not waiting:
            return
        # Each task left over waits for another one left over, so walking back must repeat one.
        steps: dict[int, int] = {}
        index = min(waiting)
        while index not in steps:
            steps[index] = len(steps)
            index = next(producer for producer in self.tasks[index].after if producer in waiting)
        names = [self.tasks[member].id for member in list(steps)[steps[index] :]]
        if len(names) > _CYCLE_TASKS_SHOWN:
            names[_CYCLE_TASKS_SHOWN:] = ["..."]
        chain = " after ".join([*names, names[0]])
        raise InputError(self.locate(index), f"the dependencies form a cycle: {chain}")
