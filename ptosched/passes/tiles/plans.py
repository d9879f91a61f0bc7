"""The schedules that are worth writing out for one version of a function, and what they change."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ptosched.check.sync.messages import memory_name
from ptosched.ir.ops import Op
from ptosched.ir.source import Source
from ptosched.passes.sync.costs import Costs
from ptosched.passes.sync.section import Change
from ptosched.passes.tiles.buffers import Buffer, Dataflow
from ptosched.passes.tiles.emit import emit
from ptosched.passes.tiles.order import choose_order
from ptosched.passes.tiles.placement import place
from ptosched.passes.tiles.simulation import Schedule, Simulation
from ptosched.passes.tiles.slots import ample_slots, choose_slots
from ptosched.passes.tiles.statements import Statements

MOST_SLOTS = 3
_WORTH_REORDERING = 1.003
_NEARLY_UNHINDERED = 1.005


class Version:
    """The function after some rewrites, which made `changes` to the one that was `written`."""

    def __init__(self, code: Statements, costs: Costs, written: Statements) -> None:
        self.code, self.written, self.flow = code, written, Dataflow(code)
        self.simulation = Simulation(self.flow, costs)
        self.visits = self.simulation.whole(Schedule())
        self.changes: list[Change] = []
        self.stages = {"move": self.simulation.cycles(self.visits, {})}
        """The time after each rewrite, if no buffers shared bytes."""
        self.is_placed = not any(buffer.is_set_apart for buffer in self.simulation.buffers)

    @cached_property
    def as_written(self) -> float:
        addresses = {buffer: buffer.start for buffer in self.simulation.buffers if buffer.space}
        return self.simulation.placed_cycles(self.visits, Schedule(addresses=addresses))

    @cached_property
    def with_ample_room(self) -> float:
        return self.simulation.cycles(self.visits, ample_slots(self.simulation, MOST_SLOTS))

    def plans(self, effort: int) -> Iterator["Plan"]:
        """In a new order if that pays, and in the written one unless the new one fits with ease."""
        simulation = self.simulation
        if self.is_placed and self.as_written <= _NEARLY_UNHINDERED * self._busiest_pipe():
            yield Plan(self, Schedule(), self.as_written, [])
            return
        ordered = choose_order(simulation, ample_slots(simulation, MOST_SLOTS), effort)
        unhindered = simulation.cycles(simulation.whole(ordered), ordered.slots)
        if unhindered * _WORTH_REORDERING < self.with_ample_room and (plan := self.plan(ordered)):
            yield plan
            if plan.cycles * _NEARLY_UNHINDERED < self.with_ample_room:
                return
        if plan := self.plan(Schedule()):
            yield plan

    def filling_loops(self) -> set[int]:
        """The places of those that fill resident buffers, which a check may not cut short."""
        loops = (b.touches[0].op.parent for b in self.simulation.buffers if b.is_resident)
        return {self.code.module.source.origin(loop.name_start) for loop in loops if loop}

    def name_of(self, buffer: Buffer) -> str:
        """As the user knows it: a copy of a tile goes by the name of the original."""
        tile = buffer.touches[0].tile
        origin = self.code.module.source.origin(tile.op.name_start if tile.op else tile.start)
        return self._written_names.get(origin, tile.name)

    @cached_property
    def _written_names(self) -> dict[int, str]:
        origin, tiles = self.written.module.source.origin, self.written.extents
        return {origin(tile.op.name_start): tile.name for tile in tiles if tile.op}

    def _busiest_pipe(self) -> float:
        busy = Counter[int]()
        for visit in self.visits:
            busy[visit.pipe] += round(visit.cycles)
        return max(busy.values(), default=0)

    def plan(self, ordered: Schedule, most_slots: int = MOST_SLOTS) -> "Plan | None":
        placement = place(self.simulation, *choose_slots(self.simulation, ordered, most_slots))
        return placement and Plan(self, *placement)


class Plan(NamedTuple):
    version: Version
    schedule: Schedule
    cycles: float
    cramped: list[Buffer]

    def source(self) -> Source:
        return emit(self.version.simulation, self.schedule)

    def plainer(self) -> Iterator["Plan"]:
        """Those that need fewer event ids."""
        ordered = Schedule(order=self.schedule.order)
        most = max(self.schedule.slots.values(), default=1)
        options = [(ordered, count) for count in reversed(range(1, most))]
        if ordered.order:
            options.insert(1, (Schedule(), min(most, 2)))
        return filter(None, (self.version.plan(*option) for option in options))

    def roomier(self) -> "Plan | None":
        """With a second slot for every buffer that can have one, as real flags may need it."""
        simulation, slots = self.version.simulation, self.schedule.slots
        if slots.keys() == simulation.rotations.keys():
            return None
        wanted = replace(self.schedule, slots=ample_slots(simulation, 2) | slots, addresses={})
        placement = place(simulation, wanted, dict.fromkeys(slots, math.inf))
        if placement is None or placement.schedule.slots.keys() <= slots.keys():
            return None
        return Plan(self.version, placement.schedule, placement.cycles, self.cramped)

    def changes(self) -> list[Change]:
        schedule, code = self.schedule, self.version.code
        line, changes = code.module.line, list(self.version.changes)
        for buffer, address in schedule.addresses.items():
            name, at = self.version.name_of(buffer), line(buffer.touches[0].op)
            space = memory_name((buffer.space, None))
            if buffer in schedule.slots:
                changes.append(Change("rotate", name, at, schedule.slots[buffer], space))
            elif address != buffer.start:
                changes.append(Change("move", name, at, address, space))
        changes += [Change("prefetch", load.name, line(load)) for load in schedule.prefetched]
        for order in schedule.order.values():
            changes += [Change("reorder", op.name, line(op)) for op in _moved_up(order)]
        return sorted(dict.fromkeys(changes), key=lambda change: (change.line, change))

    def shares(self, as_written: float) -> dict[str, float]:
        """The part of the gain that each kind of change adds to those before it."""
        simulation, schedule = self.version.simulation, self.schedule
        times = dict(self.version.stages)
        times["rotate"] = simulation.cycles(self.version.visits, schedule.slots)
        ordered = simulation.whole(replace(schedule, prefetched=set()))
        times["reorder"] = simulation.cycles(ordered, schedule.slots)
        times["prefetch"] = simulation.cycles(simulation.whole(schedule), schedule.slots)
        gains, before = {}, as_written
        for stage, time in times.items():
            after = max(time, self.cycles)
            if after < before:
                gains[stage], before = before - after, after
        total = sum(gains.values())
        return {stage: gain / total for stage, gain in gains.items()} or {"flags": 1.0}


def _moved_up(order: list[Op]) -> Iterator[Op]:
    """Those that now come before an op that they followed."""
    earliest_later = float("inf")
    for op in reversed(order):
        if op.start > earliest_later:
            yield op
        earliest_later = min(earliest_later, op.start)
