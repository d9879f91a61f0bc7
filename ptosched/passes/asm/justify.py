"""Ordering allocated code, where no register is to be saved and only the cycles count.

Each bundle in turn takes the first free cycles that its inputs allow, holes included. Doing that
from the bottom, in the order of the result, and then again from the top, is known as double
justification: the critical path stays, and the rest falls into its stalls.

    v_add_u32 v1, ...                v_mfma a[0:15], ...
    v_add_u32 v2, ...        ->      v_add_u32 v1, ...
    v_mfma a[0:15], ...              v_add_u32 v2, ...
    v_mfma a[16:31], ...             v_mfma a[16:31], ...
"""

from collections.abc import Collection, Sequence
from random import Random

from ptosched.passes.asm.region_timing import RegionTiming
from ptosched.sched.cost import Cost
from ptosched.sched.graph import Graph
from ptosched.sched.search import moved
from ptosched.sched.search.strategy import Candidate
from ptosched.sched.timing.trackers import ENTRY

Lags = list[list[tuple[int, int]]]
_MOST_MOVES = 3


class _Justifier:
    """`_after` has, for each node, the earlier ones with the cycles from their start to its own.

    A node can start at its `_release`, and the region cannot end until its `_tail` has passed.
    """

    def __init__(self, graph: Graph, timing: RegionTiming) -> None:
        self._size, self._nodes, self._unit_free = graph.size, timing.nodes, timing.unit_free
        self._after: Lags = []
        self._before: Lags = [[] for _ in range(graph.size)]
        self._release: list[int] = []
        self._tail = [max(node.slots, node.hold, node.latency // 2) for node in timing.nodes]
        distance = 0  # from the region's end to a node that follows it
        for node, facts in enumerate(timing.nodes):
            lags, release = self._lags(timing, node)
            if node >= graph.size:
                for earlier, lag in lags.items():
                    self._tail[earlier] = max(self._tail[earlier], lag - distance)
                distance += max(facts.slots, facts.hold)
                continue
            for earlier, _ in graph.predecessors[node]:
                lags[earlier] = max(lags.get(earlier, 1), timing.nodes[earlier].slots)
            self._after.append(list(lags.items()))
            self._release.append(release)
            for earlier, lag in lags.items():
                self._before[earlier].append((node, lag))

    def _lags(self, timing: RegionTiming, node: int) -> tuple[dict[int, int], int]:
        facts = self._nodes[node]
        lags, release = dict(facts.inputs), facts.release
        for first, states in facts.hazards:
            if first == ENTRY:
                release = max(release, states)
            else:
                lags[first] = max(lags.get(first, 0), self._nodes[first].slots + states)
        for _, numbers in facts.awaits:
            for number in numbers:
                if origin := timing.origins[number]:
                    lags[origin.node] = max(lags.get(origin.node, 1), origin.latency + 1)
                else:
                    release = max(release, timing.arrivals[number] + 1)
        return lags, release

    def by_height(self) -> list[int]:
        """The longest way to the end first."""
        height = self._tail[: self._size]
        for node in reversed(range(self._size)):
            for later, lag in self._before[node]:
                height[node] = max(height[node], height[later] + lag)
        return sorted(range(self._size), key=lambda node: -height[node])

    def from_top(self, order: Sequence[int], waits: Collection[int]) -> list[int]:
        return self._packed(order, self._after, self._release, waits, from_top=True)

    def from_bottom(self, order: Sequence[int], waits: Collection[int]) -> list[int]:
        return self._packed(order[::-1], self._before, self._tail, waits, from_top=False)[::-1]

    def _packed(
        self,
        order: Sequence[int],
        lags: Lags,
        releases: Sequence[int],
        waits: Collection[int],
        from_top: bool,
    ) -> list[int]:
        """From the bottom, cycles count upwards, so a node covers those below its start.

        The nodes of `waits` take one more slot, just before they start.
        """
        issue, unit = bytearray(), bytearray(b"\1" * (self._unit_free if from_top else 0))
        starts = [0] * self._size
        for node in order:
            slots, hold = self._nodes[node].slots, self._nodes[node].hold
            start = releases[node]
            for other, lag in lags[node]:
                if starts[other] + lag > start:
                    start = starts[other] + lag
            wait = 1 if node in waits else 0
            before = wait if from_top else slots
            start = _first_free(issue, start - before, slots + wait) + before
            if hold:
                early = 0 if from_top else hold
                while (free := _first_free(unit, start - early, hold) + early) != start:
                    start = _first_free(issue, free - before, slots + wait) + before
                unit[start - early : start - early + hold] = b"\1" * hold
            issue[start - before : start - before + slots + wait] = b"\1" * (slots + wait)
            starts[node] = start
        return sorted(order, key=starts.__getitem__)


def _first_free(taken: bytearray, cycle: int, count: int) -> int:
    """The first of so many free cycles in a row, from `cycle` on. `taken` grows as needed."""
    if cycle < 0:
        cycle = 0
    while (found := taken.find(bytes(count), cycle)) < 0:
        taken.extend(bytes(cycle + count + len(taken)))
    return found


class _Search:
    """`best` is the last order that was a gain. Changes start from `current`, which is as good."""

    def __init__(self, usual: RegionTiming, slow: RegionTiming) -> None:
        self._usual, self._slow = usual, slow
        self.best = self.current = list(range(usual.size))
        self._input_cost = self._best_cost = self._cost(self.best)

    def consider(self, order: list[int]) -> None:
        if self._usual.objective(order) > self._best_cost.cycles:
            return
        cost = self._cost(order)
        if cost == self._best_cost:
            self.current = order
        elif cost.rank < self._best_cost.rank and cost.beats(self._input_cost):
            self.best, self.current, self._best_cost = order, order, cost

    def _cost(self, order: Sequence[int]) -> Cost:
        return Cost(self._usual.objective(order), other_cycles=(self._slow.objective(order),))


def justified(graph: Graph, usual: RegionTiming, slow: RegionTiming, trials: int) -> Candidate:
    """Each trial shakes the best order so far, and packs it again. The input's wins a tie."""
    search, random = _Search(usual, slow), Random(0)
    given, justifiers = search.best, [_Justifier(graph, usual), _Justifier(graph, slow)]
    for justifier in justifiers:
        for order in (given, justifier.by_height()):
            search.consider(order := justifier.from_top(order, ()))
            waits = usual.run(order).waits
            search.consider(justifier.from_top(justifier.from_bottom(order, waits), waits))
    for trial in range(trials):
        order, justifier = search.current, justifiers[trial % 2]
        for _ in range(random.randint(1, _MOST_MOVES)):
            place = random.randrange(graph.size)
            target = place + int(graph.size ** random.random()) * random.choice((-1, 1))
            order = moved(graph, order, place, min(max(target, 0), graph.size - 1))
        search.consider(order)
        waits = usual.run(order).waits
        if random.random() < 0.5:
            search.consider(order := justifier.from_bottom(order, waits))
        search.consider(justifier.from_top(order, waits))
    return Candidate("input" if search.best is given else "double justification", search.best, {})
