"""Finding a better order: several strategies, then small moves on the best, within a budget."""

from collections.abc import Callable, Sequence
from random import Random

from ptosched.sched.cost import Cost
from ptosched.sched.graph import Graph
from ptosched.sched.pressure import follow
from ptosched.sched.search.problem import Problem
from ptosched.sched.search.result import RegionResult
from ptosched.sched.search.strategy import Candidate, depth_first, list_schedule, strategies

_WORK_PER_EFFORT = 12_000
# Placing a node in a list schedule takes about as long as simulating this many.
_WORK_PER_PICK = 4
_ALWAYS_TRIED = 2
_MOVES_PER_NODE = 12

Accepts = Callable[[Sequence[int]], bool]


class Budget:
    """Work, counted in simulated instructions. However little is left, two strategies run."""

    def __init__(self, work: int, effort: int = 1) -> None:
        self.work = work
        self.effort = effort

    @staticmethod
    def of(effort: int, share: float = 1.0) -> "Budget":
        return Budget(int(_WORK_PER_EFFORT * effort * share), effort)


def schedule(problem: Problem, budget: Budget, accepts: Accepts | None = None) -> RegionResult:
    """The input's order is kept unless one is found with less excess, fewer cycles or copies.

    `accepts` is a further test, too costly for every order, that a gain in cycles has to pass.
    """
    search = _Search(problem, budget, accepts)
    if sum(not idle for idle in problem.is_idle) > 1:
        search.try_strategies()
        search.try_moves()
    if search.best is None:
        return RegionResult.unchanged(problem)
    order = tidied(problem, search.best.order)
    if not problem.graph.allows(order):
        raise AssertionError(f"the strategy '{search.best.name}' broke an edge")
    return RegionResult(problem, search.best._replace(order=order))


class _Search:
    """`best` is the last order that was a gain. Moves start from `_current`, which is as good."""

    def __init__(self, problem: Problem, budget: Budget, accepts: Accepts | None) -> None:
        self._problem, self._budget, self._accepts = problem, budget, accepts
        self._timing = problem.timing
        order = list(range(problem.graph.size))
        self._input_cycles: int | None = None
        self._seen = {self._signature(order)}
        self.best: Candidate | None = None
        self._current = Candidate("input", order, {})
        pressure = follow(problem.lifetimes, order)
        cycles = self._timing.objective(order)
        self._input_cost = Cost(cycles, tuple(problem.excess(pressure.peak)), pressure.copies)
        self._cost, self._peak = self._input_cost, sum(pressure.peak)

    def try_strategies(self) -> None:
        for tried, strategy in enumerate(strategies(self._problem)):
            if tried >= _ALWAYS_TRIED and self._budget.work <= 0 and not any(self._cost.excess):
                return
            self._budget.work -= _WORK_PER_PICK * self._problem.graph.size
            self._consider(list_schedule(self._problem, strategy))

    def try_moves(self) -> None:
        problem, random = self._problem, Random(0)
        size = problem.graph.size
        busy = [node for node in range(size) if not problem.is_idle[node]]
        patience = attempts_left = _MOVES_PER_NODE * len(busy) * self._budget.effort
        while self._budget.work > 0 and attempts_left:
            attempts_left -= 1
            self._budget.work -= 1 + size // 16
            node, order = random.choice(busy), self._current.order
            place = order.index(node)
            distance = int(size ** random.random()) * random.choice((-1, -1, 1))
            order = moved(problem.graph, order, place, min(max(place + distance, 0), size - 1))
            before = self._cost
            if self._consider(self._current._replace(order=order)):
                self._current.reasons[node] = "search"
                if self._cost.rank < before.rank:
                    attempts_left = patience

    def _consider(self, candidate: Candidate) -> bool:
        """Take the candidate if it is no worse; equal ones let the moves cross a plateau."""
        problem, order = self._problem, candidate.order
        signature = self._signature(order)
        if signature in self._seen:
            return False
        self._seen.add(signature)
        self._budget.work -= problem.graph.size // 4
        pressure = follow(problem.lifetimes, order)
        excess, peak = tuple(problem.excess(pressure.peak)), sum(pressure.peak)
        if sum(excess) > sum(self._cost.excess):
            return False
        if Cost(0, excess).needs_more_registers_than(self._input_cost):
            return False
        self._budget.work -= self._timing.work
        cost = Cost(self._timing.objective(order), excess, pressure.copies)
        if (cost.rank, peak) > (self._cost.rank, self._peak):
            return False
        # Fewer live registers alone are no reason to change the input's order.
        if cost.rank < self._cost.rank or (self.best and peak < self._peak):
            if excess == self._input_cost.excess and not self._holds_up(order):
                return False
            self.best = candidate
        self._current, self._cost, self._peak = candidate, cost, peak
        return True

    def _signature(self, order: Sequence[int]) -> int:
        is_idle = self._problem.is_idle
        return hash(tuple(node for node in order if not is_idle[node]))

    def _holds_up(self, order: Sequence[int]) -> bool:
        """Whether the region loses no cycles on its own either, and the target accepts it."""
        if self._input_cycles is None:
            self._input_cycles = self._timing.cycles(range(len(order)))
        if self._timing.cycles(order) > self._input_cycles:
            return False
        return self._accepts is None or self._accepts(order)


def moved(graph: Graph, order: Sequence[int], place: int, target: int) -> list[int]:
    """Move the node at `place` to `target`, taking along the nodes that it cannot pass."""
    hoists = target < place
    neighbours = graph.predecessors if hoists else graph.successors
    first, last = (target, place) if hoists else (place, target)
    stretch = order[first : last + 1]
    attached = {order[place]}
    taken, passed = [], []
    for node in reversed(stretch) if hoists else stretch:
        if node in attached:
            taken.append(node)
            attached.update(other for other, _ in neighbours[node])
        else:
            passed.append(node)
    middle = [*passed, *taken]
    return [*order[:first], *(reversed(middle) if hoists else middle), *order[last + 1 :]]


def tidied(problem: Problem, order: Sequence[int]) -> list[int]:
    """The same order, with each idle node just before the first node that needs it."""
    busy = [node for node in order if not problem.is_idle[node]]
    return depth_first(problem, [*busy, *range(len(order))], deepest_first=False)
