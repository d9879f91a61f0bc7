"""Whether a rescheduled function may stand for the one that it was made from."""

from collections.abc import Iterator

from ptosched.amdgpu.program import Function
from ptosched.check.amdgpu.dataflow import Twins, dataflow_faults
from ptosched.check.amdgpu.fences import fence_faults
from ptosched.check.amdgpu.inflight import check_waits
from ptosched.check.amdgpu.memory import memory_faults
from ptosched.check.amdgpu.paths import Fault
from ptosched.check.amdgpu.spacing import as_fault, close_pairs, unsafe_replays


def find_fault(old: Function, new: Function) -> Fault | None:
    """The first that is found. Its instruction may be one of either function."""
    return next(_faults(old, new), None)


def _faults(old: Function, new: Function) -> Iterator[Fault]:
    """Each step relies on the ones before it having found nothing."""
    shapes = [[(b.label, [s.index for s in b.successors]) for b in f.blocks] for f in (old, new)]
    if shapes[0] != shapes[1]:
        yield Fault(next(old.instructions()), "the control flow has changed")
    twins: Twins = {}
    for before, after in zip(old.blocks, new.blocks, strict=True):
        if before.instructions or after.instructions:
            yield from dataflow_faults(before, after, twins)
            yield from memory_faults(before, after, twins)
    waits = check_waits(new)
    yield from waits.missing
    yield from fence_faults(old, new, twins, waits.proofs)
    if pairs := close_pairs(new):
        had = {
            (rule, twins.get(first), twins.get(second)): distance
            for (rule, first, second), distance in close_pairs(old).items()
        }
        for key, distance in pairs.items():
            if not key[0].at_most or distance < had.get(key, key[0].states):
                yield as_fault(*key, distance)
    if not any(unsafe_replays(old)):
        yield from unsafe_replays(new)
