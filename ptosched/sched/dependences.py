"""The edges that registers, effects and pinned instructions call for."""

from collections.abc import Iterable, Iterator, Sequence

from ptosched.sched.graph import Edge, Graph
from ptosched.sched.instr import Instr, Order, Reg
from ptosched.sched.memory import memory_edges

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
    return f"{'implicit ' * (reg.kind == 'implicit')}{action} {reg.name}"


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
