"""Findings as SARIF 2.1.0, which code-scanning services show beside the source."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ptosched.system.version import VERSION

Json = dict[str, Any]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {"error": "error", "warning": "warning", "remark": "note"}


def sarif(reports: Sequence[Json]) -> Json:
    """One run, with the findings of all the JSON reports."""
    found = [finding for report in reports for finding in report["findings"]]
    codes = sorted({finding["code"] for finding in found})
    tool = {"name": "ptosched", "version": VERSION, "rules": [{"id": code} for code in codes]}
    run = {
        "tool": {"driver": tool},
        "columnKind": "unicodeCodePoints",
        "artifacts": [{"location": {"uri": uri}} for uri in _uris(reports)],
        "results": [_result(finding, codes) for finding in found],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Json, codes: list[str]) -> Json:
    location = _location(finding)
    if finding["function"] is not None:
        location["logicalLocations"] = [{"name": finding["function"], "kind": "function"}]
    return {
        "ruleId": finding["code"],
        "ruleIndex": codes.index(finding["code"]),
        "level": _LEVELS[finding["severity"]],
        "message": _message(finding["message"]),
        "locations": [location],
        "relatedLocations": [
            {"id": number, "message": _message(note["message"]), **_location(note)}
            for number, note in enumerate(finding["notes"])
        ],
    }


def _location(place: Json) -> Json:
    physical: Json = {"artifactLocation": {"uri": _uri(place["file"])}}
    if place["line"]:
        physical["region"] = {"startLine": place["line"], "startColumn": place["column"] or 1}
    return {"physicalLocation": physical}


def _uris(reports: Sequence[Json]) -> list[str]:
    return list(dict.fromkeys(_uri(report["input"]) for report in reports))


def _uri(file: str) -> str:
    """Relative to the current folder where it can be, since services look in the checkout."""
    path = Path(file)
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return path.as_uri()
    return quote(os.fsencode(Path(os.path.relpath(path)).as_posix()))


def _message(text: str) -> Json:
    """In SARIF, braces mark a placeholder and `[text](target)` is a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
