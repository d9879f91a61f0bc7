"""Finding a better order: several strategies, then small moves on the best, within a budget."""

from collections.abc import Callable, Sequence
from random import Random

from ptosched.sched.moves import moved, tidied
from ptosched.sched.pressure import follow
from ptosched.sched.problem import Problem, Rating
from ptosched.sched.result import RegionResult
from ptosched.sched.strategy import Candidate, list_schedule, strategies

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
        self._input_excess = problem.excess_of(order)
        self._input_cycles: int | None = None
        self._seen = {self._signature(order)}
        self.best: Candidate | None = None
        self._current = Candidate("input", order, {})
        pressure = follow(problem.lifetimes, order)
        cycles = self._timing.objective(order)
        self.rating = Rating(sum(self._input_excess), cycles, pressure.copies, sum(pressure.peak))
        self.input_rating = self.rating

    def try_strategies(self) -> None:
        for tried, strategy in enumerate(strategies(self._problem)):
            if tried >= _ALWAYS_TRIED and self._budget.work <= 0 and not self.rating.excess:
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
            before = self.rating
            if self._consider(self._current._replace(order=order)):
                self._current.reasons[node] = "search"
                attempts_left = patience if self.rating[:3] < before[:3] else attempts_left

    def _consider(self, candidate: Candidate) -> bool:
        """Take the candidate if it is no worse; equal ones let the moves cross a plateau."""
        problem, order = self._problem, candidate.order
        signature = self._signature(order)
        if signature in self._seen:
            return False
        self._seen.add(signature)
        self._budget.work -= problem.graph.size // 4
        pressure = follow(problem.lifetimes, order)
        excess = problem.excess(pressure.peak)
        if sum(excess) > self.rating.excess or any(map(int.__gt__, excess, self._input_excess)):
            return False
        self._budget.work -= self._timing.work
        cycles = self._timing.objective(order)
        rating = Rating(sum(excess), cycles, pressure.copies, sum(pressure.peak))
        if rating > self.rating:
            return False
        if rating[:3] < self.rating[:3] or (self.best and rating < self.rating):
            if rating.excess == self.input_rating.excess and not self._holds_up(order):
                return False
            self.best = candidate
        self._current, self.rating = candidate, rating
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
