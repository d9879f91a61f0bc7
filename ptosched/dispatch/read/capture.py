"""What a timing file says, whatever its layout. Times are on the file's own axis."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ptosched.dispatch.model.machine import (
    DEFAULT_PLATFORM,
    MAX_CLUSTERS,
    MAX_THREADS,
    PLATFORMS,
    Machine,
    Slot,
    whole_device,
)
from ptosched.dispatch.read.document import Node
from ptosched.ir.diagnostics import InputError, Log
from ptosched.ir.source import Location

MAX_CORES = MAX_CLUSTERS * len(Slot)
MODELLED_RUNTIME = "tensormap_and_ringbuffer"
NO_KERNEL = -1
_RING_SHIFT = 32
_DECIMAL = re.compile(r"[0-9]{1,20}")
_SHOWN_ID = re.compile(r"\b(?:r([0-9]{1,3}))?t([0-9]{1,10})\b")


def task_id(node: Node) -> int:
    """Ids are strings in deps.json, and numbers elsewhere."""
    if isinstance(node.value, str) and _DECIMAL.fullmatch(node.value):
        return int(node.value)
    return node.integer()


def shown(task: int) -> str:
    """An id as the runtime's own tools write it."""
    ring, local = divmod(task, 1 << _RING_SHIFT)
    return f"r{ring}t{local}" if ring else f"t{local}"


def as_shown(name: str) -> str:
    """An id copied from deps.json is rewritten; any other name stays."""
    return shown(int(name)) if _DECIMAL.fullmatch(name) else name


def ids_in(text: str) -> list[int]:
    return [int(ring or 0) << _RING_SHIFT | int(local) for ring, local in _SHOWN_ID.findall(text)]


class Row(NamedTuple):
    """One subtask that ran."""

    node: Node
    task: int
    core: int
    core_type: str
    start: int
    end: int
    sent: int | None = None
    seen: int | None = None  # when its thread saw it finished
    kernel: int = NO_KERNEL


class Phase(NamedTuple):
    """A stretch of one kind of work on a scheduler thread."""

    start: int
    end: int
    thread: int
    kind: str
    turn: int  # of the thread's loop
    items: int  # subtasks sent or retired, tasks wired, consumers told


@dataclass
class Capture:
    source: str
    rows: list[Row] = field(default_factory=list)
    phases: list[Phase] = field(default_factory=list)
    submits: dict[int, int] = field(default_factory=dict)  # by task: when its submission ended
    edges: list[tuple[int, int]] | None = None  # producer and consumer, if the layout has them
    coreless: set[int] = field(default_factory=set)  # dummies, and tasks with a false predicate
    kernel_names: dict[int, str] = field(default_factory=dict)
    lost_rows: int = 0  # that the file itself gives away
    truncated: bool = False
    is_chip_swimlane: bool = False  # as the records have been called since August 2026
    runtime: str = MODELLED_RUNTIME
    platform: str | None = None
    cores: int | None = None
    threads: int | None = None

    def add_submit(self, task: int, end: int) -> None:
        """Older runtimes record each step of a submission."""
        self.submits[task] = max(end, self.submits.get(task, end))


def recorded_machine(capture: Capture, log: Log) -> Machine:
    clusters = capture.cores // len(Slot) if capture.cores else _guess_clusters(capture, log)
    larger = clusters > PLATFORMS[DEFAULT_PLATFORM].clusters
    platform = capture.platform or ("a5" if larger else DEFAULT_PLATFORM)
    threads = capture.threads or _guess_threads(capture, whole_device(platform), clusters)
    if threads > MAX_THREADS:
        raise InputError(Location(capture.source), f"more than {MAX_THREADS} scheduler threads")
    machine = Machine(platform, clusters, threads)
    for row in capture.rows:
        if row.core >= machine.cores or machine.type_of(row.core) != row.core_type:
            where = f"a device of {clusters} clusters"
            raise row.node.error(f"core {row.core} is not an {row.core_type.upper()} on {where}")
    return machine


def _guess_threads(capture: Capture, device: Machine, clusters: int) -> int:
    """A thread that left no phases may still have been there, if its clusters ran nothing."""
    usual = device._replace(clusters=clusters)
    seen = max((phase.thread + 1 for phase in capture.phases), default=usual.threads)
    ran_unseen = any(usual.thread_of(row.core) >= seen for row in capture.rows)
    return seen if ran_unseen else max(seen, usual.threads)


def _guess_clusters(capture: Capture, log: Log) -> int:
    """The AIVs are numbered from the count of clusters on, so the cores in use bracket it."""
    aivs = [row.core for row in capture.rows if row.core_type == "aiv"]
    aics = [row.core for row in capture.rows if row.core_type == "aic"]
    fewest = min(MAX_CLUSTERS, max(max(aics, default=0), max(aivs, default=0) // len(Slot)) + 1)
    most = max(fewest, min([*aivs, MAX_CLUSTERS]))
    sizes = [facts.clusters for facts in PLATFORMS.values() if fewest <= facts.clusters <= most]
    clusters = min(sizes, default=most if aivs else fewest)
    if clusters != most or not (sizes or fewest == most):
        message = f"the number of clusters is not recorded; taking {clusters} (see --clusters)"
        log.warning(Location(capture.source), message)
    return clusters
