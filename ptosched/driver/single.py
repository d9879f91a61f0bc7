"""One input: from a file to its output, report and messages."""

import gc
import os
import re
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ptosched.driver import pipeline
from ptosched.driver.options import Options, only_reads
from ptosched.ir.diagnostics import Diagnostic, InputError
from ptosched.ir.source import Location
from ptosched.report.document import Json, Look, Results, as_data, document
from ptosched.system import streams
from ptosched.system.files import STANDARD_STREAM, read_source, write_output, write_report

if TYPE_CHECKING:
    from ptosched.driver.baseline import Baseline


class Request(NamedTuple):
    options: Options
    report: str = "none"
    show: frozenset[str] = frozenset()
    print_after_all: bool = False
    time_passes: bool = False
    wants_data: bool = False


class Product(NamedTuple):
    """`output` is None after an error, and `report` is None if there is none to write.

    `data` is the JSON report, if it was asked for. `dumps` are the IR and the time of each pass.
    """

    output: str | None
    report: str | None
    data: Json
    diagnostics: str
    dumps: str = ""
    unknown_arguments: frozenset[str] = frozenset()
    """The names given with --arg that the input does not have."""


def run_one(
    path: str,
    request: Request,
    output: str | None,
    report_file: str | None,
    baseline: "Baseline | None",
) -> int:
    """Returns the exit status."""
    product = produce(path, request, look_for(report_file, request))
    streams.say(product.dumps + product.diagnostics)
    reject_unknown_arguments(product.unknown_arguments)
    if product.report is not None:
        deliver_report(product.report, report_file)
    if has_regressed(baseline, [product.data], request.options) or product.output is None:
        return 1
    report_takes_its_place = report_file == STANDARD_STREAM or (
        only_reads(request.options) and os.isatty(streams.OUTPUT)
    )
    if output or not report_takes_its_place:
        write_output(output or STANDARD_STREAM, product.output)
    return 0


def deliver_report(text: str, report_file: str | None) -> None:
    if report_file is None:
        write_report(text)
    else:
        write_output(report_file, text)


def has_regressed(baseline: "Baseline | None", reports: list[Json], options: Options) -> bool:
    """Also says how."""
    if baseline is None:
        return False
    log = baseline.compare(reports, applied=options.sched == "on")
    streams.say("".join(f"{diagnostic}\n" for diagnostic in log.diagnostics))
    return log.failed


def look_for(report_file: str | None, request: Request) -> Look:
    stream = {None: streams.ERROR, STANDARD_STREAM: streams.OUTPUT}.get(report_file)
    if stream is None or not os.isatty(stream):
        return Look(request.show)
    return Look(request.show, os.get_terminal_size(stream).columns or 80, terminal=True)


def produce(path: str, request: Request, look: Look) -> Product:
    # The IR lives until the run ends, so frequent collections would only rescan it.
    gc.set_threshold(200_000)
    try:
        source = read_source(path)
        run = pipeline.process(source, request.options)
        product = _product(run.output, run.results(source.name), request, look)
    except InputError as error:
        return _product(None, Results(path, (), [error.diagnostic]), request, look)
    except Exception as error:
        return _product(None, Results(path, (), [_internal_error(path, error)]), request, look)
    dumps: list[str] = []
    if request.print_after_all:
        dumps += (f"// -----// IR Dump After {s.name} //----- //\n{s.text}\n" for s in run.steps)
    if request.time_passes:
        dumps += (f"{source.name}: {step.seconds:8.3f} s  {step.name}\n" for step in run.steps)
    unknown = frozenset(name for name in request.options.arg if not _has_value(source.text, name))
    return product._replace(dumps="".join(dumps), unknown_arguments=unknown)


def _has_value(text: str, name: str) -> bool:
    return bool(re.search(rf"%{re.escape(name)}(?![\w$.-])", text))


def reject_unknown_arguments(names: frozenset[str]) -> None:
    """A misspelt name would leave an estimate at its assumed value, unnoticed."""
    if names:
        raise InputError(Location("ptosched"), f"--arg: no input has a value %{min(names)}")


def _product(output: str | None, results: Results, request: Request, look: Look) -> Product:
    report = None
    has_content = output is not None or results.sections or request.report in ("json", "sarif")
    if request.report != "none" and has_content:
        report = document(results, request.report, look)
    data = as_data(results) if request.wants_data else {}
    return Product(output, report, data, "".join(f"{d}\n" for d in results.diagnostics))


def _internal_error(path: str, error: Exception) -> Diagnostic:
    """A fault of ours must not end a batch, or pass for a fault in the input."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    problem = f"internal error in ptosched ({error!r} at {place}); please report it with this input"
    return Diagnostic("error", Location(path), problem, code="internal-error")
