"""--kernels: the factor by which --sched=on would change each kernel's time."""

import os

from ptosched.driver.baseline import read_reports
from ptosched.driver.batch import products
from ptosched.driver.options import Options
from ptosched.driver.paths import find_inputs
from ptosched.driver.single import Request
from ptosched.ir.diagnostics import Log
from ptosched.ir.source import Location
from ptosched.report.document import Json, Look
from ptosched.report.summary import kernels_of


def kernel_factors(path: str, log: Log) -> dict[str, float]:
    """`path` is a folder of kernels, one of them, or the JSON report of --sched on them."""
    is_report = path.lower().endswith(".json") and not os.path.isdir(path)  # noqa: PTH112
    factors: dict[str, float] = {}
    for report in read_reports(path) if is_report else _analyse(path):
        errors = [one for one in report.get("findings", []) if one["severity"] == "error"]
        if errors:
            place = Location(report["input"], errors[0]["line"] or 0, errors[0]["column"] or 0)
            log.warning(place, f"{errors[0]['message']}; its kernels keep their times")
            continue
        for _, name, (cycles, cycles_after, *_), _ in kernels_of(report):
            factor = cycles_after / cycles if cycles else 1.0
            if factors.get(name, factor) != factor:
                problem = f"another file has a kernel '{name}' too; the smaller gain counts"
                log.warning(Location(report["input"]), problem)
            factors[name] = max(factor, factors.get(name, 0.0))
    return factors


def _analyse(path: str) -> list[Json]:
    request = Request(Options(sched="analyze"), wants_data=True)
    return [product.data for _, product in products(find_inputs([path]), request, Look(), None)]
