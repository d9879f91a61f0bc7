"""Many inputs in one run. One that fails writes no result, and the others go on."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ptosched.driver.baseline import Baseline
from ptosched.driver.paths import report_beside
from ptosched.driver.single import (
    Product,
    Request,
    deliver_report,
    has_regressed,
    look_for,
    produce,
    reject_unknown_arguments,
)
from ptosched.ir.diagnostics import InputError, printable
from ptosched.ir.source import Location
from ptosched.report import summary
from ptosched.report.document import Json, Look, joint_document, page
from ptosched.system import streams
from ptosched.system.command import end_with_parent
from ptosched.system.files import write_report, write_whole

_MOST_USUAL_JOBS = 8  # each worker may hold a large input
_LOG_WIDTH = 240  # the summary cuts its lines, and a log has room for a finding's whole message
_GAIN_HEADINGS = {"analyze": "--sched=on saves", "on": "Saved"}


class Batch(NamedTuple):
    """`names` has each input's name within its folder. With `joint`, they share one report."""

    title: str
    names: Mapping[str, Path]
    joint: bool
    output_dir: str | None
    report_file: str | None
    jobs: int | None


def run_many(batch: Batch, request: Request, baseline: Baseline | None) -> int:
    """Returns the exit status."""
    summarises = batch.joint and request.report == "rich"  # It lists the findings, in few lines.
    each = request._replace(wants_data=batch.joint or baseline is not None)
    if batch.joint and request.report != "text":
        each = each._replace(report="none")
    look = Look(request.show) if batch.output_dir else look_for(batch.report_file, request)
    reports, texts, failed = [], [], 0
    unknown = frozenset(request.options.arg)
    for path, product in products(batch.names, each, look, batch.jobs):
        streams.say(product.dumps if summarises else product.dumps + product.diagnostics)
        reports.append(product.data)
        if product.output is not None:
            unknown &= product.unknown_arguments
        if batch.joint:
            texts.append(_titled(path, product))
        if not _deliver(batch, path, product):
            failed += 1
    if summarises:
        deliver_report(_summary(batch, request, reports), batch.report_file)
    elif batch.joint:
        texts.append(joint_document(reports, batch.title, request.report))
        deliver_report("".join(texts), batch.report_file)
    if failed:
        streams.say(f"ptosched: {failed} of {len(batch.names)} inputs failed\n")
    else:
        reject_unknown_arguments(unknown)
    return int(has_regressed(baseline, reports, request.options) or failed > 0)


def products(
    names: Mapping[str, Path], request: Request, look: Look, jobs: int | None
) -> Iterator[tuple[str, Product]]:
    """In the order of the inputs, whatever the number of jobs."""
    work = partial(produce, request=request, look=look)
    jobs = min(jobs or min(_usable_cores(), _MOST_USUAL_JOBS), len(names))
    pool = ProcessPoolExecutor(jobs, initializer=end_with_parent) if jobs > 1 else None
    try:
        results = pool.map(work, names) if pool else map(work, names)
        with _progress(len(names)) as advance:
            for (path, name), product in zip(names.items(), results, strict=True):
                yield path, product._replace(data={**product.data, "name": name.as_posix()})
                advance()
    except BrokenExecutor:
        raise InputError(Location("ptosched"), "a worker was killed; try fewer --jobs") from None
    if pool:
        pool.shutdown()  # Not after a signal, which must not wait for the inputs in hand.


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _summary(batch: Batch, request: Request, reports: list[Json]) -> str:
    look = look_for(batch.report_file, request)
    if not look.terminal:
        look = look._replace(width=_LOG_WIDTH)
    gain = _GAIN_HEADINGS.get(request.options.sched)
    return page([[summary.as_rich(reports, batch.title, gain)]], look)


def _titled(path: str, product: Product) -> str:
    return f"==> {printable(path)} <==\n{product.report}\n" if product.report else ""


def _deliver(batch: Batch, path: str, product: Product) -> bool:
    """Writes what belongs to this input alone, and says whether it has succeeded."""
    outputs = {}
    if batch.output_dir:
        result = Path(batch.output_dir, batch.names[path])
        outputs[result] = product.output
        if not batch.joint:
            outputs[report_beside(result)] = product.report
    try:
        if not (batch.output_dir or batch.joint):
            write_report(_titled(path, product))
        for file, text in outputs.items():
            if text is not None:
                _make_folder(file.parent)
                write_whole(file, text)
    except InputError as error:
        streams.say(f"{error}\n")
        return False
    return product.output is not None


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(Location(str(folder)), f"cannot make it: {error.strerror}") from None


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    if not os.isatty(streams.ERROR):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.advance, bar.add_task("ptosched", total=total))
