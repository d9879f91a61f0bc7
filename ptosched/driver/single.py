"""One run of the command: from a file to its output, report and messages."""

import gc
import os
import traceback
from pathlib import Path
from typing import NamedTuple

from ptosched.driver import pipeline
from ptosched.driver.options import Options, only_reads
from ptosched.ir.diagnostics import Diagnostic, InputError
from ptosched.ir.source import Location
from ptosched.report.document import Look, document
from ptosched.system import streams
from ptosched.system.files import (
    STANDARD_STREAM,
    read_source,
    write_report,
    write_standard_output,
    write_whole,
)


class Request(NamedTuple):
    options: Options
    report: str
    show: frozenset[str]
    print_after_all: bool
    time_passes: bool


class Product(NamedTuple):
    """`output` is None after an error, and `report` is None if there is none to write."""

    output: str | None
    report: str | None
    messages: str


def run_one(path: str, request: Request, output: str | None, report_file: str | None) -> int:
    """Returns the exit status."""
    stream = {None: streams.ERROR, STANDARD_STREAM: streams.OUTPUT}.get(report_file)
    product = produce(path, request, look_for(stream, request))
    streams.say(product.messages)
    try:
        if product.report is not None and report_file is None:
            write_report(product.report)
        elif product.report is not None and report_file:
            _write(report_file, product.report)
        report_takes_its_place = report_file == STANDARD_STREAM or (
            only_reads(request.options) and os.isatty(streams.OUTPUT)
        )
        if product.output is not None and (output or not report_takes_its_place):
            _write(output or STANDARD_STREAM, product.output)
    except InputError as error:
        streams.say(f"{error}\n")
        return 1
    return int(product.output is None)


def look_for(stream: int | None, request: Request) -> Look:
    if stream is None or not os.isatty(stream):
        return Look(request.show)
    return Look(request.show, os.get_terminal_size(stream).columns or 80, terminal=True)


def produce(path: str, request: Request, look: Look) -> Product:
    # The IR lives until the run ends, so frequent collections would only rescan it.
    gc.set_threshold(200_000)
    try:
        source = read_source(path)
        run = pipeline.process(source, request.options)
        report = None
        if request.report != "none" and (run.sections or run.output is not None):
            report = document(source.name, run.sections, request.report, look)
    except InputError as error:
        return Product(None, None, f"{error}\n")
    except Exception as error:
        return Product(None, None, f"{_internal_error(path, error)}\n")
    messages = [f"{diagnostic}\n" for diagnostic in run.diagnostics]
    if request.print_after_all:
        dumps = (f"// -----// IR Dump After {s.name} //----- //\n{s.text}\n" for s in run.steps)
        messages[:0] = dumps
    if request.time_passes:
        messages += (f"{source.name}: {step.seconds:8.3f} s  {step.name}\n" for step in run.steps)
    return Product(run.output, report, "".join(messages))


def _write(path: str, text: str) -> None:
    if path == STANDARD_STREAM:
        write_standard_output(text)
    else:
        write_whole(path, text)


def _internal_error(path: str, error: Exception) -> Diagnostic:
    """A fault of ours must not end a batch, or pass for a fault in the input."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    problem = f"internal error in ptosched ({error!r} at {place}); please report it with this input"
    return Diagnostic("error", Location(path), problem, code="internal-error")
