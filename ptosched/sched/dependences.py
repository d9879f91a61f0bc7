"""The edges that registers, memory, effects and pinned instructions call for.

There are about as many memory edges as accesses. Accesses whose addresses differ by a constant
form a family, in which byte ranges compare exactly and a write hides what it overwrites. Between
families, ranges are widened by what the unknowns can be. An access that would need many edges
becomes a gate instead: everything before it in its space comes first, and everything after it
follows. That loses some freedom and no order.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from ptosched.ir.affine import Affine, Interval, Terms
from ptosched.sched.graph import Edge, EdgeKind, Graph
from ptosched.sched.instr import Access, Instr, Order, Reg

_MAX_FAMILIES = 16
_MAX_EDGES = 24
_MAY_ALIAS = "may-alias memory access in original order"
_ADDRESS_UPDATE_LATENCY = 1
# Unread writes are each ordered after every reader, so past this many they queue up instead.
_MAX_READERS_OF_UNREAD_WRITES = 8


def build_graph(instrs: Sequence[Instr], extra: Iterable[Edge] = ()) -> Graph:
    by_name, implicit = _register_edges(instrs)
    edges = [*by_name, *memory_edges(instrs), *implicit, *_effect_edges(instrs)]
    edges += [*_pin_edges(instrs), *extra]
    return Graph([instr.sched_class.latency for instr in instrs], dict.fromkeys(edges))


class _History:
    """What has happened to one register since its last write that matters."""

    __slots__ = ("readers", "unread_writes", "writer")

    def __init__(self, writer: int | None) -> None:
        self.writer = writer
        self.readers: list[int] = []
        self.unread_writes: list[int] = []


def _register_edges(instrs: Sequence[Instr]) -> tuple[list[Edge], list[Edge]]:
    by_name: list[Edge] = []
    implicit: list[Edge] = []
    histories: dict[Reg, _History] = {}
    unread = _unread_writes(instrs)
    for node, instr in enumerate(instrs):
        for position, reg in enumerate(instr.uses):
            history = histories.get(reg) or histories.setdefault(reg, _History(None))
            if history.writer is not None:
                edge = _read_edge(instrs, history.writer, node, reg, position)
                (implicit if reg.kind == "implicit" else by_name).append(edge)
            if history.readers[-1:] != [node]:
                history.readers.append(node)
        for reg in instr.defs:
            if (before := histories.get(reg)) is None:
                before = histories[reg] = _History(None)
            stays_unread = (node, reg) in unread
            if stays_unread and len(before.readers) <= _MAX_READERS_OF_UNREAD_WRITES:
                implicit += _write_edges(before, node, reg, ())
                before.unread_writes.append(node)
            else:
                edges = _write_edges(before, node, reg, before.unread_writes)
                (implicit if reg.kind == "implicit" else by_name).extend(edges)
                histories[reg] = _History(node)
    return by_name, implicit


def _unread_writes(instrs: Sequence[Instr]) -> set[tuple[int, Reg]]:
    """Writes of implicit registers that the region overwrites before anything reads them."""
    unread: set[tuple[int, Reg]] = set()
    overwritten: set[Reg] = set()
    for node in reversed(range(len(instrs))):
        for reg in dict.fromkeys(instrs[node].defs):
            if reg in overwritten:
                unread.add((node, reg))
            elif reg.kind == "implicit":
                overwritten.add(reg)
        if overwritten:
            overwritten.difference_update(instrs[node].uses)
    return unread


def _read_edge(instrs: Sequence[Instr], writer: int, node: int, reg: Reg, position: int) -> Edge:
    latency = instrs[writer].sched_class.delay_to(instrs[node].sched_class)
    if reg.kind == "updated-address":
        reason = f"post-update address operand #{position}"
        return Edge(writer, node, "data", min(latency, _ADDRESS_UPDATE_LATENCY), reason)
    reason = f"ssa operand #{position}" if reg.kind == "value" else _worded("read of", reg)
    return Edge(writer, node, "data", latency, reason)


def _write_edges(history: _History, node: int, reg: Reg, unread: Iterable[int]) -> Iterator[Edge]:
    for writer in (history.writer, *unread):
        if writer is not None and writer != node:
            yield Edge(writer, node, "output", 0, _worded("write of", reg))
    for reader in history.readers:
        if reader != node:
            yield Edge(reader, node, "anti", 0, _worded("anti-dependence on", reg))


def _worded(action: str, reg: Reg) -> str:
    return f"implicit {action} {reg.name}" if reg.kind == "implicit" else f"{action} {reg.name}"


def _effect_edges(instrs: Sequence[Instr]) -> Iterator[Edge]:
    previous = None
    for node, instr in enumerate(instrs):
        if instr.order in (Order.EFFECT, Order.FENCE):
            if previous is not None:
                reason = "side effects in original order"
                if Order.FENCE in (instr.order, instrs[previous].order):
                    side = "before" if instr.order is Order.FENCE else "after"
                    reason = f"{side} scheduling barrier"
                yield Edge(previous, node, "sync", 0, reason)
            previous = node


def _pin_edges(instrs: Sequence[Instr]) -> Iterator[Edge]:
    pin, cause = None, ""
    for node, instr in enumerate(instrs):
        if pin is not None:
            yield Edge(pin, node, "artificial", 0, f"{cause} preserves successor order")
        if instr.order is Order.PINNED or not instr.sched_class.known:
            cause = "pinned op" if instr.sched_class.known else "unknown sched class"
            for earlier in range(0 if pin is None else pin + 1, node):
                yield Edge(earlier, node, "artificial", 0, f"{cause} preserves predecessor order")
            pin = node


class _Family:
    """For each stretch of bytes, which starts at its `cuts` entry: last writer, later readers."""

    def __init__(self) -> None:
        self._cuts: list[float] = [-math.inf]
        self._writers: list[tuple[int, ...]] = [()]
        self._readers: list[list[int]] = [[]]

    def conflicts(self, start: float, end: float, writes: bool) -> Iterator[int]:
        for index in range(bisect_right(self._cuts, start) - 1, bisect_left(self._cuts, end)):
            yield from self._writers[index]
            if writes:
                yield from self._readers[index]

    def record(self, start: float, end: float, writes: bool, node: int) -> None:
        first, last = self._cut(start), self._cut(end)
        if writes:
            self._cuts[first:last] = [start]
            self._writers[first:last] = [(node,)]
            self._readers[first:last] = [[]]
        else:
            for readers in self._readers[first:last]:
                readers.append(node)

    def _cut(self, at: float) -> int:
        index = bisect_left(self._cuts, at)
        if at != math.inf and self._cuts[index : index + 1] != [at]:
            self._cuts.insert(index, at)
            self._writers.insert(index, self._writers[index - 1])
            self._readers.insert(index, self._readers[index - 1].copy())
        return index


class _Space:
    """The accesses of one address space since its gate. The family None may be anywhere."""

    def __init__(self, gate: int | None = None) -> None:
        self.gate = gate
        self.nodes: list[int] = []
        self._families: dict[Terms | None, _Family] = {}
        self._distances: dict[tuple[Terms | None, Terms | None], Interval] = {}

    def add(self, node: int, access: Access) -> list[int] | None:
        """The earlier accesses that this one must follow; None if they are too many."""
        terms, start, end = self._place(access)
        found: list[int] = []
        for other, family in self._families.items():
            low, high = self._distance(terms, other)
            conflicts = family.conflicts(start + low, end + high, access.writes)
            found += islice(conflicts, _MAX_EDGES + 1)
        if len(found) > _MAX_EDGES:
            return None
        self._families.setdefault(terms, _Family()).record(start, end, access.writes, node)
        self.nodes.append(node)
        return found

    def _place(self, access: Access) -> tuple[Terms | None, float, float]:
        address = access.address
        has_room = len(self._families) < _MAX_FAMILIES
        if address and access.size and (has_room or address.terms in self._families):
            return address.terms, address.constant, address.constant + access.size
        return None, -math.inf, math.inf

    def _distance(self, terms: Terms | None, other: Terms | None) -> Interval:
        if terms is None or other is None:
            return Interval()
        if (terms, other) not in self._distances:
            self._distances[terms, other] = Affine(0, terms).minus(Affine(0, other)).bounds()
        return self._distances[terms, other]


def memory_edges(instrs: Sequence[Instr]) -> Iterator[Edge]:
    spaces: dict[str, _Space] = {}
    gate: int | None = None
    for node, instr in enumerate(instrs):
        is_fence = instr.order is Order.FENCE
        if not (is_fence or instr.accesses):
            continue
        if gate is not None:
            yield _edge(gate, node, instrs[gate].order is Order.FENCE, "after")
        if is_fence or any(access.ordered or access.space is None for access in instr.accesses):
            earlier = [n for space in spaces.values() for n in (space.gate, *space.nodes)]
            spaces, gate = {}, node
        else:
            earlier = [n for access in instr.accesses for n in _enter(spaces, node, access)]
        for first in dict.fromkeys(earlier):
            if first is not None and first != node:
                yield _edge(first, node, is_fence, "before")


def _enter(spaces: dict[str, _Space], node: int, access: Access) -> list[int | None]:
    name = access.space or ""
    space = spaces.get(name) or spaces.setdefault(name, _Space())
    conflicts = space.add(node, access)
    if conflicts is None:
        conflicts, spaces[name] = space.nodes, _Space(gate=node)
    return [space.gate, *conflicts]


def _edge(first: int, second: int, fenced: bool, side: str) -> Edge:
    kind: EdgeKind = "sync" if fenced else "memory"
    return Edge(first, second, kind, 0, f"{side} scheduling barrier" if fenced else _MAY_ALIAS)
