"""Fits the few free numbers of a3.toml to times recorded on a device, and gives the error.

    python -m tools.fit_tile_costs FOLDER/times.tsv

The table has the columns `file`, `function` and `median_us`. Numbered copies of a kernel count
once. Each kernel's leave-one-out error is that under the numbers fitted to all the others.
"""

import argparse
import csv
import itertools
import math
import re
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from ptosched.ir.source import Source
from ptosched.passes.sync.costs import Assumptions, Costs, tile_model
from ptosched.passes.sync.synchronise import synchronise_and_check
from ptosched.passes.sync.timing import PipeSimulator, assume_inputs, run_on
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module
from ptosched.sched.model import TileModel

LAUNCHES = range(0, 3001, 100)
GLOBAL_STARTS = range(300, 701, 50)
SHARED_RATES = range(800, 1301, 50)

Numbers = tuple[int, int, int]


def with_numbers(model: TileModel, global_start: float, shared_rate: float) -> TileModel:
    path = model.paths["gm l1"]._replace(shared_bytes_per_cycle=shared_rate)
    return model._replace(global_start=global_start, paths={**model.paths, "gm l1": path})


class Measured:
    def __init__(self, path: Path, name: str, microseconds: float) -> None:
        module = Module(Source(str(path), path.read_text(encoding="utf-8")))
        function = next(f for f in module.all_functions if module.symbol(f) == name)
        # The device ran the kernel with flags.
        flagged = synchronise_and_check(Kernel(module), [function], [function])
        self._program = flagged.verdicts[function].program
        self._trace = run_on(self._program, assume_inputs(self._program, {}))
        self._model = tile_model(None, self._program.kernel.target(self._program.function))
        self._device_cycles = microseconds * self._model.clock_mhz
        self._loads_l1 = any(op.name.startswith("pto.tmatmul") for op in function.walk())
        self._cycles: dict[tuple[float, float], int] = {}

    def log_ratio(self, launch: float, global_start: float, shared_rate: float) -> float:
        key = global_start, shared_rate if self._loads_l1 else 0
        if key not in self._cycles:
            program, model = self._program, with_numbers(self._model, global_start, shared_rate)
            costs = Costs(program.kernel, program.function, Assumptions(), model)
            self._cycles[key] = PipeSimulator(costs).cycles(self._trace)
        return math.log((launch + self._cycles[key]) / self._device_cycles)


def read_table(table: Path, skipped: str) -> dict[str, list[Measured]]:
    lines = [line for line in table.read_text(encoding="utf-8").splitlines() if line[:1] != "#"]
    kernels = defaultdict(list)
    for row in csv.DictReader(lines, delimiter="\t"):
        if not (skipped and re.match(skipped, row["file"])):
            name = row["function"]
            measured = Measured(table.with_name(row["file"]), name, float(row["median_us"]))
            kernels[re.sub(r"_\d+$", "", name)].append(measured)
    return kernels


def summary(log_ratios: list[float]) -> str:
    errors = [abs(ratio) for ratio in log_ratios]
    return f"typically x{math.exp(fmean(errors)):.2f}, at worst x{math.exp(max(errors)):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--skip", default="", help="files whose trip counts were not recorded")
    options = parser.parse_args()
    kernels = read_table(options.table, options.skip)
    ratios: dict[Numbers, dict[str, float]] = {
        numbers: {
            name: fmean(copy.log_ratio(*numbers) for copy in copies)
            for name, copies in kernels.items()
        }
        for numbers in itertools.product(LAUNCHES, GLOBAL_STARTS, SHARED_RATES)
    }
    squares = {numbers: sum(r * r for r in own.values()) for numbers, own in ratios.items()}
    best = min(squares, key=squares.__getitem__)
    left_out = {}
    for name in kernels:
        _, fitted = min((squares[n] - ratios[n][name] ** 2, n) for n in squares)
        left_out[name] = ratios[fitted][name]
        print(f"{name:24} x{math.exp(left_out[name]):.2f} of the device, when left out")
    print("launch = {}, global_start = {}, shared_bytes_per_cycle = {}".format(*best))
    print(f"{len(kernels)} kernels: {summary(list(ratios[best].values()))}")
    print(f"leave-one-out: {summary(list(left_out.values()))}")


if __name__ == "__main__":
    main()
