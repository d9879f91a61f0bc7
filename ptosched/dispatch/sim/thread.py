"""A scheduler thread's loop: poll, then drain or else wire, complete dummies and dispatch.

A real thread spins. This one sleeps through the turns that would find nothing, and wakes inside
the turn that the spinning thread would be in, so that work grows with events and not with time.
"""

from bisect import bisect_right
from collections.abc import Generator, Sequence

from ptosched.dispatch.model.workload import Execution, Workload
from ptosched.dispatch.sim.clock import NEVER, Actor
from ptosched.dispatch.sim.dispatcher import Dispatcher
from ptosched.dispatch.sim.queues import Job
from ptosched.dispatch.sim.runtime import Runtime, Setup


def simulate(workload: Workload, setup: Setup) -> list[Execution]:
    runtime = Runtime(workload, setup)
    actors = [Thread(runtime, index).run() for index in range(workload.machine.threads)]
    if runtime.policy.orchestrator_wires:
        actors.append(orchestrator(runtime))
    runtime.clock.run(actors)
    return runtime.executions


class Thread:
    def __init__(self, runtime: Runtime, index: int) -> None:
        self._runtime = runtime
        self._clock = runtime.clock
        self._costs = runtime.costs
        self._index = index
        self._pool = runtime.pools[index]
        self._dispatcher = Dispatcher(runtime, index)
        wires = index == 0 and not runtime.policy.orchestrator_wires
        self._unwired = WiringQueue(runtime.submissions if wires else [])
        self._takes_dummies = index == 0 or runtime.policy.shared_dummies

    def run(self) -> Actor:
        """Every turn uses up an event or ends in sleep, so the clock runs out with the tasks."""
        turn_start = 0
        while True:
            yield from self._poll(turn_start)
            if self._runtime.drain:
                yield from self._dispatcher.take_part(self._runtime.drain)
                did_work = False
            else:
                did_work = yield from self._wire_and_complete_dummies()
                yield from self._dispatcher.dispatch()
            if did_work or self._dispatcher.acted:
                turn_start = self._clock.now
                yield turn_start
            else:
                turn_start = yield from self._sleep()

    @property
    def _turn_length(self) -> int:
        """The length of a turn that finds nothing."""
        return self._costs.loop + self._costs.poll * len(self._pool.busy)

    def _poll(self, turn_start: int) -> Actor:
        time, poll = turn_start + self._costs.loop, self._costs.poll
        for core in self._pool.busy.copy():
            time += poll
            while core.news_at <= time and core.running:
                if not core.acknowledged:
                    self._pool.acknowledge(core)
                    continue
                job = core.running.job
                if self._costs.cold_run and time > self._clock.now:
                    yield time  # so that the thread which really retires first pays for it
                time += self._costs.retire + self._runtime.warm_up("retire", self._index)
                if time > self._clock.now:
                    yield time
                self._pool.retire(core)
                self._runtime.pool_changed(self._index)
                job.unfinished -= 1
                if not job.unfinished:
                    yield from self._complete(job)
                time = self._clock.now
        if time > self._clock.now:
            yield time

    def _complete(self, job: Job) -> Actor:
        if self._costs.release:
            wired = sum(consumer.wired for consumer in job.consumers)
            yield from self._spend(wired * self._costs.release)
        for consumer in self._runtime.complete(job):
            self._dispatcher.accept(consumer)

    def _wire_and_complete_dummies(self) -> Generator[int, None, bool]:
        runtime = self._runtime
        submitted = self._unwired.take(self._clock.now, self._turn_length)
        for job in submitted:
            yield from self._spend(self._costs.wire)
            runtime.wire(job)
        if not (self._takes_dummies and runtime.dummies.jobs):
            return bool(submitted)
        for job in runtime.dummies.pop(runtime.policy.dummies_per_turn):
            yield from self._spend(self._costs.retire)
            yield from self._complete(job)
        return True

    def _spend(self, cost: int) -> Actor:
        if cost:
            yield self._clock.now + cost

    def _sleep(self) -> Generator[int, None, int]:
        """Sleep until something may have changed, and return the start of the turn under way."""
        runtime, asleep_at, turn_length = self._runtime, self._clock.now, self._turn_length
        draining = bool(runtime.drain)
        alarm = min([core.news_at for core in self._pool.busy], default=NEVER)
        if not draining:
            alarm = min(alarm, self._unwired.next_look(asleep_at, turn_length))
            if runtime.peer_lag and runtime.has_work_for(self._pool):
                alarm = min(alarm, *(seen.next_change(asleep_at) for seen in runtime.idleness))
        runtime.sleepers.add(self._index)
        yield alarm
        runtime.sleepers.remove(self._index)
        if not turn_length:
            return self._clock.now
        skipped = max(0, (self._clock.now - asleep_at - 1) // turn_length)
        if not draining:
            self._unwired.skip(skipped)
        start = asleep_at + skipped * turn_length
        return self._clock.somewhere_in_last(turn_length, start) if skipped else start


# Submitted tasks enter the graph through thread 0, or in later runtimes through the orchestrator.

_WIRING_BATCH = 30
_BACKOFF_TURNS = 32  # the turns for which a smaller batch is left waiting


class WiringQueue:
    """The tasks that thread 0 has yet to wire."""

    def __init__(self, submissions: Sequence[Job]) -> None:
        self._jobs = submissions
        self._times = [job.task.submit for job in submissions]
        self._taken = 0
        self._turns_waited = 0

    def take(self, now: int, turn_length: int) -> Sequence[Job]:
        if self._taken == len(self._jobs):
            return ()
        submitted = bisect_right(self._times, now)
        may_grow = submitted - self._taken < _WIRING_BATCH and submitted < len(self._jobs)
        if may_grow and turn_length and self._turns_waited < _BACKOFF_TURNS:
            self._turns_waited += 1
            return ()
        batch = self._jobs[self._taken : min(submitted, self._taken + _WIRING_BATCH)]
        self._taken += len(batch)
        self._turns_waited = 0
        return batch

    def skip(self, turns: int) -> None:
        """The runtime counts turns even while the queue is empty."""
        self._turns_waited = (self._turns_waited + turns) % (_BACKOFF_TURNS + 1)

    def next_look(self, now: int, turn_length: int) -> int:
        """The earliest time at which `take`, having just returned nothing, could return more."""
        if self._taken == len(self._jobs):
            return NEVER
        submitted = bisect_right(self._times, now)
        if submitted == self._taken:
            return self._times[submitted]
        backoff_ends = now + (_BACKOFF_TURNS + 1 - self._turns_waited) * turn_length
        return min(self._times[submitted], backoff_ends)


def orchestrator(runtime: Runtime) -> Actor:
    """Wires each task as it submits it."""
    for job in runtime.submissions:
        time = max(runtime.clock.now, job.task.submit) + runtime.costs.wire
        if time > runtime.clock.now:
            yield time
        runtime.wire(job)
