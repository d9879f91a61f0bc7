"""The order of accesses that another lane or wave can rely on.

Within a wave, and within a work-group that shares one cache, an acquire or a release is a plain
access: LLVM's SIMemoryLegalizer adds no flag and often no wait, because the hardware serves a
wave's accesses in the order of issue. So any plain access may be a flag, or the data behind one:

    global_store_dword v3, v1, s[0:1]              ; data
    global_store_dword v3, v2, s[0:1] offset:256   ; flag: other bytes, and yet it must stay second

Scratch memory belongs to one lane. A scalar load may read the data, but is no flag unless it is
marked as coherent, so later accesses may pass it.
"""

from collections.abc import Iterator, Sequence

from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.passes.asm.bundles import Bundle
from ptosched.sched.graph import Edge

_REASON = "another lane or wave may rely on the order of these accesses"


def reaches_shared_memory(instruction: Instruction) -> bool:
    return instruction.address is not None and instruction.address.spaces != ("scratch",)


def may_be_flag(instruction: Instruction) -> bool:
    return reaches_shared_memory(instruction) and "smem" not in instruction.traits


def issue_order_edges(bundles: Sequence[Bundle]) -> Iterator[Edge]:
    last_flag: int | None = None
    for node, bundle in enumerate(bundles):
        if last_flag is not None and any(map(reaches_shared_memory, bundle.instructions)):
            yield Edge(last_flag, node, "memory", 0, _REASON)
        if any(map(may_be_flag, bundle.instructions)):
            last_flag = node
