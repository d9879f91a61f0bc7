"""What each flag is good for, gathered over all runs.

A flag here is a set of `set_flag` and `wait_flag` ops that pass one signal among them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ptosched.check.sync.hazards import Touch
from ptosched.check.sync.run.trace import Signalled, Trace
from ptosched.ir.ops import Op
from ptosched.pto.pipes.pipetable import Route
from ptosched.pto.pipes.signals import Flag

Clock = dict[str, int]
"""For each pipe, how many of its ops are known to have finished."""


class Hazard(NamedTuple):
    earlier: Touch
    later: Touch
    run: Trace


class FlagUsage(NamedTuple):
    route: Route
    ids: list[int]
    sets: list[Op]
    waits: list[Op]
    hazard: Hazard | None
    """Two accesses that nothing else orders."""
    implied: bool
    """In no run did it tell its pipe anything that other flags do not."""


class Source(NamedTuple):
    """The pipe that a clock comes from, and the latest deliveries to that."""

    pipe: str
    deliveries: "tuple[Delivery, ...]" = ()


class Delivery(NamedTuple):
    """A clock that a pipe has been given, by a wait or else by a barrier or a library op."""

    wait: Op | None
    before: Clock
    clock: Clock
    source: Source


def needed_waits(deliveries: Sequence[Delivery], pipe: str, number: int, depth: int = 3) -> set[Op]:
    """Some of those on every way by which a pipe has learnt that op `number` of `pipe` is over."""
    bringing = [one for one in deliveries if one.clock.get(pipe, 0) >= number]
    if not bringing or bringing[0].before.get(pipe, 0) >= number or not depth:
        return set()
    ways = []
    for one in bringing:
        ways.append({one.wait} if one.wait else set())
        if one.source.pipe != pipe:
            ways[-1] |= needed_waits(one.source.deliveries, pipe, number, depth - 1)
    return ways[0].intersection(*ways)


class UsageLog:
    def __init__(self) -> None:
        self.hazards: dict[Op, Hazard] = {}
        self.informative: set[Op] = set()
        self._partners: dict[Op, dict[Op, None]] = {}
        self._flags: dict[Op, Flag] = {}
        self._ids: dict[Op, set[int]] = {}

    def matched(self, setting: Signalled, waiting: Signalled) -> None:
        for one, other in ((setting, waiting), (waiting, setting)):
            assert isinstance(one.signal, Flag)
            self._flags[one.op] = one.signal
            self._partners.setdefault(one.op, {})[other.op] = None
            self._ids.setdefault(one.op, set()).add(one.id)

    def flags(self) -> list[FlagUsage]:
        found: list[FlagUsage] = []
        seen: set[Op] = set()
        for op in sorted(self._partners, key=lambda op: op.start):
            if op not in seen:
                seen.add(op)
                group = [op]
                for member in group:
                    group += (partners := [p for p in self._partners[member] if p not in seen])
                    seen.update(partners)
                found.append(self._usage_of(sorted(group, key=lambda op: op.start)))
        return found

    def _usage_of(self, ops: list[Op]) -> FlagUsage:
        waits = [op for op in ops if not self._flags[op].sets]
        return FlagUsage(
            self._flags[ops[0]].route,
            sorted({number for op in ops for number in self._ids[op]}),
            [op for op in ops if self._flags[op].sets],
            waits,
            next((self.hazards[op] for op in waits if op in self.hazards), None),
            implied=not any(op in self.informative for op in waits),
        )
