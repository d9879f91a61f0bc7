"""The `ptosched-dispatch` command."""

import gc
import os
import sys
from typing import Any

import click

from ptosched import __version__
from ptosched.dispatch import export, study
from ptosched.dispatch.changes import Changes
from ptosched.dispatch.model.machine import (
    MAX_CLUSTERS,
    MAX_THREADS,
    PLATFORMS,
    Overheads,
    nanoseconds,
)
from ptosched.dispatch.model.workload import MAX_MICROSECONDS, Workload
from ptosched.dispatch.read.load import input_files, load
from ptosched.dispatch.sim.policies import DEFAULT_POLICY
from ptosched.ir.diagnostics import InputError, Log
from ptosched.ir.source import Location
from ptosched.system import streams
from ptosched.system.command import OUTPUT_FILE, GroupedCommand
from ptosched.system.files import (
    STANDARD_STREAM,
    file_replaced_by,
    real_path,
    write_standard_output,
    write_whole,
)

_MAX_ORDERS = 1000
_ALL = "all"
_GROUPS = {
    "Policy": "policies peer_lag orders seed",
    "Machine": "platform clusters threads overheads",
    "Tasks": "sync_start early_dispatch",
    "Report": "report report_file werror",
}
_EXAMPLES = (
    ("ptosched-dispatch outputs/run", "compare the policies on a recorded run"),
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
    help=f"{', '.join(study.EVERY_POLICY)} or all. Repeat it to compare some. Default: all, led "
    f"by {DEFAULT_POLICY}; for a trace or a large input, {DEFAULT_POLICY} alone.",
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
    default=0,
    metavar="N",
    help="The first thread order, which the figures and the trace show. Default: 0.",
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
    "--sync-start",
    multiple=True,
    metavar="TASK,...",
    help="Tasks or kernels whose blocks launch together. Recordings do not say.",
)
@click.option(
    "--early-dispatch",
    multiple=True,
    metavar="TASK,...",
    help="Tasks or kernels whose consumers 'current' may dispatch early.",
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
@click.version_option(__version__, message="%(prog)s %(version)s")
def main(
    source: str,
    policies: tuple[str, ...],
    peer_lag: int,
    orders: int | None,
    seed: int,
    report: str,
    report_file: str,
    werror: bool,
    **changes: Any,
) -> None:
    """Simulate what another dispatch policy, or another machine, would have made of an NPU run.

    SOURCE is a recorded run's folder, one of its files, a task graph in JSON, or '-' for standard
    input. Exit status: 0 done, 1 an error in the input or a failed check, 2 wrong usage.
    """
    gc.set_threshold(200_000)  # nearly all objects live to the end
    try:
        workload, chosen = _prepare(source, Changes(**changes), policies, report, werror)
        _protect_inputs(workload, report_file)
        orders = orders or (1 if report == "trace" else study.usual_orders(workload, len(chosen)))
        result = study.run_study(workload, study.Plan(chosen, range(seed, seed + orders), peer_lag))
        if report_file == STANDARD_STREAM:
            write_standard_output(_render(result, report, to_file=False))
        else:
            write_whole(report_file, _render(result, report, to_file=True))
    except InputError as error:
        streams.say(f"{error}\n")
        sys.exit(1)


def _prepare(
    source: str, changes: Changes, policies: tuple[str, ...], report: str, werror: bool
) -> tuple[Workload, list[str]]:
    log = Log()
    try:
        workload = changes.apply(load(source, log), log)
        if not policies and report != "trace":
            policies = study.usual_policies(workload)
            if len(policies) == 1:
                message = "a large input gets one policy; to compare them, give --policy=all"
                log.remark(Location(workload.source), message)
    finally:
        if werror:
            log.diagnostics = [
                d._replace(severity="error") if d.severity == "warning" else d
                for d in log.diagnostics
            ]
        streams.say("".join(f"{diagnostic}\n" for diagnostic in log.diagnostics))
    if log.failed:
        sys.exit(1)
    names = (one for name in policies for one in (study.EVERY_POLICY if name == _ALL else [name]))
    return workload, list(dict.fromkeys(names)) or [DEFAULT_POLICY]


def _protect_inputs(workload: Workload, report_file: str) -> None:
    if report_file == STANDARD_STREAM:
        return
    if file_replaced_by(report_file) in [real_path(path) for path in input_files(workload)]:
        raise click.UsageError("--report-file would overwrite an input")


def _render(result: study.Study, report: str, to_file: bool) -> str:
    if report == "rich":
        from ptosched.dispatch import tables

        return tables.render(result, terminal=not to_file and os.isatty(streams.OUTPUT))
    return export.as_json(result) if report == "json" else export.as_trace(result)
