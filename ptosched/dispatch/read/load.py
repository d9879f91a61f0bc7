"""Finds the files of a run, and tells from its content what each one is."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ptosched.dispatch.model.workload import Workload, some
from ptosched.dispatch.read.capture import Capture
from ptosched.dispatch.read.deps import Dependencies, read_deps, read_kernel_names
from ptosched.dispatch.read.document import Node, parse
from ptosched.dispatch.read.graph import read_graph
from ptosched.dispatch.read.join import join
from ptosched.dispatch.read.records import read_microsecond_records, read_tick_records
from ptosched.dispatch.read.trace import read_trace
from ptosched.ir.diagnostics import InputError, Log
from ptosched.ir.source import Location
from ptosched.system.files import STANDARD_STREAM, read_source

_RECORDS = ("*_swimlane_records.json", "l2_perf_records.json", "perf_swimlane_*.json")
_TRACES = ("merged_swimlane*.json",)
_PYPTO_FOLDERS = ("dfx_outputs", "dfx_outputs/rank*/d*", "rank*/d*", "d[0-9]*")
_NAME_MAPS = ("name_map*.json",)
_DEPS = "deps.json"


def load(source: str, log: Log) -> Workload:
    """`source` is a graph, a run's folder, any of the run's files, or `-`."""
    if source == STANDARD_STREAM:
        return _interpret(parse(read_source(source)), None, log)
    try:
        path = _timing_file(Path(source)) if Path(source).is_dir() else Path(source)
        root = _read(path)
        if _is_deps(root):
            timing = _read(_timing_file(path.parent))
            return _recorded(_capture(timing), read_deps(root), path.parent, log)
        return _interpret(root, path.parent, log)
    except OSError as error:
        raise InputError(Location(source), f"cannot read it: {error.strerror}") from None


def input_files(workload: Workload) -> list[Path]:
    """What was read, and the rest of a recorded run."""
    path = Path(workload.source)
    patterns = (*_RECORDS, *_TRACES, *_NAME_MAPS, _DEPS) if workload.recording else ()
    return [path, *_matching(path.parent, patterns)]


def _read(path: Path) -> Node:
    return parse(read_source(path))


def _interpret(root: Node, folder: Path | None, log: Log) -> Workload:
    if _is_deps(root):
        raise root.error("deps.json holds no times; give the folder of its run")
    if not _reader(root):
        if "tasks" not in root.fields():
            raise root.error("not a graph, timing records or a merged trace: it has no 'tasks'")
        return read_graph(root)
    capture = _capture(root)
    has_deps = folder and (folder / _DEPS).exists()
    deps = read_deps(_read(folder / _DEPS)) if folder and has_deps else _own_edges(capture, log)
    return _recorded(capture, deps, folder, log)


def _is_deps(root: Node) -> bool:
    """A graph that has `edges` by mistake should hear of its unknown field."""
    return "edges" in root.fields() and "cores" not in _first_task(root)


def _first_task(root: Node) -> Sequence[str]:
    return next((list(task.fields()) for task in root.get("tasks", [])), [])


def _reader(root: Node) -> Callable[[Node], Capture] | None:
    if "traceEvents" in root.fields():
        return read_trace
    if "aicore_tasks" in root.fields():
        return read_tick_records
    return read_microsecond_records if "task_id" in _first_task(root) else None


def _capture(root: Node) -> Capture:
    if reader := _reader(root):
        return reader(root)
    raise root.error("no subtask is recorded in this file")


def _own_edges(capture: Capture, log: Log) -> Dependencies:
    place, remedy = Location(capture.source), f"record the run with --enable-dep-gen for a {_DEPS}"
    if capture.edges is None:
        raise InputError(place, f"no {_DEPS} beside this file, which has no dependencies; {remedy}")
    if not capture.edges:
        log.warning(place, f"no dependencies are recorded, so all tasks run at once; {remedy}")
    elif "fanout" in capture.rows[0].node.fields():
        log.warning(place, f"'fanout' omits consumers submitted after the producer ended; {remedy}")
    return Dependencies(capture.source, capture.edges)


def _recorded(capture: Capture, deps: Dependencies, folder: Path | None, log: Log) -> Workload:
    name_maps = _matching(folder, _NAME_MAPS) if folder else []
    if len(name_maps) == 1:
        capture.kernel_names.update(read_kernel_names(_read(name_maps[0])))
    elif name_maps:
        log.warning(Location(str(folder)), "several name_map files are here, so none is used")
    return join(capture, deps, log)


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(path for path in found if not path.name.startswith("."))


def _timing_file(folder: Path) -> Path:
    """The records if there are any, because the trace is made from them."""

    def candidates(place: Path) -> list[Path]:
        return _matching(place, _RECORDS) or _matching(place, _TRACES)

    inner = _matching(folder, _PYPTO_FOLDERS)
    found = candidates(folder) or [path for place in inner for path in candidates(place)]
    if not found:
        wanted = ", ".join(_RECORDS + _TRACES)
        raise InputError(Location(str(folder)), f"no timing file is here; looked for {wanted}")
    if len(found) > 1:
        names = some([str(path.relative_to(folder)) for path in found])
        raise InputError(Location(str(folder)), f"several runs are here; name one of {names}")
    return found[0]
