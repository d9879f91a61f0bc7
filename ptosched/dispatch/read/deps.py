"""deps.json, in every version, and the map of kernel names beside it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptosched.dispatch.model.machine import Slot
from ptosched.dispatch.model.workload import MAX_SUBTASKS
from ptosched.dispatch.read.capture import NO_KERNEL, shown, task_id
from ptosched.dispatch.read.document import Node

_LONGEST_ID = 20


class Declared(NamedTuple):
    """A submitted task. Older files leave out the kernels and the blocks."""

    node: Node
    kernels: Mapping[Slot, int] | None  # of the active cores
    blocks: int | None
    early_dispatch: bool


class Dependencies(NamedTuple):
    source: str
    edges: Sequence[tuple[int, int]]  # producer and consumer
    tasks: Mapping[int, Declared] | None = None  # in order of submission, without allocations


def read_deps(root: Node) -> Dependencies:
    tasks = _tasks(root["tasks"]) if root.get("tasks").given else None
    edges = []
    for edge in root["edges"]:
        if isinstance(edge.value, list):
            producer, consumer = edge.columns(2, 2)
        elif {flag.text() for flag in edge.get("flags", [])} != {"retain"}:
            producer, consumer = edge["pred"], edge["succ"]
        else:
            continue  # it only keeps a tensor alive
        edges.append((task_id(producer), task_id(consumer)))
        if tasks is not None and edges[-1][1] not in tasks:
            raise consumer.error(f"unknown task {shown(task_id(consumer))}: 'tasks' lacks it")
    return Dependencies(root.source.name, edges, tasks)


def _tasks(nodes: Node) -> dict[int, Declared]:
    tasks = {}
    for node in nodes:
        task, blocks = task_id(node["task_id"]), node.get("block_num")
        if task in tasks:
            raise node.error(f"task {shown(task)} is listed twice")
        tasks[task] = Declared(
            node,
            _kernels(node["kernel_ids"]) if node.get("kernel_ids").given else None,
            max(1, blocks.integer(0, MAX_SUBTASKS)) if blocks.given else None,
            node.get("early_dispatch", False).flag(),
        )
    return tasks


def _kernels(node: Node) -> dict[Slot, int]:
    ids = [kernel.integer(NO_KERNEL) for kernel in node.columns(len(Slot), len(Slot))]
    return {slot: kernel for slot, kernel in zip(Slot, ids, strict=True) if kernel != NO_KERNEL}


def read_kernel_names(root: Node) -> dict[int, str]:
    names = root.get("callable_id_to_name", {})
    numbers = [key for key in names.fields() if key.isdecimal() and len(key) < _LONGEST_ID]
    return {int(number): names.get(number, "").name() for number in numbers}
