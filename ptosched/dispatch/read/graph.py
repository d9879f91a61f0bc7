"""A hand-written graph. Its fields are strict, because a misspelt one would change the result."""

from collections.abc import Mapping, Sequence

from ptosched.dispatch.model.machine import (
    DEFAULT_PLATFORM,
    MAX_CLUSTERS,
    MAX_THREADS,
    PLATFORMS,
    Machine,
    Overheads,
    Slot,
    whole_device,
)
from ptosched.dispatch.model.workload import MAX_SUBTASKS, TOO_MANY_SUBTASKS, Task, Workload
from ptosched.dispatch.read.document import Node, suggestion

VERSION = 1
_GRAPH_FIELDS = ("version", "platform", "clusters", "threads", "overheads_us", "tasks", "comment")
_TASK_FIELDS = (
    "id",
    "kernel",
    "cores",
    "duration_us",
    "blocks",
    "after",
    "submit_us",
    "sync_start",
    "early_dispatch",
    "comment",
)
_SLOTS = {slot.name.lower(): slot for slot in Slot}


def read_graph(root: Node) -> Workload:
    version = root.get("version", VERSION)
    if version.integer(1) != VERSION:
        raise version.error(f"this graph has version {version.value}; ptosched reads {VERSION}")
    root.allow_only(_GRAPH_FIELDS)
    machine, overheads = _machine(root), _overheads(root.get("overheads_us", {}))
    nodes = list(root["tasks"])
    indices: dict[str, int] = {}
    for index, node in enumerate(nodes):
        node.allow_only(_TASK_FIELDS)
        if indices.setdefault(_id(node["id"]), index) != index:
            raise node["id"].error(f"two tasks have the id '{_id(node['id'])}'")
    tasks, subtasks = [], 0
    for node in nodes:
        tasks.append(_task(node, indices))
        subtasks += tasks[-1].subtasks or 1
        if subtasks > MAX_SUBTASKS:
            raise node.error(TOO_MANY_SUBTASKS)
    workload = Workload(
        root.source.name,
        tasks,
        machine,
        overheads,
        {name: "given" for name, cost in overheads._asdict().items() if cost},
        lambda index: nodes[index].locate(),
    )
    workload.reject_cycles()
    return workload


def _machine(root: Node) -> Machine:
    device = whole_device(root.get("platform", DEFAULT_PLATFORM).choice(PLATFORMS))
    return device._replace(
        clusters=root.get("clusters", device.clusters).integer(1, MAX_CLUSTERS),
        threads=root.get("threads", device.threads).integer(1, MAX_THREADS),
    )


def _overheads(node: Node) -> Overheads:
    node.allow_only(Overheads._fields)
    return Overheads(*(node.get(name, 0).time() for name in Overheads._fields))


def _id(node: Node) -> str:
    name = str(node.value) if type(node.value) is int else node.name()
    if not name:
        raise node.expected("a name")
    return name


def _task(node: Node, indices: Mapping[str, int]) -> Task:
    cores = [_SLOTS[core.choice(_SLOTS)] for core in node["cores"]]
    if len(set(cores)) < len(cores):
        raise node["cores"].error("a core is named twice; for several blocks, give 'blocks'")
    return Task(
        id=_id(node["id"]),
        kernel=node.get("kernel", "").name(),
        mask=tuple(sorted(cores)),
        durations=_durations(node, cores),
        after=tuple(dict.fromkeys(_producer(name, indices) for name in node.get("after", []))),
        submit=node.get("submit_us", 0).time(),
        sync_start=node.get("sync_start", False).flag(),
        early_dispatch=node.get("early_dispatch", False).flag(),
    )


def _producer(node: Node, indices: Mapping[str, int]) -> int:
    name = _id(node)
    if name not in indices:
        raise node.error(f"unknown task '{name}'{suggestion(name, indices)}")
    return indices[name]


def _durations(task: Node, cores: Sequence[Slot]) -> list[tuple[int, ...]]:
    if not cores:
        if task.get("duration_us", 0).time():
            raise task["duration_us"].error("a task without cores is a dummy, and takes no time")
        return []
    given = task["duration_us"]
    if not isinstance(given.value, list):
        return [_block(given, cores)] * task.get("blocks", 1).integer(1, MAX_SUBTASKS)
    blocks = task.get("blocks", len(given.value) or 1).integer(1, MAX_SUBTASKS)
    if blocks != len(given.value):
        raise given.error(f"a list needs one duration a block: {blocks}, not {len(given.value)}")
    return [_block(block, cores) for block in given]


def _block(node: Node, cores: Sequence[Slot]) -> tuple[int, ...]:
    if not isinstance(node.value, dict):
        return (node.time(),) * len(cores)
    names = [slot.name.lower() for slot in sorted(cores)]
    node.allow_only(names)
    return tuple(node[name].time() for name in names)
