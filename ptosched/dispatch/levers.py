"""What could be changed about a run, each as a workload or a policy to replay."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from ptosched.dispatch.changes import scaled
from ptosched.dispatch.metrics import bounds
from ptosched.dispatch.model.machine import CORES_PER_CLUSTER, MAX_CLUSTERS, MAX_THREADS, Overheads
from ptosched.dispatch.model.workload import Workload

Kind = Literal["kernel", "policy", "cores", "overhead"]
KERNEL_FACTOR = 0.5


class Lever(NamedTuple):
    """`policy` is None where it stays. `change` says in words what is done."""

    kind: Kind
    name: str
    change: str
    workload: Workload
    policy: str | None = None


def machine_levers(workload: Workload) -> Iterator[Lever]:
    machine = workload.machine
    clusters = min(2 * machine.clusters, MAX_CLUSTERS)
    if clusters > machine.clusters:
        larger = replace(workload, machine=machine._replace(clusters=clusters))
        yield Lever("cores", "clusters", f"{clusters} in place of {machine.clusters}", larger)
    if any(workload.overheads):
        yield Lever(
            "overhead", "dispatch overhead", "none", replace(workload, overheads=Overheads())
        )
        if machine.threads < min(MAX_THREADS, machine.clusters):
            threads = machine.threads + 1
            more = replace(workload, machine=machine._replace(threads=threads))
            yield Lever("cores", "threads", f"{threads} in place of {machine.threads}", more)


def kernel_levers(workload: Workload, most: int) -> Iterator[Lever]:
    """The kernels with most time on the critical path, or spread over the cores of their type."""
    tasks, on_path, spread = workload.tasks, Counter[str](), Counter[str]()
    members: dict[str, list[int]] = {}
    for index, task in enumerate(tasks):
        members.setdefault(task.kernel or task.id, []).append(index)
        for part, slot in enumerate(task.mask):
            cores = workload.machine.clusters * CORES_PER_CLUSTER[slot.core_type]
            spread[task.kernel or task.id] += sum(block[part] for block in task.durations) // cores
    for index in bounds(workload).critical_tasks:
        on_path[tasks[index].kernel or tasks[index].id] += max(map(max, tasks[index].durations))
    for name, _ in (on_path + spread).most_common(most):
        faster = scaled(workload, dict.fromkeys(members[name], KERNEL_FACTOR))
        yield Lever("kernel", name, "half the time", faster)
