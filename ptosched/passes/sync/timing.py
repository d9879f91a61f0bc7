"""The simulated time of one run of a function on its pipes, under its flags.

Each pipe works through its ops in order. The scalar pipe issues them all, so nothing starts
before the scalar work and the scalar waits that come before it.
"""

from collections import Counter, deque
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from ptosched.check.sync.run import machine
from ptosched.check.sync.run.machine import Patience
from ptosched.check.sync.run.numbers import Chooser, Hints
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import Issue, Signalled, Skip, Trace, TripStart
from ptosched.ir.ops import Op, Value
from ptosched.passes.sync.costs import Costs, Inputs
from ptosched.pto.pipes.pipetable import ALL, PIPES
from ptosched.pto.pipes.signals import Barrier, Flag, Lock
from ptosched.pto.syntax.module import Module
from ptosched.sched.timing import Bound

_PATIENCE = Patience(ops=6_000, trips=8)
_LONGEST_PERIOD = 12
_CACHE_LINE = 64
_USUAL_INPUT = 8
_LARGE_INPUT = 128
# In ops run.
_SEARCH_BUDGET = 6_000
_COST_OF_A_RUN = 200


def chooser(module: Module, inputs: Inputs) -> Chooser:
    return lambda value, nth: inputs.numbers.get(_place(module, value), inputs.otherwise)


def run_on(
    program: Program, inputs: Inputs, hints: Hints | None = None, quick: bool = False
) -> Trace:
    choose = chooser(program.kernel.module, inputs)
    patience = Patience() if quick else _PATIENCE
    return machine.run(program, choose, {} if hints is None else hints, patience)


def given_inputs(program: Program, arguments: Mapping[str, int]) -> dict[int, int]:
    module, values = program.kernel.module, program.function.blocks()[0].arguments
    return {_place(module, v): arguments[v.name[1:]] for v in values if v.name[1:] in arguments}


def assume_inputs(program: Program, arguments: Mapping[str, int]) -> Inputs:
    """Those given by name, and for the rest some on which as much of the function runs as can.

    All start out alike. Then each in turn tries the numbers at which its comparisons tip over.
    """
    module, given, hints = program.kernel.module, given_inputs(program, arguments), Hints()
    best = Inputs(given, _USUAL_INPUT)
    trace = run_on(program, best, hints, quick=True)
    most, budget, tried = _fullness(trace), _SEARCH_BUDGET, set(given)
    workers = [op for op in program.ops if program.kernel.work(op).steps]
    everything = len(workers), len([op for op in program.controls if op.name == "scf.for"])
    while most[:2] < everything and budget > 0:
        value = next((v for v in hints if _place(module, v) not in tried), None)
        if value is None:
            break
        tried.add(place := _place(module, value))
        for number in dict.fromkeys((max(hints[value], default=0), _LARGE_INPUT, 0, *hints[value])):
            inputs = best._replace(numbers={**best.numbers, place: number})
            trace = run_on(program, inputs, hints, quick=True)
            budget -= trace.ops_run + _COST_OF_A_RUN
            if _fullness(trace) > most:
                best, most = inputs, _fullness(trace)
                break
            if budget <= 0:
                break
    return best


def _place(module: Module, value: Value) -> int:
    """A clone's results have new names, but its op has the place of the original."""
    return module.source.origin(value.op.name_start + value.index if value.op else value.start)


def _fullness(trace: Trace) -> tuple[int, int, int]:
    """How many different ops ran, how many loops repeated, and how many branches were met."""
    ops = {event.step.op for event in trace.events if isinstance(event, Issue)}
    loops = {d.op for d in trace.decisions if d.op.name == "scf.for" and d.outcome > 1}
    met = {decision.op for decision in trace.decisions}
    return (len(ops), len(loops), len(met)) if trace.finished else (0, 0, 0)


class Moment(NamedTuple):
    """A time, and the number of the step whose end it is."""

    time: int = 0
    step: int = -1


class Started(NamedTuple):
    """`wait` is the op that held the step up, and `flags` are those that it came after."""

    after: Moment
    cycles: int
    wait: Op | None
    flags: list[tuple[str, int]]


class FlagClock:
    """One core."""

    def __init__(self, costs: Costs) -> None:
        self.free = dict.fromkeys(PIPES, Moment())
        self.steps = 0
        self._costs = costs
        self._flags: dict[Hashable, Moment] = {}
        self._held_by: dict[str, Op] = {}
        self._arrived: dict[str, list[tuple[str, int]]] = {}
        self._cached_lines: set[Hashable] = set()

    @property
    def end(self) -> Moment:
        return max(self.free.values())

    def issue(self, issue: Issue) -> Started:
        step, free = issue.step, self.free
        for source, pipe in step.before:
            free[pipe] = max(free[pipe], free[source])
        issuer = step.pipe if free[step.pipe] >= free["S"] else "S"
        after, cycles = free[issuer], self._costs.cycles(step, issue.accesses)
        if step.pipe == "S":
            cycles += self._cache_misses(issue)
        wait = self._held_by.get(issuer)
        self._held_by.pop(step.pipe, None)
        free[step.pipe] = Moment(after.time + cycles, self.steps)
        for source, pipe in step.after:
            free[pipe] = max(free[pipe], free[source])
        self.steps += 1
        return Started(after, cycles, wait, self._arrived.pop(step.pipe, []))

    def signal(self, event: Signalled) -> None:
        signal = event.signal
        if isinstance(signal, Barrier):
            for pipe in PIPES if signal.pipe == ALL else signal.drains:
                self.hold("S", self.free[pipe], event.op)
        elif isinstance(signal, Flag):
            (source, pipe), key = signal.route, (signal.route, event.id)
            if signal.sets:
                self._flags[key] = self._reached(source)
            elif fired := self._flags.pop(key, None):
                self._arrive(pipe, fired, f"{source}->{pipe} {event.id}", event.op)
        elif isinstance(signal, Lock):
            released = self._flags.get(event.id, Moment())
            if not signal.gets:
                self._flags[event.id] = max(released, self._reached(signal.pipe))
            elif not signal.lazy:
                self._arrive(signal.pipe, released, f"buffer {event.id}", event.op)

    def hold(self, pipe: str, until: Moment, wait: Op) -> None:
        if pipe in self.free and until.time > self.free[pipe].time:
            self.free[pipe], self._held_by[pipe] = until, wait

    def _reached(self, pipe: str) -> Moment:
        return max(self.free.get(pipe, Moment()), self.free["S"])

    def _arrive(self, pipe: str, fired: Moment, name: str, wait: Op) -> None:
        if fired.step >= 0:
            self._arrived.setdefault(pipe, []).append((name, fired.step))
        self.hold(pipe, fired, wait)

    def _cache_misses(self, issue: Issue) -> int:
        """The first scalar access to a line of global memory waits as long as a copy's start."""
        known = len(self._cached_lines)
        for access in issue.accesses:
            if access.footprint.memory[0] == "gm":
                touched = access.footprint
                self._cached_lines.add((touched.memory, touched.start // _CACHE_LINE))
        return round((len(self._cached_lines) - known) * self._costs.model.global_start)


class SkippedTrips:
    """Trips that a run has left out are taken to add to each total what the last ones did."""

    def __init__(self) -> None:
        self.added: Counter[Hashable] = Counter()
        self._starts: dict[Op, deque[Counter[Hashable]]] = {}

    def see(self, event: TripStart | Skip, totals: Counter[Hashable]) -> None:
        starts = self._starts.setdefault(event.loop, deque(maxlen=_LONGEST_PERIOD))
        now = totals + self.added
        if isinstance(event, TripStart):
            starts.append(now)
        else:
            # Two periods, since rotating slots make trips take turns at being slow.
            back = 2 * event.period if len(starts) > 2 * event.period else event.period
            for key, grown in (now - starts[-back]).items():
                self.added[key] += grown * event.times * event.period // back


class PipeSimulator:
    """For the runs of one function. Cycles leave out the launch."""

    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._busy: Counter[Hashable] = Counter()

    def cycles(self, trace: Trace) -> int:
        clock, skipped, totals = FlagClock(self._costs), SkippedTrips(), Counter[Hashable]()
        for event in trace.events:
            if isinstance(event, Issue) and event.step.pipe in PIPES:
                totals[event.step.pipe] += clock.issue(event).cycles
            elif isinstance(event, Signalled):
                clock.signal(event)
            elif isinstance(event, TripStart | Skip) and trace.shortened:
                totals["end"] = clock.end.time
                skipped.see(event, totals)
        totals["end"] = clock.end.time
        self._busy = totals + skipped.added
        return max(self._busy.pop("end", 0), self.bound().cycles)

    def bound(self) -> Bound:
        """The busiest pipe of the run that was timed last."""
        pipe, cycles = (self._busy.most_common(1) or [("S", 0)])[0]
        return Bound(cycles, "port", str(pipe))
