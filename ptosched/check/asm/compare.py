"""Whether a rescheduled function may stand for the one that it was made from."""

from collections.abc import Iterator

from ptosched.amdgpu.asm.program import Function
from ptosched.check.asm.alu_waits import missing_alu_waits
from ptosched.check.asm.dataflow import Counterparts, dataflow_faults
from ptosched.check.asm.faults import ControlFlowChanged, Fault, TooClose
from ptosched.check.asm.fences import fence_faults
from ptosched.check.asm.inflight import check_waits
from ptosched.check.asm.memory import memory_faults, order_faults
from ptosched.check.asm.spacing import (
    close_pairs,
    is_certain,
    scalar_order_faults,
    surroundings_faults,
    unsafe_replays,
)


def find_fault(
    old: Function, new: Function, *, relaxed_memory: bool = False, assume_worst: bool = False
) -> Fault | None:
    """The first that is found. Its instruction may be one of either function.

    `assume_worst` is as for `check_waits`.
    """
    return next(_faults(old, new, relaxed_memory, assume_worst), None)


def _faults(
    old: Function, new: Function, relaxed_memory: bool, assume_worst: bool
) -> Iterator[Fault]:
    """Each step relies on the ones before it having found nothing."""
    shapes = [[(b.label, [s.index for s in b.successors]) for b in f.blocks] for f in (old, new)]
    if shapes[0] != shapes[1]:
        yield ControlFlowChanged(next(old.instructions()), None)
    counterparts: Counterparts = {}
    for before, after in zip(old.blocks, new.blocks, strict=True):
        if before.instructions or after.instructions:
            yield from dataflow_faults(before, after, counterparts)
            yield from memory_faults(before, after, counterparts)
            if not relaxed_memory:
                yield from order_faults(before, after, counterparts)
            if old.is_allocated:
                yield from surroundings_faults(before, after, counterparts)
            if old.is_allocated and old.target.generation == "gfx12":
                yield from scalar_order_faults(before, after, counterparts)
    waits = check_waits(new, assume_worst)
    yield from waits.missing
    yield from fence_faults(old, new, counterparts, waits.proofs, relaxed_memory)
    yield from _hazard_faults(old, new, counterparts)
    yield from unsafe_replays(new)
    yield from missing_alu_waits(new)


def _hazard_faults(old: Function, new: Function, counterparts: Counterparts) -> Iterator[Fault]:
    pairs = close_pairs(new)
    if not pairs:
        return
    had = {
        (rule, counterparts.get(first), counterparts.get(second)): distance
        for (rule, first, second), distance in close_pairs(old).items()
    }
    for (rule, first, second), distance in pairs.items():
        if is_certain(rule, new) or distance < had.get((rule, first, second), rule.states):
            yield TooClose(second, first, rule, distance)
