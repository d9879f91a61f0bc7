"""Many inputs in one run. One that fails writes no result, and the others go on."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ptosched.driver.single import Product, Request, look_for, produce
from ptosched.ir.diagnostics import InputError, printable
from ptosched.ir.source import Location
from ptosched.system import streams
from ptosched.system.command import end_with_parent
from ptosched.system.files import file_replaced_by, real_path, write_report, write_whole


def run_many(inputs: Sequence[str], request: Request, output_dir: str | None, jobs: int) -> int:
    """Returns the exit status. Without a folder, reports go to standard error."""
    names = _names(inputs)
    look = look_for(None if output_dir else streams.ERROR, request)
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
        streams.say("ptosched: error: a worker was killed; try fewer --jobs\n")
        return 1
    if failed:
        streams.say(f"ptosched: {failed} of {len(names)} inputs failed\n")
    return int(failed > 0)


def collision(inputs: Sequence[str], request: Request, output_dir: str) -> str | None:
    """What the run would lose, if anything. A result may replace its own input."""
    names = _names(inputs)
    taken = {real_path(path): f"the input {path}" for path in names}
    if (model := request.options.model) and os.path.lexists(model):
        taken[real_path(model)] = "the model file"
    for path, name in names.items():
        target = Path(output_dir, name)
        outputs = {"result": target}
        if request.report != "none":
            outputs["report"] = _report_beside(target)
        for kind, output in outputs.items():
            if not (file := file_replaced_by(output)):
                continue
            is_in_place = kind == "result" and taken.get(file) == f"the input {path}"
            if file in taken and not is_in_place:
                return printable(f"the {kind} of {path} would overwrite {taken[file]}")
            taken[file] = f"the {kind} of {path}"
    return None


def _report_beside(target: Path) -> Path:
    return Path(f"{target}.report")


def _names(inputs: Sequence[str]) -> dict[str, Path]:
    """Each input once, with its path from the inputs' common folder."""
    # Links stay in a name. `link/../k.pto` has the name of `k.pto`, and may be another file.
    given = {(Path(os.path.abspath(path)), real_path(path)): path for path in inputs}  # noqa: PTH100
    common = os.path.commonpath([absolute.parent for absolute, _ in given])
    return {path: absolute.relative_to(common) for (absolute, _), path in given.items()}


def _deliver(path: str, product: Product, target: Path | None) -> bool:
    streams.say(product.messages)
    try:
        if target:
            for file, text in ((target, product.output), (_report_beside(target), product.report)):
                if text is not None:
                    _make_folder(file.parent)
                    write_whole(file, text)
        elif product.report:
            write_report(f"==> {printable(path)} <==\n{product.report}\n")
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
def _products(
    work: Callable[[str], Product], paths: list[str], jobs: int
) -> Iterator[Iterator[Product]]:
    """In the order of the inputs, whatever the number of jobs."""
    if jobs == 1 or len(paths) == 1:
        yield map(work, paths)
        return
    pool = ProcessPoolExecutor(min(jobs, len(paths)), initializer=end_with_parent)
    yield pool.map(work, paths)
    pool.shutdown()  # Not after a signal, which must not wait for the inputs in hand.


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
