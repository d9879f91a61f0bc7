"""Rating an order of a region, with the waits and the padding that it would get.

What each bundle waits for is the same in every legal order. So that is worked out once, and rating
an order is a loop over plain lists.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from ptosched.amdgpu.isa.counters import Counters
from ptosched.passes.asm.bundles import Bundle
from ptosched.passes.asm.obligations import Flight, Obligations
from ptosched.passes.asm.timing import Machine, interlocked, issue_slots
from ptosched.passes.asm.waits import Ages, Scoreboard, leaving
from ptosched.sched.timing import Bound, RegionSimulator, Step
from ptosched.sched.timing.trackers import Hazard


class Operation(NamedTuple):
    """An access on one counter. It is complete `latency` after its bundle, `node`, has started."""

    number: int
    counter: int
    node: int
    latency: int
    is_unordered: bool


class Node(NamedTuple):
    """A bundle, in cycles from the region's start. `inputs` and `hazards` are (node, distance).

    `awaits` has the numbers of operations, by counter. It holds the matrix unit for `hold` cycles.
    """

    slots: int
    release: int
    inputs: Sequence[tuple[int, int]]
    awaits: Sequence[tuple[int, Sequence[int]]]
    operations: Sequence[Operation]
    hold: int
    latency: int
    hazards: Sequence[tuple[int, int]]


class Run(NamedTuple):
    """By node: its start, and the wait states added before it. `waits` are those after a wait."""

    starts: list[int]
    padding: list[int]
    waits: set[int]
    cycles: int
    objective: int


class Surroundings(NamedTuple):
    """What is in flight above a region, and the code that runs next, block by block."""

    counters: Counters
    obligations: Obligations
    relaxed_memory: bool
    ages: Ages
    following: Sequence[Sequence[Bundle]]


class RegionTiming:
    """The nodes past `size` are those of the code that follows, which stays in its order.

    `origins` has each operation by its number; None for one that was issued before the region.
    """

    trips = 1

    def __init__(
        self,
        bundles: Sequence[Bundle],
        hazards: Iterable[Hazard],
        around: Surroundings,
        machine: Machine,
        plain: RegionSimulator,
    ) -> None:
        self.size, self._around, self._plain = len(bundles), around, plain
        self.nodes: list[Node] = []
        self.origins: list[Operation | None] = []
        self._counters = list(around.counters.by_name.values())
        self._numbers: dict[Flight, int] = {}
        self._writers: dict[str, tuple[int, int]] = {}
        self._enter(machine)
        spacing: dict[int, list[tuple[int, int]]] = {}
        for first, second, states in hazards:
            spacing.setdefault(second, []).append((first, states))
        rest_of_block, *blocks = around.following
        ages = around.ages
        for code in ([*bundles, *rest_of_block], *blocks):
            board = Scoreboard(around.counters, around.obligations, ages)
            for bundle in code:
                self._add(bundle, board, machine, spacing.get(len(self.nodes), ()))
            ages = leaving(board, around.obligations)
            self._numbers = {around.obligations.after_block(f): n for f, n in self._numbers.items()}
        self.work = len(self.nodes)
        self._last: tuple[Sequence[int], Run] | None = None

    def _enter(self, machine: Machine) -> None:
        """An operation's stamp is its place in its counter's list of completions."""
        self.unit_free = max([0, *(cycle - machine.now for cycle in machine.free.values())])
        self._stamps: list[int] = []
        self._completions: list[list[int]] = []
        self._unordered: list[int] = []
        self.arrivals: list[int] = []
        for counter in self._counters:
            ages = {f: age for f, age in self._around.ages.items() if f.counter == counter.name}
            ends = [max(0, end - machine.now) for end in machine.completions.get(counter.name, ())]
            ends = [0] * (2 + max(ages.values(), default=0)) + ends
            self._completions.append(ends)
            self._unordered.append(0)
            for flight, age in ages.items():
                self._numbers[flight] = len(self.origins)
                self.origins.append(None)
                self._stamps.append(stamp := len(ends) - 1 - age)
                self.arrivals.append(ends[stamp])
                if flight.op.event in counter.unordered:
                    self._unordered[-1] = max(self._unordered[-1], stamp)

    def _add(
        self,
        bundle: Bundle,
        board: Scoreboard,
        machine: Machine,
        hazards: Sequence[tuple[int, int]],
    ) -> None:
        node, awaits = len(self.nodes), self._awaits(board.awaited_by(bundle.instructions))
        slots = release = hold = latency = 0
        inputs: dict[int, int] = {}
        operations = []
        for instruction in bundle.instructions:
            found = machine.classes.of(instruction)
            registers, ahead = interlocked(instruction, found)
            for register in registers:
                if register not in self._writers:
                    ready = machine.ready.get(register, -ahead) - machine.now
                    release = max(release, ready + ahead - slots)
                elif (writer := self._writers[register])[0] != node:
                    inputs[writer[0]] = max(writer[1] + ahead - slots, inputs.get(writer[0], 0))
            self._writers.update(dict.fromkeys(instruction.writes, (node, slots + found.forward)))
            for counter in instruction.counters:
                number = self._numbers[Flight(instruction, counter.name, True)] = len(self.origins)
                is_unordered = instruction.event in counter.unordered
                index = self._counters.index(counter)
                operations.append(
                    Operation(number, index, node, slots + found.latency, is_unordered)
                )
                self.origins.append(operations[-1])
            if instruction.counters:
                board.issue(instruction)
                # Forgetting what a counter cannot hold any more keeps the work linear.
                board.wait({counter.name: counter.limit for counter in instruction.counters})
            if instruction.counters or "fixed" not in instruction.traits:
                latency = max(latency, slots + found.latency)
            hold += sum(-(-cycles // units) for _, units, cycles, _ in found.reserves[:1])
            slots += issue_slots(instruction)
        late = [(writer, delay) for writer, delay in inputs.items() if delay > 1]
        self.nodes.append(Node(slots, release, late, awaits, operations, hold, latency, hazards))

    def _awaits(self, flights: Iterable[Flight]) -> list[tuple[int, list[int]]]:
        """Of the operations that keep their order, the last one stands for all."""
        awaited = {self._numbers[f]: f for f in flights if f in self._numbers}
        by_counter = []
        for index, counter in enumerate(self._counters):
            numbers = sorted(n for n, flight in awaited.items() if flight.counter == counter.name)
            if not self._around.relaxed_memory:
                in_order = [n for n in numbers if self.origins[n] and awaited[n].op.may_be_flag]
                numbers = sorted(set(numbers).difference(in_order[:-1]))
            if numbers:
                by_counter.append((index, numbers))
        return by_counter

    def run(self, order: Sequence[int]) -> Run:
        if not (self._last and self._last[0] is order):
            self._last = order, self._run(order)
        return self._last[1]

    def _run(self, order: Sequence[int]) -> Run:
        nodes, size = self.nodes, self.size
        completions = [ends.copy() for ends in self._completions]
        stamps = self._stamps + [0] * (len(self.origins) - len(self._stamps))
        unordered, awaited = self._unordered.copy(), [0] * len(completions)
        starts, padding = [0] * len(nodes), [0] * len(nodes)
        passed = [0] * (len(nodes) + 1)  # wait states after each node; the last is for the entry
        waits = set()
        now = states = 0
        unit_free = self.unit_free
        for node in chain(order, range(size, len(nodes))):
            slots, release, inputs, awaits, operations, hold, _, hazards = nodes[node]
            for counter, numbers in awaits:
                stamp = max(map(stamps.__getitem__, numbers))
                if stamp > awaited[counter]:
                    ends = completions[counter]
                    weakest = (
                        0
                        if unordered[counter] > awaited[counter]
                        else self._counters[counter].limit - 1
                    )
                    awaited[counter] = stamp = max(stamp, len(ends) - 1 - weakest)
                    now = max(now, ends[stamp])
                    waits.add(node)
            if awaits and node in waits:
                now, states = now + 1, states + 1
            for first, distance in hazards:
                if (lacking := passed[first] + distance - states) > 0:
                    now, states = now + lacking, states + lacking
                    padding[node] += lacking
            if release > now:
                now = release
            for writer, delay in inputs:
                if starts[writer] + delay > now:
                    now = starts[writer] + delay
            if hold:
                now = max(now, unit_free)
                unit_free = now + hold
            for number, counter, _, latency, is_unordered in operations:
                ends = completions[counter]
                stamps[number] = len(ends)
                ends.append(max(now + latency, ends[-1]))
                if is_unordered:
                    unordered[counter] = stamps[number]
            starts[node] = now
            now += slots
            passed[node] = states = states + slots
        finishes = [start + each.latency for start, each in zip(starts, nodes, strict=True)]
        return Run(starts, padding, waits, max(finishes[:size]), now + max(now, *finishes))

    def steps(self, order: Sequence[int]) -> list[Step]:
        run = self.run(order)
        return [Step(node, run.starts[node], 0, run.padding[node]) for node in order]

    def cycles(self, order: Sequence[int]) -> int:
        return self.run(order).cycles

    def objective(self, order: Sequence[int]) -> int:
        """The code further down can start once all have issued, but may need what is in flight."""
        return self.run(order).objective

    def bound(self) -> Bound:
        return self._plain.bound()
