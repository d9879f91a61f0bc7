"""The report for people."""

import io
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich import box
from rich.bar import Bar
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from ptosched.dispatch.metrics import Figures
from ptosched.dispatch.model.machine import CORES_PER_CLUSTER, NS_PER_US, Machine, microseconds
from ptosched.dispatch.model.workload import Workload, some
from ptosched.dispatch.study import Study
from ptosched.ir.diagnostics import printable
from ptosched.report.views import counted

_PATH_TASKS_SHOWN = 8
_BAR_WIDTH = 24
_PAGE_WIDTH = 80  # for a file or a pipe, with four policies
_COLUMN_WIDTH = 13


def render(study: Study, terminal: bool) -> str:
    page = io.StringIO()
    width = None if terminal else _PAGE_WIDTH + _COLUMN_WIDTH * max(0, len(study.replays) - 4)
    console = Console(file=page, width=width, force_terminal=terminal, highlight=False)
    console.print(Text(printable(study.workload.source), "bold"), soft_wrap=True)
    console.print(_summary(study))
    parts = _makespans(study), _effect(study), _levers(study), _details(study), _notes(study)
    for part in (part for part in parts if part is not None):
        console.print()
        console.print(part)
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())


def _time(nanoseconds: float) -> str:
    return f"{nanoseconds / NS_PER_US:.2f}"


def _machine(machine: Machine) -> str:
    clusters, threads = counted(machine.clusters, "cluster"), counted(machine.threads, "thread")
    return f"{machine.platform} with {clusters} and {threads}"


def _summary(study: Study) -> Text:
    workload = study.workload
    size = f"{counted(len(workload.tasks), 'task')}, {counted(workload.subtasks, 'subtask')}"
    lines = [f"{size}, simulated on {_machine(workload.machine)}."]
    if workload.recording and workload.recording.machine != workload.machine:
        lines.append(f"Recorded on {_machine(workload.recording.machine)}.")
    if detected := study.plan.detected:
        lines.append(f"It ran under {detected.policy}: {'; '.join(detected.evidence)}.")
    if study.plan.peer_lag:
        lag = microseconds(study.plan.peer_lag)
        lines.append(f"Threads see their peers' idleness {lag:g} us late.")
    return Text("\n".join(lines))


def _table(first: str, others: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _runs(study: Study) -> list[tuple[str, Figures]]:
    replays = [(replay.policy, replay.figures) for replay in study.replays]
    return [("recorded", study.recorded), *replays] if study.recorded else replays


def _makespans(study: Study) -> Table:
    runs, bounds, orders = _runs(study), study.bounds, len(study.plan.seeds)
    reference = runs[0][1].makespan
    longest = max(bounds.critical_path, bounds.work, *(run.makespan for _, run in runs)) or 1
    spread = f"over {orders} orders" if orders > 1 else ""
    table = _table("Makespan", ["us", "change" if len(runs) > 1 else "", spread])
    for column in table.columns:
        column.no_wrap = True  # so that the bars are the first to give way
    table.add_column(max_width=_BAR_WIDTH)

    def row(name: str, time: int, colour: str, change: Text | str = "", span: str = "") -> None:
        bar = Bar(longest, 0, time, color=colour)
        table.add_row(name, _time(time), change, span, bar)

    if study.recorded:
        row("recorded", reference, "magenta")
    for replay in study.replays:
        time = replay.figures.makespan
        change = _change(time, reference) if replay.policy != runs[0][0] else ""
        span = f"{_time(replay.fastest)} to {_time(replay.slowest)}" if orders > 1 else ""
        row(replay.policy, time, "cyan", change, span)
    row(f"{bounds.busiest_type.upper()} work bound", bounds.work, "bright_black")
    row("critical path", bounds.critical_path, "bright_black")
    return table


def _effect(study: Study) -> Text | None:
    """What the user's changes come to."""
    if not (effect := study.effect):
        return None
    what = "With your changes"
    if (factors := study.plan.factors) is not None:
        changed = {name: factor for name, factor in factors.items() if factor != 1}
        listed = some([f"{name} x{factor:.3g}" for name, factor in changed.items()])
        what = printable(f"With {listed or 'no kernel changed'}")
    times = f"{_time(effect.before)} -> {_time(effect.after)} us"
    orders = len(study.plan.seeds)
    basis = f"{study.replays[0].policy}, mean of {orders} orders" if orders > 1 else ""
    return Text.assemble(
        f"{what}:\n",
        (f"End to end {times}, ", "bold"),
        _change(effect.after, effect.before),
        f" ({basis or study.replays[0].policy})",
    )


def _levers(study: Study) -> RenderableType | None:
    if study.levers is None:
        is_unasked = study.plan.levers is None
        return Text("This input is large, so its levers need --levers.") if is_unasked else None
    table = _table("Lever", [])
    table.add_column(overflow="fold")
    for heading in ("us", "change", ""):
        table.add_column(heading, justify="right", no_wrap=True)
    for lever, effect in study.levers:
        doubt = "" if effect.is_clear or not effect.change else "unclear"
        change = _change(effect.after, effect.before)
        name = Text(printable(lever.name))
        table.add_row(name, lever.change, _time(effect.after), change, Text(doubt, "dim"))
    return table


def _change(time: float, reference: float) -> Text:
    if not reference:
        return Text()
    colour = "green" if time < reference else "red" if time > reference else ""
    return Text(f"{time / reference - 1:+.1%}", colour)


def _details(study: Study) -> Table:
    names, runs = zip(*_runs(study), strict=True)
    table = _table("", names)
    for kind in CORES_PER_CLUSTER:
        table.add_row(f"{kind.upper()} use", *(f"{run.use[kind]:.1%}" for run in runs))
    for shape in runs[-1].waiting:
        # A recording may have lost every row of a shape.
        waits = [run.waiting.get(shape) for run in runs]
        table.add_row(f"{shape.name} wait, mean us", *(_time(w.mean) if w else "-" for w in waits))
        table.add_row("         longest", *(_time(w.longest) if w else "-" for w in waits))
    for kind in CORES_PER_CLUSTER:
        parked = (_time(run.parked[kind]) if run.parked else "-" for run in runs)
        table.add_row(f"{kind.upper()} parked, us", *parked)
    return table


def _notes(study: Study) -> RenderableType:
    notes = Table.grid(padding=(0, 2))
    notes.add_column(style="bold", no_wrap=True)
    notes.add_column(overflow="fold")
    for explanation in study.explanations:
        notes.add_row("Surprise", Text(printable(explanation)))
    if any(effect.change and not effect.is_clear for _, effect in study.levers or ()):
        notes.add_row("Unclear", "another order of the threads changes the makespan by as much")
    notes.add_row("Wait", "from a task's being ready to the start of each of its subtasks")
    notes.add_row("Parked", "ready work in pending slots while as many cores of its type idled")
    if path := [study.workload.tasks[index].label for index in study.bounds.critical_tasks]:
        if len(path) > _PATH_TASKS_SHOWN:
            half = _PATH_TASKS_SHOWN // 2
            path[half:-half] = [f"({len(path) - 2 * half:,} more)"]
        notes.add_row("Critical path", Text(" > ".join(path)))
    notes.add_row("Overheads, us", "\n".join(_overheads(study.workload)) or "none")
    return notes


def _overheads(workload: Workload) -> Iterator[str]:
    sources, costs = workload.overhead_sources, workload.overheads._asdict()
    for source, names in groupby(sorted(sources, key=sources.__getitem__), sources.__getitem__):
        yield f"{source}: " + ", ".join(f"{name}={microseconds(costs[name]):g}" for name in names)
