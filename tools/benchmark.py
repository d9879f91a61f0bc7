"""Time and memory of whole commands: start-up, reading beside xDSL and mlir-opt, and each pass.

usage: .venv/bin/python -m tools.benchmark [WORD]    (only the rows whose name has that word)

Each figure is the best of three runs. `tools/setup bench` installs xDSL, and Debian's
mlir-19-tools has mlir-opt-19; a reader that is missing is left out. Needs Linux.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tools.workloads.amdgpu import vreg_block
from tools.workloads.ctrl import mad_kernel
from tools.workloads.dispatch import graph
from tools.workloads.mir import mir_block
from tools.workloads.sync import mixed_kernel, scope_kernel, tile_kernel
from tools.workloads.vector import generic_form, vector_block, vector_loops

_RUNS = 3
_READ_OPS = 30_000
_PATH = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


class Job(NamedTuple):
    """`prepare` is a command that the generated input goes through first."""

    command: str
    make: Callable[[int], str]
    size: int
    unit: str
    prepare: str = ""


_JOBS = (
    Job("ptosched --sched=analyze", vector_block, 1000, "vector ops in one region"),
    Job("ptosched --sched=on", vector_block, 1000, "vector ops in one region"),
    Job("ptosched --sched=on --unroll", vector_loops, 2, "loops"),
    Job("ptosched --sched=analyze", tile_kernel, 100, "tile ops"),
    Job("ptosched --sched=on", tile_kernel, 100, "tile ops"),
    Job("ptosched --insert-sync", tile_kernel, 100, "tile ops"),
    Job("ptosched --check-sync", tile_kernel, 100, "tile ops", "ptosched --insert-sync"),
    Job("ptosched --check-sync", mixed_kernel, 500, "ops on three cores"),
    Job("ptosched --insert-sync", scope_kernel, 500, "ops in one vector scope"),
    Job("ptosched --check-sync", scope_kernel, 500, "ops in one scope", "ptosched --insert-sync"),
    Job("ptosched --expand-mad", mad_kernel, 400, "MADs"),
    Job("ptosched --optimize-ctrl", mad_kernel, 400, "MADs", "ptosched --expand-mad"),
    Job("ptosched --sched=on", vreg_block, 2000, "AMDGPU instructions in one block"),
    Job("ptosched --sched=on", mir_block, 2000, "MIR instructions in one block"),
    Job("ptosched-dispatch --policy=mix-strict --orders=1", graph, 10_000, "subtasks"),
)
_READERS = (
    "ptosched",
    "xdsl-opt --allow-unregistered-dialect",
    "mlir-opt-19 --allow-unregistered-dialect",
)


def _words(command: str) -> list[str]:
    program, *arguments = command.split()
    return [shutil.which(program, path=_PATH) or program, *arguments]


def _once(words: Sequence[str]) -> Cost:
    started = time.perf_counter()
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{' '.join(words)} failed")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def _best(words: Sequence[str]) -> Cost:
    return min(_once(words) for _ in range(_RUNS))


def _cost(command: str, text: str, prepare: str = "", suffix: str = "") -> Cost:
    if prepare:
        text = subprocess.check_output(_words(prepare), input=text, text=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=suffix) as file:
        print(text, end="", file=file, flush=True)
        return _best([*_words(command), file.name])


def _start_up() -> Iterator[str]:
    example = str(Path(__file__).parents[1] / "examples" / "vector" / "softmax.pto")
    yield "| Start-up | Cost |\n|---|--:|"
    for name, words in (
        ("importing click and lark", [sys.executable, "-c", "import click, lark"]),
        ("`ptosched --version`", _words("ptosched --version")),
        ("`ptosched --sched=on` on softmax.pto", [*_words("ptosched --sched=on"), example]),
    ):
        yield f"| {name} | {_best(words)} |"


def _reading() -> Iterator[str]:
    text = generic_form(_READ_OPS)
    yield f"| Reading and printing {_READ_OPS:,} ops | Cost | Lines a second |\n|---|--:|--:|"
    for command in _READERS:
        if Path(_words(command)[0]).is_absolute():
            cost = _cost(command, text, suffix=".mlir")
            yield f"| `{command.split()[0]}` | {cost} | {_READ_OPS / cost.seconds:,.0f} |"


def _passes(jobs: Sequence[Job]) -> Iterator[str]:
    yield "| Command | Input | Cost | At ten times that | Ratio |\n|---|---|--:|--:|--:|"
    for command, make, size, unit, prepare in jobs:
        small, large = (_cost(command, make(n), prepare) for n in (size, 10 * size))
        name, ratio = command.removeprefix("ptosched "), large.seconds / small.seconds
        yield f"| `{name}` | {size:,} {unit} | {small} | {large} | {ratio:.1f} |"


def main(word: str = "") -> None:
    jobs = [job for job in _JOBS if word in f"{job.command} {job.unit}"]
    tables = {"start-up": _start_up(), "reading": _reading()}
    chosen = [rows for name, rows in tables.items() if word in name]
    for rows in [*chosen, _passes(jobs)] if jobs else chosen:
        for row in rows:
            print(row, flush=True)
        print()


if __name__ == "__main__":
    main(*sys.argv[1:2])
