"""Cores with their two slots, as the thread that owns them knows them."""

from bisect import insort
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from ptosched.dispatch.model.machine import Machine, Slot
from ptosched.dispatch.model.workload import Shape
from ptosched.dispatch.sim.clock import NEVER
from ptosched.dispatch.sim.policies import Stage
from ptosched.dispatch.sim.queues import Job, Need

_WHOLE_CLUSTER = tuple(Slot)
_POLLING_ORDER = attrgetter("bit")


@dataclass(slots=True)
class Subtask:
    job: Job
    block: int
    part: int
    core: "Core"
    sent: int = NEVER
    gated: bool = False  # sent early, to wait on its core
    core_ready: int = NEVER  # when its core could start it
    start: int = NEVER
    end: int = NEVER


class Core:
    def __init__(self, number: int, bit: int, notice: int) -> None:
        self.number = number
        self.bit = bit
        self.running: Subtask | None = None
        self.pending: Subtask | None = None
        self.acknowledged = False
        self.cold = True
        self.news_at = NEVER  # from when a poll of this core learns something
        self._notice = notice

    def expect_news(self) -> None:
        if not self.running:
            event = NEVER
        elif self.pending:
            # A finish shows only through the next acknowledgement, which a gated subtask may not
            # send until that very finish has been seen.
            event = self.running.end if self.pending.gated else self.pending.start
        else:
            event = self.running.end if self.acknowledged else self.running.start
        self.news_at = event + self._notice


def lowest_first(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class Pool:
    """One thread's cores. A set of cores is an integer, with a bit for each in polling order.

    A place for a block is a core, or for MIX a cluster, which goes by the bit of its AIC.
    """

    def __init__(self, machine: Machine, thread: int, notice: int, masked_mix: bool) -> None:
        clusters = range(thread, machine.clusters, machine.threads)
        numbers = [machine.core(cluster, slot) for cluster in clusters for slot in Slot]
        self._cores = [Core(number, 1 << at, notice) for at, number in enumerate(numbers)]
        self.busy: list[Core] = []  # in polling order
        self.clusters = len(clusters)
        self._masked_mix = masked_mix
        self._all = (1 << len(self._cores)) - 1
        self._aics = sum(core.bit for core in self._cores[:: len(Slot)])
        self._aivs = self._all ^ self._aics
        self._idle = self._all
        self._open = self._all  # cores whose pending slot is free; an idle core's always is

    @property
    def has_room(self) -> bool:
        return bool(self._open)

    def has_room_for(self, backlog: Sequence[int]) -> bool:
        """If not, no policy can place any of so many jobs of each shape."""
        aic, aiv, mix, _ = backlog
        room = self._open
        return bool((aic and room & self._aics) or (aiv and room & self._aivs) or (mix and room))

    def idle_shapes(self) -> tuple[bool, bool, bool]:
        """By shape: is a core idle, or for MIX a whole cluster?"""
        idle = self._idle
        whole_clusters = idle & idle >> 1 & idle >> 2 & self._aics
        return bool(idle & self._aics), bool(idle & self._aivs), bool(whole_clusters)

    def places(self, need: Need, stage: Stage) -> int:
        if need.shape is Shape.MIX:
            mask = need.mask if self._masked_mix else _WHOLE_CLUSTER
            idle = room = self._aics
            for slot in mask:
                idle &= self._idle >> slot
                room &= self._open >> slot
        else:
            of_type = self._aics if need.shape is Shape.AIC else self._aivs
            idle, room = self._idle & of_type, self._open & of_type
        return idle if stage is Stage.IDLE else room & ~idle

    def claim(self, job: Job, places: int) -> list[Subtask]:
        """Take places for as many of the job's remaining blocks as there are, lowest first."""
        offsets = job.task.mask if job.need.shape is Shape.MIX else (0,)
        subtasks = []
        for place in lowest_first(places):
            if not job.unclaimed:
                break
            block = job.task.blocks - job.unclaimed
            job.unclaimed -= 1
            for part, offset in enumerate(offsets):
                core = self._cores[place + offset]
                if self._idle & core.bit:
                    insort(self.busy, core, key=_POLLING_ORDER)
                self._idle &= ~core.bit
                self._open &= ~core.bit
                subtasks.append(Subtask(job, block, part, core))
        return subtasks

    def acknowledge(self, core: Core) -> None:
        core.acknowledged = True
        self._open |= core.bit
        core.expect_news()

    def retire(self, core: Core) -> None:
        core.running, core.pending, core.acknowledged = core.pending, None, False
        if not core.running:
            self._idle |= core.bit
            self.busy.remove(core)
        core.expect_news()


class DelayedIdleness:
    """What peers believe of a pool's idleness: the truth as it was `lag` ago."""

    def __init__(self, pool: Pool, lag: int) -> None:
        self._pool = pool
        self._lag = lag
        self._believed = self._latest = pool.idle_shapes()
        self._on_the_way: deque[tuple[int, tuple[bool, bool, bool]]] = deque()

    def update(self, now: int) -> bool:
        """Note the pool's state, and say if it is a change."""
        shapes = self._pool.idle_shapes()
        if shapes == self._latest:
            return False
        self._latest = shapes
        self._on_the_way.append((now + self._lag, shapes))
        return True

    def is_idle(self, shape: Shape, now: int) -> bool:
        self._catch_up(now)
        return self._believed[shape]

    def next_change(self, now: int) -> int:
        self._catch_up(now)
        return self._on_the_way[0][0] if self._on_the_way else NEVER

    def _catch_up(self, now: int) -> None:
        while self._on_the_way and self._on_the_way[0][0] <= now:
            self._believed = self._on_the_way.popleft()[1]
