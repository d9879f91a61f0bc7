"""Chooses the inputs of runs, so as to take each branch and to vary the trips of each loop."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence

from ptosched.check.sync.run.numbers import Chooser, Hints
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import Trace
from ptosched.ir.ops import Op, Value
from ptosched.pto.semantics.constants import CORE_NUMBERS

_LOOPS = ("scf.for", "scf.while")
MAX_RUNS = 64
RUNS_WITHOUT_PROOF = 24
_EVEN_INPUTS = (0, 1, 2, 3, 5)
_SMALL_INPUTS = (0, 1, 2, 3, 4, 5, 9)
_VARIED_READS = 8


class Inputs:
    """`run` makes one run, of one core or of several. `budget` counts ops run; the first few runs
    may go over it by `overdraft`."""

    def __init__(
        self,
        programs: Sequence[Program],
        run: Callable[[Chooser], Sequence[Trace]],
        budget: int,
        overdraft: int,
    ) -> None:
        self.hints: Hints = {}
        self.runs = 0
        self.budget = budget
        self._programs, self._run, self._overdraft = programs, run, overdraft
        self._random = random.Random(0)
        self._outcomes: dict[Op, set[int]] = defaultdict(set)
        self._inputs: dict[Value, None] = {}

    def cover(self) -> None:
        """Small inputs first, so that the path shown with a fault is a short one."""
        for number in _EVEN_INPUTS:
            if not self.runs or (self._inputs and self.budget > -self._overdraft):
                self.count(self._run(_always(number)))
        if self.hints and self._has_time():
            self.count(self._run(self.largest))
        # One core alone makes the most trips of a loop that the cores share.
        counted = [value for value in self._inputs if value.op and value.op.name in CORE_NUMBERS]
        if counted and len(self._inputs) > 1 and self._has_time():
            self.count(self._run(_always(_SMALL_INPUTS[-1], dict.fromkeys(counted, 0))))
        stale = 0
        while self.untaken() and stale < RUNS_WITHOUT_PROOF // 2 and self._has_time():
            known = sum(map(len, self._outcomes.values()))
            self.count(self._run(self._mixed()))
            stale = stale + 1 if known == sum(map(len, self._outcomes.values())) else 0

    def vary(self, runs: int) -> None:
        """Until there have been so many in all."""
        while self.runs < runs and self._has_time():
            self.count(self._run(self._mixed()))

    def try_hints(self) -> None:
        """Each number at which some condition or trip count changes, for one input at a time."""
        for value, numbers in list(self.hints.items()):
            for number in list(numbers):
                if self._has_time():
                    self.count(self._run(_always(_EVEN_INPUTS[2], {value: number})))

    def count(self, traces: Sequence[Trace]) -> None:
        self.runs += 1
        for trace in traces:
            self.budget -= trace.ops_run
            self._inputs.update(dict.fromkeys(trace.atoms.inputs))
            for decision in trace.decisions:
                self._outcomes[decision.op].add(min(decision.outcome, _EVEN_INPUTS[-1]))

    def untaken(self) -> list[Op]:
        """Branches with an arm that was never taken, and loops whose trips could vary more."""
        untaken = []
        for program in self._programs:
            for op in program.controls:
                seen = self._outcomes.get(op, set())
                if op.name in _LOOPS:
                    varies = any(program.constants.constant(v) is None for v in op.operands[:3])
                    wanted = 3 if varies and (len(seen) != 1 or seen <= {0, 1}) else 1
                else:
                    wanted = max(2, len(op.regions))
                if len(seen) < wanted:
                    untaken.append(op)
        return untaken

    def largest(self, value: Value, nth: int) -> int:
        return max([_SMALL_INPUTS[-1], *self.hints.get(value, ())])

    def _has_time(self) -> bool:
        return bool(self._inputs) and self.budget > 0 and self.runs < MAX_RUNS

    def _mixed(self) -> Chooser:
        lasting: dict[Value, int] = {}

        def choose(value: Value, nth: int) -> int:
            # An input that is read again and again settles, so that its loop becomes periodic.
            if nth < _VARIED_READS and (value not in lasting or self._random.random() < 0.5):
                hinted = list(self.hints.get(value, ()))
                pool = hinted if hinted and self._random.random() < 0.7 else _SMALL_INPUTS
                lasting[value] = pool[int(self._random.random() * len(pool))]
            return lasting[value]

        return choose


def _always(number: int, but: dict[Value, int] | None = None) -> Chooser:
    return lambda value, nth: but.get(value, number) if but else number
