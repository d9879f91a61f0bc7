"""The merged Perfetto trace. Its processes are told by name, because their numbers have changed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ptosched.dispatch.read.capture import (
    MAX_CORES,
    NO_KERNEL,
    Capture,
    Phase,
    Row,
    ids_in,
    task_id,
)
from ptosched.dispatch.read.document import Node

_CORE_VIEWS = ("AICore View", "Worker View")
_DISPATCH_VIEWS = ("AICPU View", "Scheduler View")
_DEPENDENCY_FLOWS = ("dependency", "hb_violation")
_CORE_LANE = re.compile(r"(AIC|AIV)_([0-9]{1,9})")
_THREAD_LANE = re.compile(r"Sched_([0-9]{1,9})")
_HINT = re.compile(r"FuncId:(-?[0-9]{1,9}), CoreId:([0-9]{1,9})")

Lane = tuple[int, int]  # process and thread


def read_trace(root: Node) -> Capture:
    events: defaultdict[str, list[Node]] = defaultdict(list)  # by phase letter
    for event in root["traceEvents"]:
        events[event.get("ph", "").text()].append(event)
    views, lanes = _names(events["M"])
    capture = Capture(root.source.name)
    core_bars, dispatch_bars = [], []
    for bar in events["X"]:
        view, category = views.get(bar["pid"].integer()), bar.get("cat").value
        if view in _CORE_VIEWS:
            core_bars.append(bar)
        elif view in _DISPATCH_VIEWS and bar.get("args", {}).get("dispatch-time-us").given:
            dispatch_bars.append(bar)
        elif category == "scheduler":
            _read_phase(bar, lanes, capture)
        elif category == "orchestrator" and bar["args"].get("task_id", -1).value != -1:
            capture.add_submit(task_id(bar["args"]["task_id"]), _end(bar))
    if not core_bars:
        wanted = " or ".join(f"'{view}'" for view in _CORE_VIEWS)
        raise root.error(f"this trace is not a merged swimlane: it has no bars in {wanted}")
    capture.edges = _read_core_bars(core_bars, lanes, capture)
    capture.edges += _flow_edges(core_bars, events)
    _add_dispatch_times(dispatch_bars, capture)
    return capture


def _names(metadata: Sequence[Node]) -> tuple[dict[int, str], dict[Lane, str]]:
    views, lanes = {}, {}
    for event in metadata:
        if event["name"].value == "process_name":
            views[event["pid"].integer()] = event["args"]["name"].text()
        elif event["name"].value == "thread_name":
            lanes[_lane(event)] = event["args"]["name"].text()
    return views, lanes


def _lane(event: Node) -> Lane:
    return event["pid"].integer(), event["tid"].integer()


def _end(bar: Node) -> int:
    return bar["ts"].time() + bar["dur"].time()


def _task(bar: Node) -> int | None:
    """Core bars say `taskId`; the markers of dummies and allocations say `task_id`."""
    args = bar.get("args", {})
    given = args.get("taskId") if args.get("taskId").given else args.get("task_id")
    return task_id(given) if given.given else None


def _read_phase(bar: Node, lanes: Mapping[Lane, str], capture: Capture) -> None:
    if thread := _THREAD_LANE.match(lanes.get(_lane(bar), "")):
        args, times = bar["args"], (bar["ts"].time(), _end(bar))
        turn, items = args["loop_iter"].integer(), args.get("tasks_processed", 0).integer()
        capture.phases.append(Phase(*times, int(thread[1]), args["phase"].text(), turn, items))


def _read_core_bars(
    bars: Sequence[Node], lanes: Mapping[Lane, str], capture: Capture
) -> list[tuple[int, int]]:
    """Add the rows, and return the edges that their hints name."""
    edges: list[tuple[int, int]] = []
    hinted = set()
    for bar in bars:
        task, args = _task(bar), bar["args"]
        core = _CORE_LANE.fullmatch(lanes.get(_lane(bar), ""))
        if task is not None and core:
            capture.rows.append(_row(bar, task, core, capture))
            if task not in hinted:  # every block repeats its task's hints
                hinted.add(task)
                edges += [(task, other) for other in ids_in(args.get("fanout-hint", "").text())]
                edges += [(other, task) for other in ids_in(args.get("fanin-hint", "").text())]
        elif core or args.get("taskId").given:
            raise bar.error("this bar needs a taskId, and a lane called AIC_<n> or AIV_<n>")
        elif task is not None and args.get("phase").value != "alloc":
            capture.coreless.add(task)
    return edges


def _row(bar: Node, task: int, lane: re.Match[str], capture: Capture) -> Row:
    args, core = bar["args"], int(lane[2])
    if core >= MAX_CORES:
        raise bar.error(f"core {core} is past the limit of {MAX_CORES} cores")
    # A newer bar starts when the core receives the subtask, before the kernel does.
    start = bar["ts"].time() + args.get("local_setup_us", 0).time()
    length = args["kernel-duration-us"] if args.get("kernel-duration-us").given else bar["dur"]
    hint = _HINT.search(args.get("event-hint", "").text())
    kernel = int(hint[1]) if hint else NO_KERNEL
    if kernel != NO_KERNEL:
        capture.kernel_names.setdefault(kernel, bar["name"].name().rsplit("(", 1)[0])
    return Row(bar, task, core, lane[1].lower(), start, start + length.time(), kernel=kernel)


def _flow_edges(
    core_bars: Sequence[Node], events: Mapping[str, Sequence[Node]]
) -> Iterator[tuple[int, int]]:
    """Markers have no hints, so only the arrows show an edge between two dummies."""
    tasks = {bar["id"].integer(): _task(bar) for bar in core_bars if bar.get("id").given}

    def ends(letter: str) -> dict[int, int | None]:
        return {
            flow["id"].integer(): tasks.get(flow["bind_id"].integer())
            for flow in events[letter]
            if flow.get("name").value in _DEPENDENCY_FLOWS and flow.get("bind_id").given
        }

    consumers = ends("f")
    for arrow, producer in ends("s").items():
        consumer = consumers.get(arrow)
        if producer is not None and consumer is not None:
            yield producer, consumer


def _add_dispatch_times(bars: Sequence[Node], capture: Capture) -> None:
    """The views share no key for a visit, so a task's visits to a core are paired in order."""
    visits: defaultdict[tuple[int | None, int], list[tuple[int, int]]] = defaultdict(list)
    for bar in bars:
        args = bar["args"]
        if hint := _HINT.search(args["event-hint"].text()):
            times = args["dispatch-time-us"].time(), args["finish-time-us"].time()
            visits[_task(bar), int(hint[2])].append(times)
    for pending in visits.values():
        pending.sort(reverse=True)
    capture.rows.sort(key=lambda row: row.start)
    for index, row in enumerate(capture.rows):
        if visits.get((row.task, row.core)):
            sent, seen = visits[row.task, row.core].pop()
            capture.rows[index] = row._replace(sent=sent, seen=seen)
        elif bars:
            capture.lost_rows += 1
