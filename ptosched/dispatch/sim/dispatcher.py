"""One thread's dispatch phase: it carries out a policy's steps, and takes part in drains."""

from collections.abc import Sequence

from ptosched.dispatch.model.workload import CORE_SHAPES, Shape
from ptosched.dispatch.sim.clock import Actor
from ptosched.dispatch.sim.cores import Subtask
from ptosched.dispatch.sim.policies import Flush, Stage
from ptosched.dispatch.sim.queues import Job, Need, Queue, Tier
from ptosched.dispatch.sim.runtime import Drain, Runtime

BUFFER_ENTRIES = 64
_EARLY_SYNC_STAGES = (Stage.IDLE, Stage.PENDING)

Claim = list[Subtask]  # the subtasks that one job has been given cores for


def _passes(need: Need, stage: Stage) -> bool:
    """A ready `sync_start` task lets the pending slots go by."""
    return need.sync and stage is Stage.PENDING


class Dispatcher:
    def __init__(self, runtime: Runtime, thread: int) -> None:
        self.single_core_shapes = (Shape.AIV, Shape.AIC) if thread % 2 else (Shape.AIC, Shape.AIV)
        self.acted = False  # whether the last pass changed anything for the next one
        self._runtime = runtime
        self._policy = runtime.policy
        self._thread = thread
        self._pool = runtime.pools[thread]
        self._peers = [seen for peer, seen in enumerate(runtime.idleness) if peer != thread]
        self._buffers: list[list[Job]] = [[] for _ in CORE_SHAPES]
        self._tier = runtime.ready
        self._entered_drain = False

    def mix_waits(self) -> bool:
        return bool(self._buffers[Shape.MIX] or self._tier.queues[Shape.MIX].jobs)

    def peer_is_idle(self, shape: Shape) -> bool:
        return any(peer.is_idle(shape, self._runtime.clock.now) for peer in self._peers)

    def accept(self, job: Job) -> None:
        """Take a consumer that this thread has released."""
        shape = job.need.shape
        private = self._policy.private_buffers and shape is not Shape.DUMMY
        if private and len(self._buffers[shape]) < BUFFER_ENTRIES:
            self._buffers[shape].append(job)
        else:
            self._runtime.enqueue(job)

    def dispatch(self) -> Actor:
        runtime = self._runtime
        self.acted = self._entered_drain = False
        if not (any(self._buffers) or runtime.has_work_for(self._pool)):
            return
        if runtime.ready_sync:
            yield from self._serve(runtime.ready_sync)
        yield from self._serve(runtime.ready)
        ready_waits = runtime.ready or runtime.ready_sync
        if self._policy.early_dispatch and self._pool.has_room and not ready_waits:
            yield from self._stage_early_sync()
            if runtime.early:
                yield from self._serve(runtime.early)
        self._flush()

    def take_part(self, drain: Drain) -> Actor:
        """Stop dispatching. Once all threads have, the first to count enough room launches."""
        runtime, job = self._runtime, drain.job
        self.acted = False
        drain.joined.add(self._thread)
        if len(drain.joined) < len(runtime.pools) or not job.unclaimed:
            return
        if self._room(job.need, drain.stages, range(len(runtime.pools))) < job.unclaimed:
            return
        shares = [self._claim(job, drain.stages, thread) for thread in range(len(runtime.pools))]
        claim = [subtask for share in shares for subtask in share]
        sends = max(map(len, shares)) if self._policy.shared_drain else len(claim)
        yield from self._send([claim], together_after=sends, barrier=runtime.costs.drain)
        runtime.drain = None
        runtime.wake_all()

    def _serve(self, tier: Tier) -> Actor:
        self._tier = tier
        for step in self._policy.steps(self):
            if self._entered_drain:
                return
            if isinstance(step, Flush):
                self._flush()
                continue
            shape, stage = step
            if self._buffers[shape] or tier.queues[shape].jobs:
                yield from self._fill(shape, stage)

    def _flush(self) -> None:
        for buffer in self._buffers:
            for job in buffer:
                self._runtime.enqueue(job)
            buffer.clear()

    def _fill(self, shape: Shape, stage: Stage) -> Actor:
        """Pop and place batches while any waiting job fits.

        The runtime ends the step at a batch that places nothing and reaches the jobs behind it
        on its next turns. Going on at once spares simulating a thread that only rotates a queue.
        """
        buffer, queue = self._buffers[shape], self._tier.queues[shape]
        while not self._entered_drain:
            for need in [job.need for job in buffer] + list(queue.needs):
                if places := self._places(need, stage):
                    break
            else:
                return
            most = self._pool.clusters if self._by_mask(shape) else places.bit_count()
            batch = [buffer.pop() for _ in range(min(most, len(buffer)))]
            batch += queue.pop(most - len(batch))
            yield from self._place(batch, stage, queue)
            self._runtime.queues_changed()

    def _by_mask(self, shape: Shape) -> bool:
        """If so, a job that finds no place says nothing about the jobs behind it."""
        return shape is Shape.MIX and self._policy.masked_mix

    def _places(self, need: Need, stage: Stage) -> int:
        return 0 if _passes(need, stage) else self._pool.places(need, stage)

    def _place(self, batch: Sequence[Job], stage: Stage, queue: Queue) -> Actor:
        together = self._policy.sends_batches and not any(job.need.sync for job in batch)
        claims = []
        for position, job in enumerate(batch):
            places = self._places(job.need, stage)
            if not places and (self._by_mask(job.need.shape) or _passes(job.need, stage)):
                queue.push(job)
                continue
            if job.need.sync and places.bit_count() < job.unclaimed:
                self._enter_drain(job, [Stage.IDLE], queue)
                queue.extend(batch[position + 1 :])
                return
            if not places:
                queue.extend(batch[position:])
                break
            claim = self._pool.claim(job, places)
            if job.unclaimed:
                queue.push(job)  # before the sending, so that peers can share the job
            self._runtime.pool_changed(self._thread)
            self._runtime.queues_changed()
            if together:
                claims.append(claim)
            else:
                yield from self._send([claim], together_after=len(claim) if job.need.sync else 0)
        if claims:
            yield from self._send(claims, together_after=sum(map(len, claims)))

    def _stage_early_sync(self) -> Actor:
        queue = self._runtime.early_sync
        if self._entered_drain or not queue.jobs:
            return
        (job,) = queue.pop(1)
        if self._room(job.need, _EARLY_SYNC_STAGES, [self._thread]) < job.unclaimed:
            self._enter_drain(job, _EARLY_SYNC_STAGES, queue)
        else:
            claim = self._claim(job, _EARLY_SYNC_STAGES, self._thread)
            yield from self._send([claim], together_after=len(claim))

    def _enter_drain(self, job: Job, stages: Sequence[Stage], queue: Queue) -> None:
        if self._runtime.drain:
            queue.push(job)
        else:
            self._runtime.drain = Drain(job, stages)
            self._runtime.wake_all()
        self.acted = self._entered_drain = True

    def _room(self, need: Need, stages: Sequence[Stage], threads: Sequence[int]) -> int:
        pools = [self._runtime.pools[thread] for thread in threads]
        return sum(pool.places(need, stage).bit_count() for pool in pools for stage in stages)

    def _claim(self, job: Job, stages: Sequence[Stage], thread: int) -> Claim:
        pool, claim = self._runtime.pools[thread], []
        for stage in stages:
            claim += pool.claim(job, pool.places(job.need, stage))
        self._runtime.pool_changed(thread)
        return claim

    def _send(self, claims: Sequence[Claim], together_after: int, barrier: int = 0) -> Actor:
        """Send all subtasks after paying for `together_after` of them; if 0, each as it is paid."""
        runtime = self._runtime
        time = runtime.clock.now + barrier + runtime.warm_up("send", self._thread)
        time += together_after * runtime.costs.dispatch
        for claim in claims:
            for subtask in claim:
                time += 0 if together_after else runtime.costs.dispatch
                runtime.send(subtask, time)
            if claim[0].job.waiting:
                runtime.gate(claim)
            else:
                runtime.start(claim)
        if time > runtime.clock.now:
            yield time
        for claim in claims:
            claim[0].job.unsent -= len(claim)
            runtime.announce(claim[0].job)
        self.acted = True
