"""What holds for every graph. `checked_run` fails on any run that the checker rejects."""

import random

import pytest
from dispatch.graphs import random_workload, replay, task

from ptosched.dispatch.metrics import bounds, makespan, measure
from ptosched.dispatch.sim.policies import POLICIES
from ptosched.dispatch.sim.runtime import Runtime, Setup
from ptosched.dispatch.sim.thread import Thread
from ptosched.dispatch.study import checked_run

every_policy = pytest.mark.parametrize("policy", POLICIES)


@every_policy
def test_every_run_is_legal_and_no_faster_than_the_bounds(policy):
    for seed in range(150):
        work = random_workload(seed)
        least = bounds(work)
        run = checked_run(work, Setup(policy, seed=seed % 3))
        assert makespan(run) >= max(least.critical_path, least.work), seed


@every_policy
@pytest.mark.parametrize("lag", [1, 3000, 10**9])
def test_a_stale_view_loses_no_task(policy, lag):
    for seed in range(40):
        work = random_workload(seed)
        assert len(checked_run(work, Setup(policy, lag, seed))) == work.subtasks


@every_policy
def test_a_seed_always_gives_the_same_run(policy):
    for seed in range(20):
        first, second = (checked_run(random_workload(seed), Setup(policy, 0, 7)) for _ in range(2))
        assert first == second


def test_without_pending_slots_nothing_is_parked():
    for seed in range(100):
        work = random_workload(seed)
        run = checked_run(work, Setup("no-pending"))
        assert measure(work, work.machine, run).parked == {"aic": 0, "aiv": 0}


def test_independent_tasks_without_pending_slots_are_list_scheduled():
    for seed in range(30):
        chance = random.Random(seed)
        durations, free_at = [chance.randint(1, 50) for _ in range(30)], [0] * 5
        for duration in durations:
            free_at[free_at.index(min(free_at))] += duration
        tasks = [task(f"t{at}", "aic", duration) for at, duration in enumerate(durations)]
        assert replay(tasks, "no-pending", clusters=5, threads=3).makespan == max(free_at)


def spin(thread):
    """In place of sleep: go round the loop for real, until every task is complete."""
    runtime = thread._runtime
    done = all(job.wired and not (job.waiting or job.unfinished) for job in runtime.submissions)
    yield 2**100 if done else runtime.clock.now
    return runtime.clock.now


@every_policy
@pytest.mark.parametrize("lag", [0, 314_159_265])
def test_sleeping_threads_do_what_spinning_ones_would(policy, lag, monkeypatch):
    """Drains and gates are left out: there a peer changes a thread's cores within its turn."""

    def runs():
        works = [random_workload(seed, ties=False) for seed in range(40)]
        for work in works:
            work.tasks[:] = (t._replace(sync_start=False, early_dispatch=False) for t in work.tasks)
        return [checked_run(work, Setup(policy, lag)) for work in works]

    asleep = runs()
    monkeypatch.setattr(Thread, "_sleep", spin)
    monkeypatch.setattr(Runtime, "has_work_for", lambda *_: True)
    assert [seed for seed, run in enumerate(runs()) if run != asleep[seed]] == []
