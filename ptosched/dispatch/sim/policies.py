"""The dispatch policies. Commits and pull requests are those of hw-native-sys/simpler."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple, Protocol

from ptosched.dispatch.model.workload import Shape


class Stage(Enum):
    IDLE = auto()  # fill idle cores
    PENDING = auto()  # fill the pending slots of busy cores


class Flush:
    """Move the thread's private buffers to the shared queues. Every pass also ends with one."""


class View(Protocol):
    """What a thread can see while it chooses its next step."""

    @property
    def single_core_shapes(self) -> tuple[Shape, Shape]: ...

    def mix_waits(self) -> bool: ...

    def peer_is_idle(self, shape: Shape) -> bool: ...


# Each step is carried out before the next is asked for, so the view is always up to date.
Steps = Iterator[tuple[Shape, Stage] | Flush]


def _shape_outer(view: View) -> Steps:
    for shape in (Shape.MIX, *view.single_core_shapes):
        yield shape, Stage.IDLE
        yield shape, Stage.PENDING


def _mix_strict(view: View) -> Steps:
    yield Shape.MIX, Stage.IDLE
    give_way = view.mix_waits()
    if not give_way:
        for shape in view.single_core_shapes:
            yield shape, Stage.IDLE
    yield Flush()
    if not view.peer_is_idle(Shape.MIX):
        yield Shape.MIX, Stage.PENDING
    if not give_way and not view.mix_waits():
        for shape in view.single_core_shapes:
            if not view.peer_is_idle(shape):
                yield shape, Stage.PENDING


def _no_pending(view: View) -> Steps:
    for step in _mix_strict(view):
        if isinstance(step, Flush):
            return
        yield step


class Policy(NamedTuple):
    """An order of steps, and which of the runtime's later changes come with it."""

    steps: Callable[[View], Steps]
    sends_batches: bool = False  # PR 989: a popped batch leaves together
    early_dispatch: bool = False  # PR 1079: consumers wait on their cores for their producers
    masked_mix: bool = False  # PRs 1097, 1308: MIX needs only the cores in its mask
    private_buffers: bool = True  # until PR 1245
    orchestrator_wires: bool = False  # PR 1263; before, thread 0 did
    sync_first: bool = False  # PR 1319: sync_start tasks have queues of their own, served first
    shared_drain: bool = False  # each thread sends its own share of a drained task
    shared_dummies: bool = False  # every thread completes dummies, not only thread 0
    dummies_per_turn: int = 16


_CURRENT = Policy(
    _mix_strict,
    sends_batches=True,
    early_dispatch=True,
    masked_mix=True,
    private_buffers=False,
    orchestrator_wires=True,
    sync_first=True,
    shared_drain=True,
    shared_dummies=True,
    dummies_per_turn=8,
)
POLICIES = {
    "shape-outer": Policy(_shape_outer),  # the parent of 44005586
    "mix-strict": Policy(_mix_strict),  # 44005586
    "current": _CURRENT,  # 6ebaf771
    # Those two with the PMU counters on.
    "no-pending": Policy(_no_pending),
    "current-pmu": _CURRENT._replace(steps=_no_pending, early_dispatch=False),
}
DEFAULT_POLICY = "mix-strict"
