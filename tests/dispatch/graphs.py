"""Small graphs, and their replays in a form that can be compared with a result worked by hand."""

import json
import random
from typing import NamedTuple

from ptosched.dispatch.changes import Changes
from ptosched.dispatch.model.machine import Overheads, microseconds, nanoseconds
from ptosched.dispatch.read.document import parse
from ptosched.dispatch.read.graph import read_graph
from ptosched.dispatch.sim.runtime import Setup
from ptosched.dispatch.study import checked_run
from ptosched.ir.diagnostics import Log
from ptosched.ir.source import Source

MIX = "aic aiv0 aiv1"
_MASKS = ("aic", "aic", "aiv0", "aiv1", "aic aiv0", "aic aiv1", "aiv0 aiv1", MIX, "")


def task(name, cores, duration=0, after="", **fields):
    described = {"id": name, "cores": cores.split(), "duration_us": duration}
    return {**described, "after": after.split(), **fields}


def read(text):
    return Changes().apply(read_graph(parse(Source("graph.json", text))), Log())


def workload(tasks, clusters=1, threads=1, **overheads):
    graph = {"clusters": clusters, "threads": threads, "overheads_us": overheads, "tasks": tasks}
    return read(json.dumps(graph))


class Replayed(NamedTuple):
    """By task: a list with an entry a subtask, in order of block and then of the mask."""

    cores: dict
    sent: dict
    starts: dict
    makespan: float


def replay(tasks, policy="mix-strict", lag=0, seed=0, **machine):
    work = workload(tasks, **machine)
    run = sorted(checked_run(work, Setup(policy, nanoseconds(lag), seed)))

    def by_task(value):
        return {
            one.id: [value(execution) for execution in run if execution.task == index]
            for index, one in enumerate(work.tasks)
        }

    return Replayed(
        by_task(lambda execution: execution.core),
        by_task(lambda execution: microseconds(execution.sent)),
        by_task(lambda execution: microseconds(execution.start)),
        microseconds(max(one.end for one in run) - min(one.start for one in run)),
    )


def random_workload(seed, ties=True):
    """With `ties`, times are round and often zero. Without, no two events fall on one instant."""
    chance = random.Random(seed)
    clusters, threads = chance.randint(1, 5), chance.randint(1, 4)

    def time(most):
        return chance.choice([0, 1, 2, most]) if ties else chance.uniform(1, most) * 10**5

    tasks = []
    for index in range(chance.randint(1, 24)):
        cores = chance.choice(_MASKS)
        room = 2 * clusters if cores in ("aiv0", "aiv1") else clusters
        sync = chance.random() < 0.25
        blocks = chance.choice([1, chance.randint(1, room if sync else 2 * room)])
        producers = chance.sample(range(index), min(index, chance.randint(0, 2)))
        tasks.append(
            task(
                f"t{index}",
                cores,
                [time(40) for _ in range(blocks)] if cores else 0,
                " ".join(f"t{producer}" for producer in producers),
                sync_start=sync,
                early_dispatch=chance.random() < 0.6,
                submit_us=time(60) if chance.random() < 0.3 else 0,
            )
        )
    chance.shuffle(tasks)
    free = ties and chance.random() < 0.5
    overheads = {} if free else {name: time(3) / 4 for name in Overheads._fields}
    return workload(tasks, clusters, threads, **overheads)
