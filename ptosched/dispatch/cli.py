"""The `ptosched-dispatch` command."""

import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from ptosched.dispatch import export, study
from ptosched.dispatch.changes import Changes, as_it_ran, by_name, can_run, scaled, task_factors
from ptosched.dispatch.detect import detect_policy
from ptosched.dispatch.model.machine import (
    MAX_CLUSTERS,
    MAX_THREADS,
    PLATFORMS,
    Overheads,
    nanoseconds,
)
from ptosched.dispatch.model.workload import MAX_MICROSECONDS, Workload, some
from ptosched.dispatch.read.load import input_files, load
from ptosched.dispatch.sim.policies import DEFAULT_POLICY
from ptosched.ir.diagnostics import InputError, Log
from ptosched.ir.source import Location
from ptosched.system import streams
from ptosched.system.command import OUTPUT_FILE, GroupedCommand
from ptosched.system.files import STANDARD_STREAM, file_replaced_by, real_path, write_output
from ptosched.system.version import VERSION

_MAX_ORDERS = 1000
_MAX_FACTOR = 1000
_ALL = "all"
_GROUPS = {
    "Policy": "policies peer_lag orders seed",
    "Machine": "platform clusters threads overheads",
    "Tasks": "scale kernels sync_start early_dispatch",
    "Report": "levers report report_file werror",
}
_EXAMPLES = (
    ("ptosched-dispatch outputs/run", "what would shorten a recorded run most?"),
    ("ptosched-dispatch outputs/run --scale=up_proj=0.5", "what is a faster kernel worth?"),
    ("ptosched-dispatch outputs/run --kernels=kernels/", "what is --sched=on worth, end to end?"),
    ("ptosched-dispatch outputs/run --clusters=12", "what would half the device have done?"),
    ("ptosched-dispatch outputs/run --sync-start=attention", "name what the recording leaves out"),
    ("ptosched-dispatch graph.json --policy=no-pending --report=json", "a figure for a script"),
    ("ptosched-dispatch outputs/run --report=trace > replay.json", "a timeline for Perfetto"),
)


def _time(context: click.Context, option: click.Parameter, text: Any) -> int:
    time = click.FLOAT.convert(text, option, context)
    if not 0 <= time <= MAX_MICROSECONDS:
        raise click.BadParameter(f"'{text}' is not from 0 to {MAX_MICROSECONDS:.0e} microseconds")
    return nanoseconds(time)


def _overheads(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    costs = {}
    for pair in (pair.strip() for listed in given for pair in listed.split(",")):
        name, equals, time = pair.partition("=")
        if not equals or name not in (*Overheads._fields, _ALL):
            names = ", ".join(Overheads._fields)
            raise click.BadParameter(f"'{pair}' is not NAME=US, with NAME one of {names} or all")
        for one in Overheads._fields if name == _ALL else [name]:
            costs[one] = _time(context, option, time)
    return costs


def _factors(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
    factors = {}
    for pair in (pair.strip() for listed in given for pair in listed.split(",")):
        name, _, factor = pair.rpartition("=")
        is_number = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)", factor)
        if not name or not is_number or float(factor) > _MAX_FACTOR:
            raise click.BadParameter(f"'{pair}' is not KERNEL=FACTOR, from 0 to {_MAX_FACTOR}")
        factors[name.strip()] = float(factor)
    return factors


@click.command(
    "ptosched-dispatch",
    cls=GroupedCommand,
    groups=_GROUPS,
    examples=_EXAMPLES,
)
@click.argument("source", type=click.Path(readable=False, allow_dash=True))
@click.option(
    "--policy",
    "policies",
    type=click.Choice([*study.EVERY_POLICY, _ALL]),
    multiple=True,
    metavar="NAME",
    help=f"{', '.join(study.EVERY_POLICY)} or all. Repeat it to compare some. Default: four, "
    f"led by the recording's own, or for a graph by {DEFAULT_POLICY}; for a trace or a large "
    "input, that one alone.",
)
@click.option(
    "--peer-lag",
    default="0",
    metavar="US",
    callback=_time,
    help="How late a thread sees whether its peers have idle cores.",
)
@click.option(
    "--orders",
    type=click.IntRange(1, _MAX_ORDERS),
    metavar="N",
    help=f"Thread orders to take a range over. Default: {study.USUAL_ORDERS}, or fewer if large.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="N",
    help="The first thread order, which the figures and the trace show. Default: 0, and for a "
    "recording they show the order with the median makespan.",
)
@click.option("--platform", type=click.Choice(list(PLATFORMS)), help="Replay on this whole device.")
@click.option(
    "--clusters",
    type=click.IntRange(1, MAX_CLUSTERS),
    metavar="N",
    help="Clusters of one AIC and two AIVs. Default: the input's.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, MAX_THREADS),
    metavar="N",
    help="Scheduler threads, without the orchestrator. Default: the input's.",
)
@click.option(
    "--overhead",
    "overheads",
    multiple=True,
    metavar="NAME=US,...",
    callback=_overheads,
    help=f"Set a cost: {', '.join(Overheads._fields)} or all.",
)
@click.option(
    "--scale",
    multiple=True,
    metavar="KERNEL=FACTOR,...",
    callback=_factors,
    help="Multiply the times of a kernel or a task: 0.5 halves them.",
)
@click.option(
    "--kernels",
    type=click.Path(readable=False),
    metavar="DIR",
    help="Scale each kernel by what 'ptosched --sched=on' gains on it. DIR holds their files; a "
    "JSON report of --sched=analyze will do too.",
)
@click.option(
    "--sync-start",
    multiple=True,
    metavar="TASK,...",
    help="Tasks or kernels whose blocks launch together. A recording shows only some.",
)
@click.option(
    "--early-dispatch",
    multiple=True,
    metavar="TASK,...",
    help="Tasks or kernels whose consumers 'current' may dispatch early.",
)
@click.option(
    "--levers/--no-levers",
    default=None,
    help="Rank kernels, policies, cores and overhead by their effect. Default: unless large.",
)
@click.option(
    "--report",
    type=click.Choice(["rich", "json", "trace"]),
    default="rich",
    help="Tables, JSON, or a Perfetto trace. Default: rich.",
)
@click.option(
    "-o",
    "--report-file",
    type=OUTPUT_FILE,
    default=STANDARD_STREAM,
    help="Written whole or not at all. Default: standard output.",
)
@click.option("--werror", is_flag=True, help="Treat warnings as errors.")
@click.version_option(VERSION, message="%(prog)s %(version)s")
def main(
    source: str,
    policies: tuple[str, ...],
    peer_lag: int,
    orders: int | None,
    seed: int | None,
    scale: dict[str, float],
    kernels: str | None,
    levers: bool | None,
    report: str,
    report_file: str,
    werror: bool,
    **changes: Any,
) -> None:
    """Simulate what faster kernels, another policy or another machine would make of an NPU run.

    SOURCE is a recorded run's folder, one of its files, a task graph in JSON, or '-' for standard
    input. Exit status: 0 done, 1 an error in the input or a failed check, 2 wrong usage.
    """
    gc.set_threshold(200_000)  # nearly all objects live to the end
    try:
        with _diagnostics(werror) as log:
            given = load(source, log)
            _protect_inputs(given, kernels, report_file)
            workload = Changes(**changes).apply(given, log)
            as_recorded = as_it_ran(given)
            is_changed = not _same(as_recorded, workload)
            reference = as_recorded if is_changed and can_run(as_recorded) else None
            factors = None
            if scale or kernels:
                by_task = task_factors(workload, _estimated(workload, kernels, log), scale)
                factors = by_name(workload, by_task)
                reference, workload = workload, scaled(workload, by_task)
            detected = detect_policy(as_recorded)
            first = detected.policy if detected else DEFAULT_POLICY
            if report == "trace":
                policies, orders, levers = policies or (first,), orders or 1, False
            chosen = _policies(workload, policies, first, log)
        orders = orders or study.usual_orders(workload, len(chosen))
        seeds = range(seed or 0, (seed or 0) + orders)
        median = seed is None and workload.recording is not None
        plan = study.Plan(chosen, seeds, peer_lag, detected, reference, factors, levers, median)
        result = study.run_study(workload, plan)
        write_output(report_file, _render(result, report, to_file=report_file != STANDARD_STREAM))
    except InputError as error:
        streams.say(f"{error}\n")
        sys.exit(1)


@contextmanager
def _diagnostics(werror: bool) -> Iterator[Log]:
    """Prints them on leaving, and ends the run if one is an error."""
    log = Log()
    try:
        yield log
    finally:
        if werror:
            log.make_warnings_errors()
        streams.say("".join(f"{diagnostic}\n" for diagnostic in log.diagnostics))
    if log.failed:
        sys.exit(1)


def _same(one: Workload, other: Workload) -> bool:
    return (one.tasks, one.machine, one.overheads) == (other.tasks, other.machine, other.overheads)


def _estimated(workload: Workload, kernels: str | None, log: Log) -> dict[str, float]:
    if kernels is None:
        return {}
    from ptosched.dispatch.kernels import kernel_factors

    factors = kernel_factors(kernels, log)
    names = (name for t in workload.tasks if t.mask for name in (t.kernel or t.id).split("+"))
    wanted = list(dict.fromkeys(names))
    missing = [name for name in wanted if name not in factors]
    if len(missing) == len(wanted):
        problem = f"no function here is named as a kernel of the run, which has {some(missing)}"
        raise InputError(Location(kernels), problem)
    if missing:
        log.remark(Location(kernels), f"no estimate, and so no change, for {some(missing)}")
    return factors


def _policies(workload: Workload, given: tuple[str, ...], first: str, log: Log) -> list[str]:
    if not given:
        given = study.usual_policies(workload, first)
        if len(given) == 1:
            message = "a large input gets one policy; to compare them, give --policy=all"
            log.remark(Location(workload.source), message)
    every = (first, *study.EVERY_POLICY)
    return list(dict.fromkeys(one for name in given for one in (every if name == _ALL else [name])))


def _protect_inputs(workload: Workload, kernels: str | None, report_file: str) -> None:
    if report_file == STANDARD_STREAM:
        return
    inputs = input_files(workload)
    if kernels:
        from ptosched.driver.paths import find_inputs

        inputs += map(Path, find_inputs([kernels]))
    if file_replaced_by(report_file) in [real_path(path) for path in inputs]:
        raise click.UsageError("--report-file would overwrite an input")


def _render(result: study.Study, report: str, to_file: bool) -> str:
    if report == "rich":
        from ptosched.dispatch import tables

        return tables.render(result, terminal=not to_file and os.isatty(streams.OUTPUT))
    return export.as_json(result) if report == "json" else export.as_trace(result)
