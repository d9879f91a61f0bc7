"""The order of accesses that another lane or wave can rely on.

Within a wave, and within a work-group that shares one cache, an acquire or a release is a plain
access: LLVM's SIMemoryLegalizer adds no flag and often no wait, because the hardware serves a
wave's accesses in the order of issue. So a plain access may be a flag, or the data behind one:

    global_store_dword v3, v1, s[0:1]              ; data
    global_store_dword v3, v2, s[0:1] offset:256   ; flag: other bytes, and yet it must stay second

So nothing passes an access that may be a flag, and a store that may be one passes nothing. Within
one address space no access passes a store and no store an access, since lanes also hand each other
data with no flag at all. Scratch memory belongs to one lane, and anything may pass a scalar load.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ptosched.passes.asm.bundles import Bundle
from ptosched.sched.graph import Edge

_REASON = "another lane or wave may rely on the order of these accesses"


def issue_order_edges(bundles: Sequence[Bundle]) -> Iterator[Edge]:
    last_flag: list[int] = []
    last_store: dict[str, int] = {}
    loads = defaultdict[str, list[int]](list)  # since the last store to their space
    for node, bundle in enumerate(bundles):
        for access in bundle.instructions:
            if not (access.address and access.is_shared_access):
                continue
            writes, spaces = "load" not in access.traits, access.address.spaces
            rivals = [*loads, *last_store] if writes and access.may_be_flag else spaces
            earlier = [*last_flag, *(last_store[space] for space in rivals if space in last_store)]
            if writes:
                earlier += (load for space in rivals for load in loads.pop(space, ()))
            yield from (
                Edge(first, node, "memory", 0, _REASON) for first in earlier if first != node
            )
            if access.may_be_flag:
                last_flag = [node]
            for space in spaces if "smem" not in access.traits else ():
                if writes:
                    last_store[space] = node
                else:
                    loads[space].append(node)
