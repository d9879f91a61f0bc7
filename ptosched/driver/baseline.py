"""Saved JSON reports, and what has become worse since one was written."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ptosched.ir.diagnostics import InputError, Log
from ptosched.ir.source import BYTE_ORDER_MARK, Location
from ptosched.report.document import JSON_VERSION, Json
from ptosched.report.summary import kernels_of
from ptosched.system.files import read_source
from ptosched.system.version import VERSION

_MAX_REPORT_BYTES = 2**30  # a report lists every edge, and so is far larger than its inputs


def read_reports(path: str) -> list[Json]:
    """What --report=json wrote, in any release: a report for each of its inputs."""
    source = read_source(path, _MAX_REPORT_BYTES)
    text = source.text.replace(BYTE_ORDER_MARK, " ", 1)
    advice = "write one with --report=json --report-file=FILE"
    try:
        whole = json.loads(text)
        if whole["version"] != JSON_VERSION:
            raise ValueError
        reports: list[Json] = whole.get("reports", [whole])
        for report in reports:
            report.setdefault("name", PurePath(report["input"]).name)
            report.setdefault("ptosched", None)
            _try_out(report)
    except json.JSONDecodeError as error:
        raise InputError(source.locate(error.pos), f"not JSON: {error.msg}; {advice}") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        problem = f"this is not a JSON report of ptosched in format {JSON_VERSION}; {advice}"
        raise InputError(Location(source.name), problem) from None
    return reports


def _try_out(report: Json) -> None:
    """Raises where a part that will be needed is missing, or has another type."""
    names = [report["name"]]
    for kernel in kernels_of(report):
        names.append(kernel.name)
        if not all(type(cycles) is int and cycles >= 0 for cycles in kernel.timing[:2]):
            raise TypeError
    if not all(isinstance(name, str) for name in names):
        raise TypeError
    Counter(_identity(finding, True) for finding in report.get("findings", []))


class Baseline:
    def __init__(self, path: str) -> None:
        self._place = Location(path)
        self._reports = {report["name"]: report for report in read_reports(path)}

    def compare(self, reports: Sequence[Json], applied: bool) -> Log:
        """With `applied`, the time that counts is that of the result, and not of the input."""
        log = Log()
        if not any(report["name"] in self._reports for report in reports):
            log.error(self._place, "it has none of these inputs; is it of another folder?")
            return log
        if any(report["ptosched"] != VERSION for report in self._reports.values()):
            log.remark(self._place, "another release wrote it, whose cycles may differ; renew it")
        for report in reports:
            old = self._reports.get(report["name"], {**report, "sections": [], "findings": []})
            _compare_times(old, report, applied, log)
            for finding in _new_findings(old, report):
                owner = finding["function"] or report["name"]
                place = Location(finding["file"], finding["line"] or 0, finding["column"] or 0)
                what = f"{finding['message']} [{finding['code']}]"
                log.error(place, f"{owner} has a finding that the baseline has not: {what}")
        for name in sorted(self._reports.keys() - {report["name"] for report in reports}):
            log.remark(self._place, f"{name} is in it, but not among the inputs")
        return log


def _compare_times(old: Json, new: Json, applied: bool, log: Log) -> None:
    place = Location(new["input"])
    timings = {kernel.name: kernel.timing for kernel in kernels_of(new)}
    for _, name, earlier, _ in kernels_of(old):
        if name not in timings:
            log.remark(place, f"{name} has a time in the baseline, and none now")
            continue
        was, now = (t.cycles_after if applied else t.cycles for t in (earlier, timings[name]))
        if now > was:
            share = f" ({now / was - 1:+.1%})" if was else ""
            log.error(place, f"{name} got slower: {was:,} -> {now:,} simulated cycles{share}")


def _new_findings(old: Json, new: Json) -> Iterator[Json]:
    by_message = old["ptosched"] == new["ptosched"]
    known = Counter(_identity(finding, by_message) for finding in old.get("findings", []))
    for finding in new["findings"]:
        identity = _identity(finding, by_message)
        known[identity] -= 1
        if known[identity] < 0:
            yield finding


def _identity(finding: Json, by_message: bool) -> tuple[str, ...]:
    """Lines, addresses and names of values change with any edit, and words with a release."""
    words = re.sub(r"%[\w$.#-]+|\d+", "", finding["message"]) if by_message else ""
    return finding["function"], finding["code"], words
