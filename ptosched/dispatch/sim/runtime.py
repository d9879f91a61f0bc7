"""The state that all threads share, and a task's life in it: wired, ready, sent, complete."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ptosched.dispatch.model.workload import Execution, Shape, Workload
from ptosched.dispatch.sim.clock import Clock
from ptosched.dispatch.sim.cores import DelayedIdleness, Pool, Subtask
from ptosched.dispatch.sim.policies import DEFAULT_POLICY, POLICIES, Stage
from ptosched.dispatch.sim.queues import Job, Queue, Tier


class Setup(NamedTuple):
    """The conditions of one replay."""

    policy: str = DEFAULT_POLICY
    peer_lag: int = 0
    seed: int = 0


@dataclass
class Drain:
    """A `sync_start` task for which all dispatch has stopped."""

    job: Job
    stages: Sequence[Stage]
    joined: set[int] = field(default_factory=set)


class Runtime:
    def __init__(self, workload: Workload, setup: Setup) -> None:
        self.policy = POLICIES[setup.policy]
        self.costs = workload.overheads
        self.clock = Clock(setup.seed)
        self.pools = [
            Pool(workload.machine, thread, self.costs.notice, self.policy.masked_mix)
            for thread in range(workload.machine.threads)
        ]
        self.idleness = [DelayedIdleness(pool, setup.peer_lag) for pool in self.pools]
        self.sleepers: set[int] = set()
        self._backlog = [0] * len(Shape)
        self.ready, self.ready_sync, self.early = (Tier(self._backlog) for _ in range(3))
        self.early_sync, self.dummies = Queue(self._backlog), Queue(self._backlog)
        self.drain: Drain | None = None
        self.executions: list[Execution] = []
        self.peer_lag = setup.peer_lag
        self._warm: dict[str, set[int]] = {"send": set(), "retire": set()}
        self._gated: dict[int, list[Subtask]] = {}

        jobs = [Job(index, task) for index, task in enumerate(workload.tasks)]
        self.submissions = sorted(jobs, key=lambda job: job.task.submit)
        for job in self.submissions:
            for producer in job.task.after:
                jobs[producer].consumers.append(job)

    def warm_up(self, work: Literal["send", "retire"], thread: int) -> int:
        """What this work costs the thread beyond the usual, for being done for the first time."""
        warm = self._warm[work]
        if thread in warm:
            return 0
        cost = self.costs.cold_thread + (0 if warm else self.costs.cold_run)
        warm.add(thread)
        return cost

    def has_work_for(self, pool: Pool) -> bool:
        """Any free slot lets a thread start the drain of an early `sync_start` task."""
        return pool.has_room_for(self._backlog) or (bool(self.early_sync.jobs) and pool.has_room)

    def wake_all(self) -> None:
        for thread in range(len(self.pools)):
            if thread in self.sleepers:
                self.clock.bring_forward(thread, self.clock.now)

    def queues_changed(self, delay: int = 0) -> None:
        """Wake the threads that could take something."""
        for thread, pool in enumerate(self.pools):
            if thread in self.sleepers and self.has_work_for(pool):
                self.clock.bring_forward(thread, self.clock.now + delay)

    def pool_changed(self, thread: int) -> None:
        if self.idleness[thread].update(self.clock.now):
            self.queues_changed(self.peer_lag)

    def wire(self, job: Job) -> None:
        job.wired = True
        if job.waiting:
            self._offer_early(job)
        else:
            self.enqueue(job)

    def enqueue(self, job: Job) -> None:
        """Put a ready job in its shared queue."""
        if job.need.shape is Shape.DUMMY:
            self.dummies.push(job)
            self.wake_all()
        else:
            (self.ready_sync if self.policy.sync_first and job.need.sync else self.ready).push(job)
            self.queues_changed()

    def send(self, subtask: Subtask, time: int) -> None:
        """Put a claimed subtask in its core's free slot. `start` or `gate` must follow."""
        core = subtask.core
        subtask.sent = time
        subtask.core_ready = time + self.costs.launch
        if core.cold:
            subtask.core_ready += self.costs.cold_core
            core.cold = False
        if core.running:
            core.pending = subtask
            subtask.core_ready = max(subtask.core_ready, core.running.end + self.costs.switch)
        else:
            core.running = subtask

    def gate(self, subtasks: Sequence[Subtask]) -> None:
        """Hold subtasks of one job on their cores until its producers are complete."""
        for subtask in subtasks:
            subtask.gated = True
            subtask.core.expect_news()
        self._gated.setdefault(subtasks[0].job.index, []).extend(subtasks)

    def start(self, subtasks: Sequence[Subtask], not_before: int = 0) -> None:
        """Fix the times of subtasks of one job: from here on, their cores need no thread."""
        job = subtasks[0].job
        if job.need.sync:
            not_before = max(not_before, *(subtask.core_ready for subtask in subtasks))
        for subtask in subtasks:
            block, part, core = subtask.block, subtask.part, subtask.core
            subtask.start = max(subtask.core_ready, not_before)
            subtask.end = subtask.start + job.task.durations[block][part]
            core.expect_news()
            times = subtask.sent, subtask.start, subtask.end
            self.executions.append(Execution(job.index, block, part, core.number, *times))

    def announce(self, job: Job) -> None:
        """Once a flagged producer is wholly on its way, its consumers may be dispatched early."""
        flagged = self.policy.early_dispatch and job.task.early_dispatch
        if not flagged or job.announced or job.unsent or job.waiting:
            return
        job.announced = True
        for consumer in reversed(job.consumers):
            consumer.unannounced -= 1
            self._offer_early(consumer)

    def complete(self, job: Job) -> list[Job]:
        """Tell the consumers, newest first, and return those that now need a queue."""
        released = []
        for consumer in reversed(job.consumers):
            consumer.waiting -= 1
            if consumer.wired and not consumer.waiting:
                self._open_gate(consumer)
                draining = self.drain and self.drain.job is consumer
                if not draining and (consumer.unclaimed or consumer.need.shape is Shape.DUMMY):
                    released.append(consumer)
        self.announce(job)
        return released

    def _offer_early(self, job: Job) -> None:
        if job.wired and job.waiting and not job.unannounced and job.unclaimed:
            (self.early_sync if job.need.sync else self.early).push(job)
            self.queues_changed()

    def _open_gate(self, job: Job) -> None:
        if job.queue:
            job.queue.remove(job)
        if gated := self._gated.pop(job.index, None):
            self.start(gated, not_before=self.clock.now + self.costs.launch)
            self.announce(job)
            self.wake_all()
