"""Which files a batch reads, what they are called, and whether its outputs would destroy any."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ptosched.driver.formats import FORMAT_BY_ENDING
from ptosched.ir.diagnostics import InputError, printable
from ptosched.ir.source import Location
from ptosched.system.files import file_replaced_by, real_path


def find_inputs(given: Sequence[str], output_dir: str | None = None) -> dict[str, Path]:
    """Each input once, with its name: its path from the folder that all that is given is in."""
    paths: list[str] = []
    folders = []
    for path in given:
        is_folder = os.path.isdir(path)  # noqa: PTH112 - Path.is_dir may raise
        paths += _sources_in(path, output_dir) if is_folder else [path]
        folders.append(_absolute(path) if is_folder else _absolute(path).parent)
    common = os.path.commonpath(folders)
    # Links stay in a name. `link/../k.pto` has the name of `k.pto`, and may be another file.
    distinct = {(_absolute(path), real_path(path)): path for path in paths}
    return {path: absolute.relative_to(common) for (absolute, _), path in distinct.items()}


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100


def _sources_in(folder: str, output_dir: str | None) -> list[str]:
    """At any depth. What is hidden is left out, and so are the results of an earlier run."""
    results = real_path(output_dir) if output_dir else None

    def refuse(error: OSError) -> None:
        raise InputError(Location(error.filename), f"cannot read it: {error.strerror}")

    def walk() -> Iterator[Path]:
        for parent, inner, files in os.walk(folder, onerror=refuse):
            inner[:] = [n for n in inner if n[0] != "." and real_path(Path(parent, n)) != results]
            yield from (Path(parent, name) for name in files if name[0] != ".")

    found = sorted(path for path in walk() if path.suffix.lower() in FORMAT_BY_ENDING)
    if not found:
        endings = ", ".join(FORMAT_BY_ENDING)
        raise InputError(Location(folder), f"no file in this folder ends in {endings}")
    return [str(path) for path in found]


def report_beside(result: Path) -> Path:
    return Path(f"{result}.report")


def collision(
    names: Mapping[str, Path],
    also_read: Mapping[str, str | None],
    output_dir: str | None,
    reports_beside: bool,
    report_file: str | None,
) -> str | None:
    """What the run would lose, if anything. A result may replace its own input."""
    taken = {real_path(path): f"the input {path}" for path in names}
    taken |= {real_path(p): what for what, p in also_read.items() if p and os.path.lexists(p)}
    outputs: list[tuple[str, Path, str | None]] = []  # what it is, where, and what it may replace
    for path, name in names.items():
        if output_dir:
            result = Path(output_dir, name)
            outputs.append((f"the result of {path}", result, f"the input {path}"))
            if reports_beside:
                outputs.append((f"the report of {path}", report_beside(result), None))
    if report_file:
        outputs.append(("--report-file", Path(report_file), None))
    for what, output, own_input in outputs:
        if file := file_replaced_by(output):
            if taken.get(file, own_input) != own_input:
                return printable(f"{what} would overwrite {taken[file]}")
            taken[file] = what
    return None
