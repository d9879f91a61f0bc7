"""An address for each buffer, such that the reuse of bytes ties pipes together as little as it can.

Buffers that are alive together may not overlap. Others may, at a price: the time by which the
later one's first write would be held up, in a run where nothing is shared.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ptosched.ir.ops import Block, Op
from ptosched.passes.tiles.buffers import Buffer
from ptosched.passes.tiles.simulation import Schedule, Simulation, Visit
from ptosched.passes.tiles.slots import Worth
from ptosched.passes.tiles.statements import SPACES, Span
from ptosched.pto.pipes import pipetable

_RECENT = 48
# Times are not exact, so a reuse that is nearly too early has a price as well.
_MARGIN = 400
_GOOD_ENOUGH = 1.003
_MOST_ATTEMPTS = 6
_BLOCKED = 1 << 60

Prices = dict[Buffer, dict[Buffer, int]]


class Placement(NamedTuple):
    """`cramped` are the buffers that would gain from slots for which there is no room."""

    schedule: Schedule
    cycles: float
    cramped: list[Buffer]


def lifetimes(simulation: Simulation, schedule: Schedule) -> dict[Buffer, Span]:
    """The first and the last place, in the schedule's order, at which each buffer is in use."""
    places: dict[Op, Span] = {}

    def number(block: Block, place: int) -> int:
        for op in simulation.statements(block, schedule):
            first = place = place + 1
            for inner in op.blocks():
                place = number(inner, place) + 1
            places[op] = first, place
        return place

    end, found = number(simulation.code.body, 0) + 1, {}
    for buffer in simulation.buffers:
        ops = {touch.op for touch in buffer.touches}
        first, last = min(places[op][0] for op in ops), max(places[op][0] for op in ops)
        spans = [(0 if buffer.is_unwritten else first, last)]
        for op in ops:
            for loop in simulation.code.loops_around(op):
                low, high = places[loop.op]
                is_early = op in schedule.prefetched and op.block is loop.body
                if loop.op in buffer.live_into or first < low or last > high or is_early:
                    spans.append((low, high))
        found[buffer] = (0, end) if buffer.escapes else (min(spans)[0], max(h for _, h in spans))
    return found


def place(simulation: Simulation, wanted: Schedule, worth: Worth) -> Placement | None:
    """None if some memory has no room, even with one slot for each buffer."""
    visits = simulation.whole(wanted)
    lives, prices = lifetimes(simulation, wanted), _prices(simulation, wanted, visits)
    best = Placement(wanted, simulation.cycles(visits, wanted.slots), [])
    for space in SPACES:
        memory = _Memory(simulation, space, lives, prices)
        if not memory.buffers:
            continue
        found: list[tuple[float, int, Schedule]] = []
        for schedule in memory.attempts(best.schedule, worth):
            found.append((simulation.placed_cycles(visits, schedule), len(found), schedule))
            if found[-1][0] <= _GOOD_ENOUGH * best.cycles or len(found) == _MOST_ATTEMPTS:
                break
        if not found:
            return None
        cycles, _, schedule = min(found)
        best = Placement(schedule, cycles, [])
    cramped = [buffer for buffer in wanted.slots if buffer not in best.schedule.slots]
    return best._replace(cramped=sorted(cramped, key=lambda buffer: -worth.get(buffer, 0)))


def _prices(simulation: Simulation, schedule: Schedule, visits: list[Visit]) -> Prices:
    earliest_ends = simulation.ends(visits, schedule.slots)
    tails = simulation.ends(reversed(visits), schedule.slots, backwards=True)[::-1]
    total = max(earliest_ends, default=0)
    prices: Prices = defaultdict(lambda: defaultdict(int))
    last_uses: dict[str, dict[int, dict[Buffer, float]]] = defaultdict(lambda: defaultdict(dict))
    for visit, end, tail in zip(visits, earliest_ends, tails, strict=True):
        for number, _, writes in visit.uses:
            buffer = simulation.buffers[number]
            for pipe, recent in last_uses[buffer.space].items() if writes else ():
                for other, busy_until in recent.items() if pipe != visit.pipe else ():
                    price = 1 + max(0, round(busy_until + _MARGIN - (total - tail)))
                    prices[buffer][other] += price
                    prices[other][buffer] += price
            recent = last_uses[buffer.space][visit.pipe]
            recent.pop(buffer, None)
            recent[buffer] = end
            if len(recent) > _RECENT:
                del recent[next(iter(recent))]
    return prices


class _Memory:
    def __init__(
        self, simulation: Simulation, space: str, lives: dict[Buffer, Span], prices: Prices
    ) -> None:
        code = simulation.code
        self.buffers = [buffer for buffer in simulation.buffers if buffer.space == space]
        self._simulation, self._prices = simulation, prices
        self._room = pipetable.room(code.kernel.target(code.function), space) or 0
        self._unit = pipetable.alignment(space)
        self._reserved = [span for own, span in code.rings if own == space]
        idle = (b for b in simulation.flow.buffers.values() if b.escapes and not b.touches)
        self._reserved += [(b.start, b.start + b.size) for b in idle if b.space == space]
        self._alive_with: dict[Buffer, list[Buffer]] = {buffer: [] for buffer in self.buffers}
        alive: list[Buffer] = []
        for buffer in sorted(self.buffers, key=lives.__getitem__):
            alive = [other for other in alive if lives[other][1] >= lives[buffer][0]]
            for other in alive:
                self._alive_with[other].append(buffer)
            self._alive_with[buffer] += alive
            alive.append(buffer)

    def attempts(self, schedule: Schedule, worth: Worth) -> Iterator[Schedule]:
        """With fewer and fewer slots; the last ones start from where the tiles were."""

        def placed(addresses: dict[Buffer, int]) -> Schedule:
            flow = self._simulation.flow
            early = {
                load
                for load in schedule.prefetched
                if flow.buffers[flow.code.touches[load][0].tile] in slots
            }
            both = schedule.addresses | addresses
            return replace(schedule, slots=dict(slots), addresses=both, prefetched=early)

        slots = dict(schedule.slots)
        if addresses := self._pack(slots, {}, stays=True):
            yield placed(addresses)
        while True:
            if addresses := self._pack(slots, {}) or self._pack(slots, {}, tightly=True):
                yield placed(addresses)
            rotating = [buffer for buffer in self.buffers if buffer in slots]
            if not rotating:
                break
            rotating.sort(key=lambda b: (-slots[b], worth.get(b, 0) / b.size))
            for buffer in rotating[: 1 + len(rotating) // 4]:
                slots[buffer] -= 1
                if slots[buffer] == 1:
                    del slots[buffer]
        as_written = {buffer: buffer.start for buffer in self.buffers}
        fits = all(b.start + b.size <= self._room for b in self.buffers if b.is_movable)
        if fits and not (schedule.order or schedule.prefetched):
            yield placed(self._pack(slots, as_written, stays=True) or as_written)

    def _pack(
        self,
        slots: dict[Buffer, int],
        start_from: dict[Buffer, int],
        stays: bool = False,
        tightly: bool = False,
    ) -> dict[Buffer, int] | None:
        """The largest first, and then each once more, now that all its neighbours are known."""
        sizes = {buffer: buffer.size * slots.get(buffer, 1) for buffer in self.buffers}
        addresses = {b: b.start for b in self.buffers if not b.is_movable} | start_from
        movable = sorted((b for b in self.buffers if b.is_movable), key=lambda b: -sizes[b])
        for is_priced in (not tightly, True):
            for buffer in movable:
                preferred = addresses.get(buffer, buffer.start if stays else 0)
                address = self._cheapest(buffer, sizes, addresses, preferred, is_priced)
                if address is None and buffer not in addresses:
                    return None
                addresses[buffer] = preferred if address is None else address
        return addresses

    def _cheapest(
        self,
        buffer: Buffer,
        sizes: dict[Buffer, int],
        addresses: dict[Buffer, int],
        preferred: int,
        is_priced: bool,
    ) -> int | None:
        """A sweep over the addresses at which the price changes."""
        priced = self._prices[buffer] if is_priced else {}
        others = {**priced, **dict.fromkeys(self._alive_with[buffer], _BLOCKED)}
        taken = [(low, high, _BLOCKED) for low, high in self._reserved]
        for other, price in others.items():
            if other in addresses and other is not buffer:
                taken.append((addresses[other], addresses[other] + sizes[other], price))
        changes = defaultdict(int, {0: 0, preferred: 0})
        for low, high, price in taken:
            first = max(0, low - sizes[buffer] + 1)
            changes[first + -first % self._unit] += price
            changes[high + -high % self._unit] -= price
        price, offers = 0, []
        for address in sorted(changes):
            price += changes[address]
            if price < _BLOCKED and address + sizes[buffer] <= self._room:
                offers.append((price, address != preferred, address))
        return min(offers)[2] if offers else None
