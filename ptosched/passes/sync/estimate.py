"""The time of one run, and what limits it.

The run is timed three times over: under its flags, by its data alone, and as if no buffer were
ever reused. The gaps between the three say what is to blame.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import islice
from typing import NamedTuple

from ptosched.check.sync.messages import memory_name
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import (
    Access,
    Footprint,
    Issue,
    Signalled,
    Skip,
    Trace,
    TripStart,
    shared_bytes,
)
from ptosched.ir.ops import Op, Value
from ptosched.passes.sync.costs import Assumptions, Costs
from ptosched.passes.sync.section import Estimate, Limit, MemoryUse, PipeLoad, Signalling, Slot
from ptosched.passes.sync.timing import FlagClock, Moment, SkippedTrips, assume_inputs, run_on
from ptosched.pto.memory.runs import ENDLESS, covered
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.fifos import reserved_by
from ptosched.pto.pipes.pipetable import PIPES

_MAX_SLOTS = 20_000
_GLOBAL_NEIGHBOURS = 32
_LOCAL_NEIGHBOURS = 256
_WORTH_NAMING = 1.1
_SATURATED = 0.7


def estimate(program: Program, assumed: Assumptions) -> Estimate | None:
    """None if no op ran."""
    inputs = assumed.inputs.get(program.kernel.module.line(program.function))
    trace = run_on(program, inputs or assume_inputs(program, assumed.arg))
    timer = _Timer(program, Costs(program.kernel, program.function, assumed))
    for event in trace.events:
        if isinstance(event, Issue) and event.step.pipe in PIPES:
            timer.issue(event)
        elif isinstance(event, Signalled):
            timer.by_flags.signal(event)
        elif isinstance(event, TripStart | Skip) and trace.shortened:
            timer.skipped.see(event, timer.totals())
    return timer.result(trace) if timer.slots else None


class _Cause(NamedTuple):
    """The step that another started after, and what, if anything, is to blame for that."""

    step: int
    blame: Op | Access | None


class _Cell:
    """The latest accesses to one footprint."""

    def __init__(self) -> None:
        self.overlapping = [self]
        self.written = self.read = Moment()
        self.value_ready = 0


class _DataClock:
    """When each step could start if only its data held it up; `unshared`, if only its inputs."""

    def __init__(self) -> None:
        self.free = dict.fromkeys(PIPES, Moment())
        self.unshared = dict.fromkeys(PIPES, 0)
        self.causes: list[_Cause] = []
        self.cells: dict[Hashable, dict[Footprint, _Cell]] = defaultdict(dict)

    def issue(self, issue: Issue, cycles: int) -> tuple[int, set[int]]:
        """The step's start, and the steps that it depends on."""
        pipe, inputs, reused = issue.step.pipe, set(), None
        start = max(self.free[pipe], self.free["S"])
        unshared = max(self.unshared[pipe], self.unshared["S"])
        cells = [(access, self._cell(access.footprint)) for access in issue.accesses]
        for access, own in cells:
            for cell in own.overlapping:
                if access.reads:
                    unshared = max(unshared, cell.value_ready)
                for moment in (cell.written, cell.read) if access.writes else (cell.written,):
                    inputs.add(moment.step)
                    if moment.time > start.time:
                        is_flow = access.reads and moment is cell.written
                        start, reused = moment, None if is_flow else access
        end = self.free[pipe] = Moment(start.time + cycles, len(self.causes))
        self.unshared[pipe] = unshared + cycles
        self.causes.append(_Cause(start.step, reused))
        for access, own in cells:
            if access.writes:
                own.written, own.value_ready = end, unshared + cycles
            else:
                own.read = max(own.read, end)
        return start.time, inputs

    def _cell(self, touched: Footprint) -> _Cell:
        cells = self.cells[touched.memory]
        if touched not in cells:
            cell = _Cell()
            most = _GLOBAL_NEIGHBOURS if touched.memory[0] == "gm" else _LOCAL_NEIGHBOURS
            for other in islice(reversed(cells), most):
                if shared_bytes(other, touched):
                    cell.overlapping.append(cells[other])
                    cells[other].overlapping.append(cell)
            cells[touched] = cell
        return cells[touched]


class _Timer:
    def __init__(self, program: Program, costs: Costs) -> None:
        self.slots: list[Slot] = []
        self.by_flags, self.skipped = FlagClock(costs), SkippedTrips()
        self._by_data = _DataClock()
        self._program, self._module, self._costs = program, program.kernel.module, costs
        self._signals: list[Signalling] = []
        self._causes: list[_Cause] = []
        self._counts: Counter[Hashable] = Counter()

    def issue(self, issue: Issue) -> None:
        op, pipe, number = issue.step.op, issue.step.pipe, len(self.slots)
        after, cycles, wait, flags = self.by_flags.issue(issue)
        earliest, inputs = self._by_data.issue(issue, cycles)
        self._causes.append(_Cause(after.step, None if after.step in inputs else wait))
        self.slots.append(Slot(op.name, self._module.line(op), pipe, after.time, earliest, cycles))
        self._signals += [Signalling(name, step, number) for name, step in flags]
        self._counts["ops", pipe] += 1
        self._counts["busy", pipe] += cycles

    def totals(self) -> Counter[Hashable]:
        totals = self._counts.copy()
        totals["flags"] = self.by_flags.end.time
        totals["data"] = max(self._by_data.free.values()).time
        totals["unshared"] = max(self._by_data.unshared.values())
        return totals

    def result(self, trace: Trace) -> Estimate:
        totals, model = self.totals() + self.skipped.added, self._costs.model
        loads = [
            PipeLoad(p, totals["ops", p], totals["busy", p]) for p in PIPES if totals["ops", p]
        ]
        busiest = max(loads, key=lambda load: load.busy)
        cycles = max(totals["flags"], busiest.busy)
        unshared = max(totals["unshared"], busiest.busy)
        by_data = max(totals["data"], unshared)
        limit, launch = self._limit(cycles, by_data, unshared, busiest), round(model.launch)
        if limit.kind in ("flags", "buffer"):
            limit = limit._replace(cycles=limit.cycles + launch)
        return Estimate(
            inputs=[(value.name, number) for value, number in trace.atoms.inputs.items()],
            complete=trace.finished,
            cycles=launch + cycles,
            dataflow_cycles=launch + (min(by_data, cycles) if trace.shortened else by_data),
            launch=launch,
            clock_mhz=model.clock_mhz,
            blocks=self._costs.blocks,
            pipes=loads,
            limit=limit,
            memory=self._memory(),
            slots=self.slots[:_MAX_SLOTS],
            signals=[signal for signal in self._signals if signal.second < _MAX_SLOTS],
        )

    def _limit(self, cycles: int, by_data: int, unshared: int, busiest: PipeLoad) -> Limit:
        line = self._module.source.line
        culprit = _most_blamed(self._causes, self.by_flags.end.step)
        if cycles > _WORTH_NAMING * by_data and isinstance(culprit, Op):
            return Limit("flags", culprit.name, line(culprit.start), by_data)
        culprit = _most_blamed(self._by_data.causes, max(self._by_data.free.values()).step)
        if by_data > _WORTH_NAMING * unshared and isinstance(culprit, Access) and culprit.operand:
            return Limit("buffer", culprit.operand.name, line(culprit.operand.start), unshared)
        is_saturated = busiest.busy >= _SATURATED * cycles
        return Limit("pipe" if is_saturated else "chain", busiest.pipe, 0, busiest.busy)

    def _memory(self) -> list[MemoryUse]:
        """The bytes that the run touched, with the slots of FIFOs."""
        kernel, spans = self._program.kernel, defaultdict[str, list[tuple[int, int]]](list)
        for cells in self._by_data.cells.values():
            for touched in cells:
                space, buffer = touched.memory
                if buffer is None and 0 <= touched.start < touched.end < ENDLESS:
                    spans[space].append((touched.start, touched.end))
        for op in self._program.ops:
            for space, start, size in reserved_by(self._module, op):
                first = kernel.constants.constant(start) if isinstance(start, Value) else start
                if first is not None and space in spans:
                    spans[space].append((first, first + size))
        target = kernel.target(self._program.function)
        rooms = {space: pipetable.room(target, space) for space in spans}
        return [
            MemoryUse(
                memory_name((space, None)),
                covered((a, min(b, room)) for a, b in spans[space]),
                room,
            )
            for space, room in rooms.items()
            if room
        ]


def _most_blamed(causes: list[_Cause], last: int) -> Op | Access | None:
    """Along the chain of steps that ends the run."""
    blamed: Counter[Op | Access] = Counter()
    while last >= 0:
        last, blame = causes[last]
        if blame:
            blamed[blame] += 1
    return blamed.most_common(1)[0][0] if blamed else None
