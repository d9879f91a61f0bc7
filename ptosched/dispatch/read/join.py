"""Joins a capture with its dependencies, and finds out whether they belong together."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low

from ptosched.dispatch.machine import nanoseconds
from ptosched.dispatch.read.blocks import Blocks, Mismatch, arrange
from ptosched.dispatch.read.capture import (
    MODELLED_RUNTIME,
    NO_KERNEL,
    Capture,
    Row,
    recorded_machine,
    shown,
)
from ptosched.dispatch.read.deps import Dependencies
from ptosched.dispatch.read.overheads import measure_overheads
from ptosched.dispatch.workload import (
    MAX_MICROSECONDS,
    MAX_SUBTASKS,
    TOO_MANY_SUBTASKS,
    Execution,
    Recording,
    Task,
    Workload,
    some,
)
from ptosched.ir.diagnostics import InputError, Log, note
from ptosched.ir.source import Location


def join(capture: Capture, deps: Dependencies, log: Log) -> Workload:
    if not capture.rows:
        raise InputError(Location(capture.source), "no subtask is recorded in this file")
    first, last = min(capture.rows, key=_sent), max(capture.rows, key=lambda row: row.end)
    if last.end - _sent(first) > nanoseconds(MAX_MICROSECONDS):
        problem = f"the run lasts over the limit of {MAX_MICROSECONDS:.0e} us; is a time corrupt?"
        raise InputError(first.node.locate(), problem, note(last.node.locate(), "it ends here"))
    _state_doubts(capture, log)
    return _Join(capture, deps, log).workload()


def _state_doubts(capture: Capture, log: Log) -> None:
    place = Location(capture.source)
    if capture.runtime != MODELLED_RUNTIME:
        log.warning(place, f"recorded under {capture.runtime}; replays follow {MODELLED_RUNTIME}")
    if capture.lost_rows:
        log.warning(place, f"rows were lost: the file shows gaps for {capture.lost_rows}")
    if capture.truncated:
        log.warning(place, "rows were lost: the scheduler's records are marked as truncated")
    if not capture.phases:
        log.remark(place, "without scheduler phases the overheads are rough; record at level 4")


class _Join:
    def __init__(self, capture: Capture, deps: Dependencies, log: Log) -> None:
        self._capture = capture
        self._deps = deps
        self._declared = deps.tasks or {}
        self._log = log
        self._machine = recorded_machine(capture, log)
        self._origin = _origin(capture)
        self._rows: defaultdict[int, list[Row]] = defaultdict(list)
        for row in capture.rows:
            if deps.tasks is not None and row.task not in deps.tasks:
                raise self._different_runs(row, "ran, but is not among the tasks")
            self._rows[row.task].append(row)
        self._ids = self._submission_order()

    def workload(self) -> Workload:
        blocks = [self._blocks(task) for task in self._ids]
        if sum(one.wanted * len(one.mask) for one in blocks) > MAX_SUBTASKS:
            raise InputError(Location(self._deps.source), TOO_MANY_SUBTASKS)
        self._check_losses(blocks)
        tasks, run = list(self._tasks(blocks)), list(self._executions(blocks))
        overheads, sources = measure_overheads(self._capture, self._machine, self._deps.edges)
        has_send_times = any(row.sent is not None for row in self._capture.rows)
        recording = Recording(run, has_send_times, self._machine, self._drained(tasks))
        workload = Workload(
            self._capture.source, tasks, self._machine, overheads, sources, self._locate, recording
        )
        workload.reject_cycles()  # first, because a cycle also runs against time
        self._check_order()
        return workload

    def _submission_order(self) -> list[int]:
        """Allocations are left out: the orchestrator completes them before it submits a user."""
        if self._deps.tasks is not None:
            return list(self._deps.tasks)
        consumers = (consumer for _, consumer in self._deps.edges)
        tasks, submits = {*self._rows, *self._capture.coreless, *consumers}, self._capture.submits
        return sorted(tasks, key=lambda task: (submits.get(task, self._origin), task))

    def _locate(self, index: int) -> Location:
        task = self._ids[index]
        if task in self._declared:
            return self._declared[task].node.locate()
        rows = self._rows.get(task)
        return rows[0].node.locate() if rows else Location(self._deps.source)

    def _different_runs(self, row: Row, problem: str) -> InputError:
        cause = f"this file and {self._deps.source} come from different runs"
        return row.node.error(f"{cause}: task {shown(row.task)} {problem}")

    def _blocks(self, task: int) -> Blocks:
        rows = self._rows.get(task, [])
        if task in self._capture.coreless and not rows:
            return Blocks((), (), [], 0)
        try:
            return arrange(rows, self._declared.get(task), self._machine)
        except Mismatch as mismatch:
            raise self._different_runs(mismatch.row, mismatch.problem) from None

    def _check_losses(self, blocks: Sequence[Blocks]) -> None:
        place = Location(self._capture.source)
        absent = sum(bool(one.mask and not one.recorded) for one in blocks)
        if absent > len(self._rows):
            cause = f"this file and {self._deps.source} come from different runs"
            total = absent + len(self._rows)
            raise InputError(place, f"{cause}: {absent} of {total} kernel tasks never ran here")
        short, unknown = [], []
        for task, one in zip(self._ids, blocks, strict=True):
            declared = self._declared.get(task)
            if len(self._rows.get(task, [])) < one.wanted * len(one.mask):
                short.append(shown(task))
            elif not (one.mask or task in self._capture.coreless):
                unknown += [] if declared and declared.kernels is not None else [shown(task)]
        if short:
            message = f"rows were lost for {some(short)}; each gets its kernel's median duration"
            self._log.warning(place, message)
        if unknown:
            message = f"no rows for {some(unknown)}; taken for dummies, but the rows may be lost"
            self._log.warning(place, message)

    def _tasks(self, blocks: Sequence[Blocks]) -> Iterator[Task]:
        indices = {task: index for index, task in enumerate(self._ids)}
        producers: defaultdict[int, dict[int, None]] = defaultdict(dict)
        for producer, consumer in self._deps.edges:
            if producer in indices:
                producers[consumer][indices[producer]] = None
        typical, submit = _typical_durations(blocks), 0
        for task, one in zip(self._ids, blocks, strict=True):
            # Without a record of its own, a task was submitted along with the one before it.
            submit = max(submit, self._capture.submits.get(task, self._origin) - self._origin)
            names = [self._capture.kernel_names.get(kernel) for kernel in one.kernels]
            yield Task(
                id=shown(task),
                kernel="+".join(dict.fromkeys(filter(None, names))),
                mask=one.mask,
                durations=_durations(one, typical),
                after=tuple(producers[task]),
                submit=submit,
                early_dispatch=task in self._declared and self._declared[task].early_dispatch,
            )

    def _executions(self, blocks: Sequence[Blocks]) -> Iterator[Execution]:
        for index, one in enumerate(blocks):
            for number, block in enumerate(one.recorded):
                for part, row in enumerate(block):
                    if row:
                        times = (time - self._origin for time in (_sent(row), row.start, row.end))
                        yield Execution(index, number, part, row.core, *times)

    def _check_order(self) -> None:
        """Clocks may disagree by a little, but not by both kernels' whole length."""
        if self._deps.source == self._capture.source:
            return
        starts = {task: min(row.start for row in rows) for task, rows in self._rows.items()}
        last = {task: max(rows, key=lambda row: row.end) for task, rows in self._rows.items()}
        for producer, consumer in self._deps.edges:
            if producer in starts and consumer in last and last[consumer].end < starts[producer]:
                problem = f"ended before its producer {shown(producer)} started"
                raise self._different_runs(last[consumer], problem)

    def _drained(self, tasks: Sequence[Task]) -> tuple[int, ...]:
        drains = sorted(phase for phase in self._capture.phases if phase.kind == "drain")

        def in_drain(row: Row) -> bool:
            begun = bisect_right(drains, _sent(row), key=lambda phase: phase.start)
            nearby = drains[max(0, begun - self._machine.threads) : begun]
            return row.sent is not None and any(row.sent <= phase.end for phase in nearby)

        return tuple(
            index
            for index, task in enumerate(self._ids)
            if tasks[index].blocks > 1 and task in self._rows
            if all(map(in_drain, self._rows[task]))
        )


def _sent(row: Row) -> int:
    return row.start if row.sent is None else min(row.sent, row.start)


def _origin(capture: Capture) -> int:
    """Time zero: the first submission, or the schedulers' first turn if they started later."""
    first_sent = min(map(_sent, capture.rows))
    first_submit = min(capture.submits.values(), default=first_sent)
    first_turn = min((phase.start for phase in capture.phases if phase.turn <= 1), default=0)
    return min(first_sent, max(first_submit, first_turn))


def _typical_durations(blocks: Sequence[Blocks]) -> dict[int, int]:
    """The median by kernel, and under NO_KERNEL that of all rows."""
    lengths: defaultdict[int, list[int]] = defaultdict(list)
    for one in blocks:
        for block in one.recorded:
            for kernel, row in zip(one.kernels, block, strict=True):
                if row:
                    lengths[NO_KERNEL].append(row.end - row.start)
                if row and kernel != NO_KERNEL:
                    lengths[kernel].append(row.end - row.start)
    return {kernel: median_low(values) for kernel, values in lengths.items()}


def _durations(blocks: Blocks, typical: Mapping[int, int]) -> list[tuple[int, ...]]:
    usual = tuple(typical.get(kernel, typical[NO_KERNEL]) for kernel in blocks.kernels)
    recorded = [
        tuple(row.end - row.start if row else usual[part] for part, row in enumerate(block))
        for block in blocks.recorded
    ]
    return recorded + [usual] * (blocks.wanted - len(recorded))
