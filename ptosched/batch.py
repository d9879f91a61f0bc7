"""Private. Many inputs in one run. One that fails writes no result, and the others go on."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ptosched.driver import Product, Request, look_for, produce
from ptosched.files import write_whole
from ptosched.ir.diagnostics import InputError, printable
from ptosched.ir.source import Location


def run_many(inputs: Sequence[str], request: Request, output_dir: str | None, jobs: int) -> int:
    """Returns the exit status. Without a folder, reports go to standard error."""
    names = _names(inputs)
    look = look_for(None if output_dir else sys.stderr, request)
    work = partial(produce, request=request, look=look)
    failed = 0
    try:
        with _products(work, list(names), jobs) as products, _progress(len(names)) as advance:
            for (path, name), product in zip(names.items(), products, strict=True):
                failed += not _deliver(
                    path, product, Path(output_dir, name) if output_dir else None
                )
                advance()
    except BrokenExecutor:
        print("ptosched: error: a worker was killed; try fewer --jobs", file=sys.stderr)
        return 1
    if failed:
        print(f"ptosched: {failed} of {len(names)} inputs failed", file=sys.stderr)
    return int(failed > 0)


def _names(inputs: Sequence[str]) -> dict[str, Path]:
    """Each input once, with its path from the inputs' common folder."""
    given = {Path(os.path.abspath(path)): path for path in inputs}  # noqa: PTH100 (links stay)
    common = os.path.commonpath([path.parent for path in given])
    return {path: absolute.relative_to(common) for absolute, path in given.items()}


def _deliver(path: str, product: Product, target: Path | None) -> bool:
    sys.stderr.write(product.messages)
    if target is None:
        if product.report:
            sys.stderr.write(f"==> {printable(path)} <==\n{product.report}\n")
        return product.output is not None
    try:
        for file, text in ((target, product.output), (Path(f"{target}.report"), product.report)):
            if text is not None:
                _make_folder(file.parent)
                write_whole(file, text)
    except InputError as error:
        print(error, file=sys.stderr)
        return False
    return product.output is not None


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(Location(str(folder)), f"cannot make it: {error.strerror}") from None


@contextmanager
def _products(
    work: Callable[[str], Product], paths: list[str], jobs: int
) -> Iterator[Iterator[Product]]:
    """In the order of the inputs, whatever the number of jobs."""
    if jobs == 1 or len(paths) == 1:
        yield map(work, paths)
        return
    ends_quietly = signal.SIGINT, signal.SIG_DFL
    pool = ProcessPoolExecutor(min(jobs, len(paths)), None, signal.signal, ends_quietly)
    try:
        yield pool.map(work, paths)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.advance, bar.add_task("ptosched", total=total))
