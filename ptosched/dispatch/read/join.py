"""Joins a capture with its dependencies, and finds out whether they belong together.

Block numbers are not recorded, and rows get lost, so a task's rows are first sorted into blocks.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from ptosched.dispatch.model.machine import Machine, Slot, nanoseconds
from ptosched.dispatch.model.workload import (
    MAX_MICROSECONDS,
    MAX_SUBTASKS,
    TOO_MANY_SUBTASKS,
    Execution,
    Recording,
    Revision,
    Task,
    Workload,
    some,
)
from ptosched.dispatch.read.capture import (
    MODELLED_RUNTIME,
    NO_KERNEL,
    Capture,
    Row,
    recorded_machine,
    shown,
)
from ptosched.dispatch.read.deps import Declared, Dependencies
from ptosched.dispatch.read.overheads import measure_overheads
from ptosched.ir.diagnostics import InputError, Log, note
from ptosched.ir.source import Location

Block = list[Row | None]  # by active core; None where the row is lost


class Blocks(NamedTuple):
    mask: tuple[Slot, ...]
    kernels: tuple[int, ...]  # by active core
    recorded: list[Block]  # in the order in which they were sent
    wanted: int  # how many there should be


class Mismatch(Exception):
    """A row that the task, as deps.json declares it, cannot have written."""

    def __init__(self, row: Row, problem: str) -> None:
        self.row = row
        self.problem = problem


def arrange(rows: Sequence[Row], declared: Declared | None, machine: Machine) -> Blocks:
    rows = sorted(rows, key=lambda row: (row.start if row.sent is None else row.sent, row.core))
    kernels = declared.kernels if declared else None
    if kernels is None:
        kernels = _kernels_seen(rows, machine)
    mask = tuple(sorted(kernels))
    blocks: list[Block] = []
    of_cluster: defaultdict[int, list[Block]] = defaultdict(list)
    visits: Counter[int] = Counter()
    for row in rows:
        part = _part(row, mask, machine)
        if NO_KERNEL not in (row.kernel, kernels[mask[part]]) and declared and declared.kernels:
            _check_kernel(row, kernels[mask[part]])
        # The nth visits to the cores of one cluster make one MIX block.
        siblings = of_cluster[machine.cluster_of(row.core)]
        if len(mask) == 1 or visits[row.core] == len(siblings):
            blocks.append([None] * len(mask))
            siblings.append(blocks[-1])
        siblings[-1 if len(mask) == 1 else visits[row.core]][part] = row
        visits[row.core] += 1
    count = (declared and declared.blocks) or len(blocks) or 1
    if len(blocks) > count:
        raise Mismatch(rows[-1], f"ran {len(blocks)} blocks, but its block_num is {count}")
    return Blocks(mask, tuple(kernels[slot] for slot in mask), blocks, count if mask else 0)


def _kernels_seen(rows: Sequence[Row], machine: Machine) -> dict[Slot, int]:
    """Two AIVs that run one kernel cannot be told from two blocks, and count as two blocks."""
    by_slot = {machine.slot_of(row.core): row.kernel for row in rows}
    if Slot.AIC in by_slot or len(set(by_slot.values())) > 1:
        return by_slot
    return {Slot.AIV0: rows[0].kernel} if rows else {}


def _part(row: Row, mask: Sequence[Slot], machine: Machine) -> int:
    slot = machine.slot_of(row.core)
    if len(mask) == 1 and mask[0].core_type == row.core_type:
        return 0
    if slot not in mask:
        raise Mismatch(row, f"ran on an {slot.name}, but has no kernel for one")
    return mask.index(slot)


def _check_kernel(row: Row, declared: int) -> None:
    if row.kernel != declared:
        raise Mismatch(row, f"ran kernel {row.kernel}, but its kernel_ids say {declared}")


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
        drained = self._drained(tasks)
        recording = Recording(run, has_send_times, self._machine, drained, self._revision())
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
            has_kernel_ids = task in self._declared and self._declared[task].kernels is not None
            if len(self._rows.get(task, [])) < one.wanted * len(one.mask):
                short.append(shown(task))
            elif not (one.mask or task in self._capture.coreless or has_kernel_ids):
                unknown.append(shown(task))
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

    def _revision(self) -> Revision:
        """Wiring moved to the orchestrator in the week that completed the `current` policy."""
        kinds = {phase.kind for phase in self._capture.phases}
        if "wire" in kinds:
            return Revision(False, "a scheduler thread wired the tasks")
        if self._capture.is_chip_swimlane:
            return Revision(True, "the records have the format of August 2026 or later")
        if any(task.node.get("early_dispatch").given for task in self._declared.values()):
            return Revision(True, "deps.json has the early-dispatch flags of July 2026 or later")
        if kinds & {"release", "dummy", "drain"}:
            return Revision(True, "the phases are recorded in full, and no thread wired a task")
        return Revision(False, "nothing in the files is of July 2026 or later")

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
