"""Timing records. They carry no schema version, so a layout is known by its keys.

A: `tasks`, objects in microseconds. B: `aicore_tasks` and `aicpu_tasks`, rows in clock ticks.
C: as B, with `scheduler_tasks` and `scheduler_records` for the scheduler's side.
"""

from collections.abc import Callable

from ptosched.dispatch.model.machine import (
    CORES_PER_CLUSTER,
    MAX_THREADS,
    NS_PER_US,
    PLATFORMS,
    Slot,
)
from ptosched.dispatch.read.capture import MAX_CORES, NO_KERNEL, Capture, Phase, Row, task_id
from ptosched.dispatch.read.document import Node

_CORELESS_MARKERS = ("dummy_task", "predicated_skip")
_NS_PER_SECOND = NS_PER_US * 10**6
_EPOCH_COLUMN = 6
_HOST_RUNTIME = "host_build_graph"

# The start and the end of a phase record.
Timer = Callable[[Node], tuple[int, int]]


def read_microsecond_records(root: Node) -> Capture:
    """Layout A."""

    def timer(record: Node) -> tuple[int, int]:
        return _in_order(record, record["start_time_us"].time(), record["end_time_us"].time())

    capture = Capture(root.source.name)
    edges, has_fanout = [], False
    for node in root["tasks"]:
        task, core = task_id(node["task_id"]), node["core_id"].integer(0, MAX_CORES - 1)
        core_type = node["core_type"].choice(CORES_PER_CLUSTER)
        kernel = node.get("func_id", NO_KERNEL).integer(NO_KERNEL)
        # Level 1 writes zeros, but a real send may also be the origin of the time axis.
        seen = node.get("finish_time_us", 0).time() or None
        sent = node["dispatch_time_us"].time() if seen else None
        capture.rows.append(Row(node, task, core, core_type, *timer(node), sent, seen, kernel))
        has_fanout |= node.get("fanout").given
        edges += [(task, task_id(consumer)) for consumer in node.get("fanout", [])]
    capture.edges = edges if has_fanout else None
    _read_owners(root.get("core_to_thread", []), capture)
    _read_phases(root, timer, capture)
    return capture


def read_tick_records(root: Node) -> Capture:
    """Layouts B and C."""
    metadata = root["metadata"]
    hertz = metadata["clock_freq_hz"].integer(1)

    def time(ticks: Node) -> int:
        return ticks.integer() * _NS_PER_SECOND // hertz

    def timer(record: Node) -> tuple[int, int]:
        return _in_order(record, time(record["start_cycles"]), time(record["end_cycles"]))

    capture = Capture(root.source.name)
    capture.platform = next((name for name, it in PLATFORMS.items() if it.clock_hz == hertz), None)
    capture.is_chip_swimlane = root.get("chip_swimlane_level").given
    on_host = metadata.get("orchestrator_source").value == "host"
    capture.runtime = metadata.get("runtime", _HOST_RUNTIME if on_host else capture.runtime).name()
    _read_owners(metadata.get("core_to_thread", []), capture)
    capture.cores = _core_count(metadata["core_types"])
    _read_tick_rows(root, time, capture)
    _read_phases(root, timer, capture)
    for stream in root.get("scheduler_records", {}).get("streams", []):
        thread = stream["scheduler_id"].integer(0, MAX_THREADS - 1)
        _read_scheduler_phases(stream["records"], thread, timer, capture)
        capture.lost_rows += stream.get("capture", {}).get("dropped", 0).integer()
        capture.truncated |= stream.get("capture", {}).get("truncated", False).flag()
    return capture


def _read_tick_rows(root: Node, time: Callable[[Node], int], capture: Capture) -> None:
    core_types = [node.choice(CORES_PER_CLUSTER) for node in root["metadata"]["core_types"]]
    last_core = len(core_types) - 1
    layout_c = root.get("scheduler_tasks", {}).get("records")
    # A task can visit a core twice, so the key holds the core's own counter.
    dispatches: dict[tuple[int, int], tuple[int | None, int | None]] = {}
    for node in layout_c if layout_c.given else root.get("aicpu_tasks", []):
        owner, visit, sent, seen, *_ = node.columns(4, 5)
        dispatches[owner.integer(0, last_core), visit.integer()] = time(sent), time(seen)
    has_dispatches = bool(dispatches)
    epochs: set[int] = set()
    for node in root["aicore_tasks"]:
        columns = node.columns(5, 7)
        core, task = columns[0].integer(0, last_core), task_id(columns[1])
        start, end = _in_order(node, time(columns[3]), time(columns[4]))
        times = dispatches.pop((core, columns[2].integer()), (None, None))
        capture.rows.append(Row(node, task, core, core_types[core], start, end, *times))
        if has_dispatches and times[0] is None:
            capture.lost_rows += 1
        epochs.update(epoch.integer() for epoch in columns[_EPOCH_COLUMN:])
        if len(epochs) > 1:
            raise node.error(f"the rows come from different runs: epochs {sorted(epochs)}")
    capture.lost_rows += len(dispatches)


def _in_order(node: Node, start: int, end: int) -> tuple[int, int]:
    if end < start:
        raise node.error("this record ends before it starts")
    return start, end


def _core_count(per_core: Node) -> int:
    count = len(per_core.columns(len(Slot), MAX_CORES))
    if count % len(Slot):
        raise per_core.error(f"{count} cores do not make whole clusters of {len(Slot)}")
    return count


def _read_owners(core_to_thread: Node, capture: Capture) -> None:
    if owners := [owner.integer(-1, MAX_THREADS - 1) for owner in core_to_thread]:
        capture.cores, capture.threads = _core_count(core_to_thread), max(owners) + 1


def _read_phases(root: Node, timer: Timer, capture: Capture) -> None:
    for thread, records in enumerate(root.get("aicpu_scheduler_phases", [])):
        _read_scheduler_phases(records, thread, timer, capture)
    for records in root.get("aicpu_orchestrator_phases", []):
        for record in records:
            if record.get("task_id", -1).value != -1:
                capture.add_submit(task_id(record["task_id"]), timer(record)[1])


def _read_scheduler_phases(records: Node, thread: int, timer: Timer, capture: Capture) -> None:
    for record in records:
        kind = (record["phase"] if record.get("phase").given else record["kind"]).text()
        if kind not in _CORELESS_MARKERS:
            turn, items = record["loop_iter"].integer(), record.get("tasks_processed", 0).integer()
            capture.phases.append(Phase(*timer(record), thread, kind, turn, items))
        elif record.get("task_id").given:
            capture.coreless.add(task_id(record["task_id"]))
