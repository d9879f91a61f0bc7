"""A rough timing of one run: under its flags, by its data alone, and if no buffer were reused."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from itertools import islice
from typing import NamedTuple

from ptosched.check.sync import machine
from ptosched.check.sync.machine import Patience
from ptosched.check.sync.messages import memory_name
from ptosched.check.sync.trace import (
    Access,
    Footprint,
    Issue,
    Signalled,
    Skip,
    Trace,
    TripStart,
    shared_bytes,
)
from ptosched.check.sync.verdict import Verdict
from ptosched.ir.ops import Op
from ptosched.passes.sync.section import Estimate, Limit, PipeLoad, Signalling, Slot
from ptosched.pto.memory.runs import ENDLESS
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.pipetable import ALL, PIPES
from ptosched.pto.pipes.signals import Barrier, Flag
from ptosched.pto.syntax.module import Module

_PATIENCE = Patience(ops=8_000, trips=8)
_MAX_SLOTS = 20_000
_NEIGHBOURS = {"gm": 32}
_LOCAL_NEIGHBOURS = 256
_LONGEST_PERIOD = 12
_WORTH_NAMING = 1.1
_SATURATED = 0.7


class _Moment(NamedTuple):
    """A time, and the op whose end it is."""

    time: int = 0
    slot: int = -1


class _Cause(NamedTuple):
    """The op that another started after, and what, if anything, is to blame for that."""

    slot: int
    blame: Op | Access | None


class _Cell:
    """The latest accesses to one footprint."""

    def __init__(self) -> None:
        self.near = [self]
        self.written = self.read = _Moment()
        self.value_ready = 0


def estimate(verdict: Verdict) -> Estimate | None:
    """For the inputs on which the checker saw the most work. None if no op ran."""
    trace, module = verdict.busiest, verdict.program.kernel.module
    if trace.shortened:
        inputs = trace.atoms.inputs
        longer = machine.run(verdict.program, lambda value, _: inputs.get(value, 1), {}, _PATIENCE)
        trace = longer if longer.finished else trace
    timer = _Timer(module)
    for event in trace.events:
        if isinstance(event, Issue):
            timer.issue(event)
        elif isinstance(event, Signalled):
            timer.signal(event)
        elif isinstance(event, TripStart | Skip):
            timer.loop(event)
    return timer.result(trace) if timer.slots else None


class _Timer:
    def __init__(self, module: Module) -> None:
        self.slots: list[Slot] = []
        self._module = module
        self._signals: list[Signalling] = []
        self._arriving: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._free = dict.fromkeys(PIPES, _Moment())
        self._held_by: dict[str, Op | None] = {}
        self._flags: dict[Hashable, _Moment] = {}
        self._causes: list[_Cause] = []
        self._data_free = dict.fromkeys(PIPES, _Moment())
        self._data_causes: list[_Cause] = []
        self._fresh_free = dict.fromkeys(PIPES, 0)
        self._cells: dict[Hashable, dict[Footprint, _Cell]] = defaultdict(dict)
        self._counts: Counter[Hashable] = Counter()
        self._trips: dict[Op, deque[Counter[Hashable]]] = {}

    def issue(self, issue: Issue) -> None:
        pipe, number = issue.step.pipe, len(self.slots)
        if pipe not in PIPES:
            return
        size = max((_size(access.footprint) for access in issue.accesses), default=0)
        cycles = pipetable.cycles(pipe, size)
        earliest, inputs = self._by_data(issue, cycles)
        start, holder = self._free[pipe], self._held_by.pop(pipe, None)
        self._causes.append(_Cause(start.slot, None if start.slot in inputs else holder))
        self._free[pipe] = _Moment(start.time + cycles, number)
        op = issue.step.op
        self.slots.append(Slot(op.name, self._module.line(op), pipe, start.time, earliest, cycles))
        self._signals += [
            Signalling(name, slot, number) for name, slot in self._arriving.pop(pipe, ())
        ]
        self._counts["ops", pipe] += 1
        self._counts["busy", pipe] += cycles

    def signal(self, event: Signalled) -> None:
        signal = event.signal
        if isinstance(signal, Barrier):
            if signal.pipe == ALL:
                self._hold(ALL, max(self._free.values()), event.op)
        elif isinstance(signal, Flag):
            (source, pipe), key = signal.route, (signal.route, event.id)
            if signal.sets:
                self._flags[key] = self._free.get(source, _Moment())
            elif fired := self._flags.pop(key, None):
                self._arrive(pipe, fired, f"{source}->{pipe} {event.id}", event.op)
        elif signal.gets:
            released = _Moment() if signal.lazy else self._flags.get(event.id, _Moment())
            self._arrive(signal.pipe, released, f"buffer {event.id}", event.op)
        else:
            own = self._free.get(signal.pipe, _Moment())
            self._flags[event.id] = max(own, self._flags.get(event.id, own))

    def loop(self, event: TripStart | Skip) -> None:
        """Trips that were left out are taken to cost what the last ones did."""
        starts = self._trips.setdefault(event.loop, deque(maxlen=_LONGEST_PERIOD))
        now = self._totals()
        if isinstance(event, TripStart):
            starts.append(now)
        else:
            for key, grown in (now - starts[-event.period]).items():
                self._counts[key] += grown * event.times

    def result(self, trace: Trace) -> Estimate:
        totals = self._totals()
        loads = [
            PipeLoad(p, totals["ops", p], totals["busy", p]) for p in PIPES if totals["ops", p]
        ]
        busiest = max(loads, key=lambda load: load.busy)
        fresh = max(totals["fresh"], busiest.busy)
        by_data = max(totals["data"], fresh)
        cycles = max(totals["flags"], busiest.busy)
        return Estimate(
            [(value.name, number) for value, number in trace.atoms.inputs.items()],
            trace.finished,
            cycles,
            min(by_data, cycles) if trace.shortened else by_data,
            loads,
            self._limit(cycles, by_data, fresh, busiest),
            self.slots[:_MAX_SLOTS],
            [signal for signal in self._signals if signal.second < _MAX_SLOTS],
        )

    def _totals(self) -> Counter[Hashable]:
        totals = self._counts.copy()
        totals["flags"] += max(self._free.values()).time
        totals["data"] += max(self._data_free.values()).time
        totals["fresh"] += max(self._fresh_free.values())
        return totals

    def _arrive(self, pipe: str, fired: _Moment, name: str, wait: Op) -> None:
        if fired.slot >= 0:
            self._arriving[pipe].append((name, fired.slot))
        self._hold(pipe, fired, wait)

    def _hold(self, pipe: str, until: _Moment, op: Op) -> None:
        for held in PIPES if pipe in ("S", ALL) else [pipe]:
            if until.time > self._free.get(held, until).time:
                self._free[held], self._held_by[held] = until, op

    def _by_data(self, issue: Issue, cycles: int) -> tuple[int, set[int]]:
        """When the op could start if only its data held it up, and the ops that it depends on."""
        pipe, number = issue.step.pipe, len(self.slots)
        start, fresh, inputs = self._data_free[pipe], self._fresh_free[pipe], set()
        reused = None
        cells = [(access, self._cell(access.footprint)) for access in issue.accesses]
        for access, own in cells:
            for cell in own.near:
                fresh = max(fresh, cell.value_ready * access.reads)
                for moment in (cell.written, cell.read) if access.writes else (cell.written,):
                    inputs.add(moment.slot)
                    if moment.time > start.time:
                        start = moment
                        reused = None if access.reads and moment is cell.written else access
        end = self._data_free[pipe] = _Moment(start.time + cycles, number)
        self._fresh_free[pipe] = fresh + cycles
        self._data_causes.append(_Cause(start.slot, reused))
        for access, own in cells:
            if access.writes:
                own.written, own.value_ready = end, fresh + cycles
            else:
                own.read = max(own.read, end)
        return start.time, inputs

    def _cell(self, touched: Footprint) -> _Cell:
        cells = self._cells[touched.memory]
        if touched not in cells:
            cell, most = _Cell(), _NEIGHBOURS.get(touched.memory[0], _LOCAL_NEIGHBOURS)
            for other in islice(reversed(cells), most):
                if shared_bytes(other, touched):
                    cell.near.append(cells[other])
                    cells[other].near.append(cell)
            cells[touched] = cell
        return cells[touched]

    def _limit(self, cycles: int, by_data: int, fresh: int, busiest: PipeLoad) -> Limit:
        line = self._module.source.line
        culprit = _most_blamed(self._causes, max(self._free.values()).slot)
        if cycles > _WORTH_NAMING * by_data and isinstance(culprit, Op):
            return Limit("flags", culprit.name, line(culprit.start), by_data)
        culprit = _most_blamed(self._data_causes, max(self._data_free.values()).slot)
        if by_data > _WORTH_NAMING * fresh and isinstance(culprit, Access) and culprit.operand:
            return Limit("buffer", culprit.operand.name, line(culprit.operand.start), fresh)
        saturated = busiest.busy >= _SATURATED * cycles
        return Limit("pipe" if saturated else "chain", busiest.pipe, 0, busiest.busy)


def buffer_name(access: Access) -> str:
    touched = access.footprint
    name = memory_name(touched.memory)
    is_placed = touched.memory[1] is None and not touched.terms and touched.end < ENDLESS
    return f"{name}[{touched.start}, {touched.end})" if is_placed else name


def _most_blamed(causes: list[_Cause], last: int) -> Op | Access | None:
    """Along the chain of ops that ends the run."""
    blamed: Counter[Op | Access] = Counter()
    while last >= 0:
        last, blame = causes[last]
        if blame:
            blamed[blame] += 1
    return blamed.most_common(1)[0][0] if blamed else None


def _size(touched: Footprint) -> int:
    size = touched.length
    for count, _ in touched.rows:
        size *= count
    return size if size < ENDLESS else 0
