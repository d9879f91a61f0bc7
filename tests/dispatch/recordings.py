"""One made-up run on two clusters, written in each layout that the runtime has used."""

import json
from collections import Counter

from ptosched.dispatch.read.load import load
from ptosched.ir.diagnostics import Log

ALLOCATION, LOAD, ATTEND, JOIN, PROJECT = ((1 << 32) + local for local in range(5))
NAMES = {0: "load", 1: "attend_cube", 2: "attend_vec", 3: "project"}
KERNELS = {LOAD: [-1, 0, -1], ATTEND: [1, 2, 2], JOIN: [-1, -1, -1], PROJECT: [3, -1, -1]}
BLOCKS = {LOAD: 2, ATTEND: 2, JOIN: 1, PROJECT: 3}
EDGES = [(ALLOCATION, LOAD), (LOAD, ATTEND), (LOAD, ATTEND), (ATTEND, JOIN), (JOIN, PROJECT)]
SUBMITS = {ALLOCATION: 1, LOAD: 2, ATTEND: 4, JOIN: 5, PROJECT: 7}
ROWS = [  # task, kernel, core, sent, start, end, seen; in microseconds
    (LOAD, 0, 2, 10, 13, 17, 18),
    (LOAD, 0, 3, 11, 14, 20, 21),
    (ATTEND, 1, 0, 22, 25, 45, 46),
    (ATTEND, 2, 2, 23, 24, 43, 44),
    (ATTEND, 2, 3, 24, 25, 44, 45),
    (ATTEND, 1, 1, 22, 25, 55, 56),
    (ATTEND, 2, 4, 23, 26, 53, 54),
    (ATTEND, 2, 5, 24, 27, 54, 55),
    (PROJECT, 3, 0, 58, 59, 69, 72),
    (PROJECT, 3, 1, 59, 60, 71, 72),
    (PROJECT, 3, 0, 61, 71, 83, 84),
]
PHASES = [  # thread, kind, start, end, turn, items
    (0, "dispatch", 5, 11, 1, 2),
    (0, "dispatch", 21, 24, 4, 3),
    (1, "dispatch", 17, 24, 1, 3),
    (1, "dispatch", 58, 59, 2, 1),
]
CORE_TYPES = ["aic"] * 2 + ["aiv"] * 4
OWNERS = [0, 1, 0, 0, 1, 1]
HERTZ = 50_000_000


def ticks(time):
    return 4_000_000_000_000 + round(time * HERTZ / 10**6)


def deps():
    tasks = [
        {"task_id": str(task), "kernel_ids": kernels, "block_num": BLOCKS[task]}
        for task, kernels in KERNELS.items()
    ]
    edges = [{"pred": str(pred), "succ": str(succ), "flags": ["wait"]} for pred, succ in EDGES]
    return {"tasks": tasks, "edges": edges}


def phases(record):
    return [[record(*rest) for owner, *rest in PHASES if owner == thread] for thread in (0, 1)]


def layout_a():
    def span(start, end):
        return {"start_time_us": start, "end_time_us": end}

    return {
        "version": 4,
        "tasks": [
            {
                "task_id": task,
                "func_id": kernel,
                "core_id": core,
                "core_type": CORE_TYPES[core],
                **span(start, end),
                "dispatch_time_us": sent,
                "finish_time_us": seen,
            }
            for task, kernel, core, sent, start, end, seen in ROWS
        ],
        "core_to_thread": OWNERS,
        "aicpu_scheduler_phases": phases(
            lambda kind, start, end, turn, items: (
                {"phase": kind, "loop_iter": turn, "tasks_processed": items} | span(start, end)
            )
        ),
        "aicpu_orchestrator_phases": [
            [{"task_id": task, **span(time - 1, time)} for task, time in SUBMITS.items()]
        ],
    }


def layout_b():
    def span(start, end):
        return {"start_cycles": ticks(start), "end_cycles": ticks(end)}

    visits, cores, schedulers = Counter(), [], []
    for task, _, core, sent, start, end, seen in ROWS:
        visits[core] += 1
        cores.append([core, task, visits[core], ticks(start), ticks(end), 10])
        schedulers.insert(0, [core, visits[core], ticks(sent), ticks(seen)])
    return {
        "chip_swimlane_level": 4,
        "metadata": {"clock_freq_hz": HERTZ, "core_types": CORE_TYPES, "core_to_thread": OWNERS},
        "aicore_tasks": cores,
        "aicpu_tasks": schedulers,
        "aicpu_scheduler_phases": phases(
            lambda kind, start, end, turn, items: (
                {"kind": kind, "loop_iter": turn, "tasks_processed": items} | span(start, end)
            )
        ),
        "aicpu_orchestrator_phases": [
            [{"task_id": task, **span(time - 1, time)} for task, time in SUBMITS.items()]
        ],
    }


def layout_c():
    records = layout_b()
    records["aicore_tasks"] = [[*row, 1] for row in records["aicore_tasks"]]
    records["scheduler_tasks"] = {"records": [[*row, 1] for row in records.pop("aicpu_tasks")]}
    streams = [
        {"scheduler_id": thread, "capture": {"dropped": 0, "truncated": False}, "records": listed}
        for thread, listed in enumerate(records.pop("aicpu_scheduler_phases"))
    ]
    return {**records, "scheduler_records": {"streams": streams}}


def trace(newer):
    """The newer has other names and numbers for its views, and bars that start at the receipt."""
    cores, dispatches, schedulers, orchestrator = (4, 3, 2, 1) if newer else (1, 2, 3, 4)
    views = ("Worker View", "Scheduler View") if newer else ("AICore View", "AICPU View")

    def named(kind, pid, tid, name):
        return {"ph": "M", "name": f"{kind}_name", "pid": pid, "tid": tid, "args": {"name": name}}

    def bar(pid, tid, start, end, args, **more):
        return {
            "ph": "X",
            "pid": pid,
            "tid": tid,
            "ts": start,
            "dur": end - start,
            "args": args,
        } | more

    events = [named("process", cores, 0, views[0]), named("process", dispatches, 0, views[1])]
    events += [named("thread", schedulers, 3000 + n, f"Sched_{n}") for n in (0, 1)]
    for core, kind in enumerate(CORE_TYPES):
        events.append(named("thread", cores, 10000 + 10 * core, f"{kind.upper()}_{core}"))
    for task, kernel, core, sent, start, end, seen in ROWS:
        label, lane, setup = f"r1t{task - ALLOCATION}", 10000 + 10 * core, 0.5 * newer
        shared = {"taskId": task, "event-hint": f"Task:{label}, FuncId:{kernel}, CoreId:{core}"}
        hints = {"fanout-hint": listed([succ for pred, succ in EDGES if pred == task], newer)}
        if newer:
            hints["fanin-hint"] = listed([pred for pred, succ in EDGES if succ == task], newer)
            hints |= {"local_setup_us": setup, "kernel-duration-us": end - start}
        name = f"{NAMES[kernel]}({label})"
        events.append(bar(cores, lane, start - setup, end, shared | hints, name=name))
        times = {"dispatch-time-us": sent, "finish-time-us": seen}
        events.append(bar(dispatches, lane, sent, seen, shared | times))
    if newer:
        events.append(bar(cores, 19000, 57, 57, {"task_id": JOIN, "phase": "dummy_task"}))
    for thread, kind, start, end, turn, items in PHASES:
        args = {"phase": kind, "loop_iter": turn, "tasks_processed": items}
        events.append(bar(schedulers, 3000 + thread, start, end, args, cat="scheduler"))
    for task, time in SUBMITS.items():
        events.append(
            bar(orchestrator, 4000, time - 1, time, {"task_id": task}, cat="orchestrator")
        )
    return {"traceEvents": events}


def listed(tasks, counted):
    names = ", ".join(f"r1t{task - ALLOCATION}" for task in tasks)
    return f"{len(tasks)}: [{names}]" if counted else f"[{names}]"


def files(layout):
    """A fresh copy, by file name, that a test may change."""
    beside = {"deps.json": deps(), "name_map.json": {"callable_id_to_name": NAMES}}
    written = {
        "A": {"l2_perf_records.json": layout_a(), **beside},
        "B": {"chip_swimlane_records.json": layout_b(), **beside},
        "C": {"chip_swimlane_records.json": layout_c(), **beside},
        "older trace": {"merged_swimlane.json": trace(newer=False), "deps.json": deps()},
        "newer trace": {"merged_swimlane_1.json": trace(newer=True)},
    }[layout]
    return json.loads(json.dumps(written))


LAYOUTS = ("A", "B", "C", "older trace", "newer trace")


def write(folder, contents):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content, indent=1))
    return folder


def read(path):
    """The workload, and the messages."""
    log = Log()
    return load(str(path), log), [f"{one.severity}: {one.message}" for one in log.diagnostics]
