"""How submitted tasks enter the graph: through thread 0, or later through the orchestrator."""

from bisect import bisect_right
from collections.abc import Sequence

from ptosched.dispatch.sim.clock import NEVER, Actor
from ptosched.dispatch.sim.queues import Job
from ptosched.dispatch.sim.runtime import Runtime

BATCH = 30
PATIENCE = 32  # the turns for which a smaller batch is left waiting


class Inbox:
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
        may_grow = submitted - self._taken < BATCH and submitted < len(self._jobs)
        if may_grow and turn_length and self._turns_waited < PATIENCE:
            self._turns_waited += 1
            return ()
        batch = self._jobs[self._taken : min(submitted, self._taken + BATCH)]
        self._taken += len(batch)
        self._turns_waited = 0
        return batch

    def skip(self, turns: int) -> None:
        """The runtime counts turns even while the inbox is empty."""
        self._turns_waited = (self._turns_waited + turns) % (PATIENCE + 1)

    def next_look(self, now: int, turn_length: int) -> int:
        """The earliest time at which `take`, having just returned nothing, could return more."""
        if self._taken == len(self._jobs):
            return NEVER
        submitted = bisect_right(self._times, now)
        if submitted == self._taken:
            return self._times[submitted]
        out_of_patience = now + (PATIENCE + 1 - self._turns_waited) * turn_length
        return min(self._times[submitted], out_of_patience)


def orchestrator(runtime: Runtime) -> Actor:
    """Wires each task as it submits it."""
    for job in runtime.submissions:
        time = max(runtime.clock.now, job.task.submit) + runtime.costs.wire
        if time > runtime.clock.now:
            yield time
        runtime.wire(job)
