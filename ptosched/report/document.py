"""A whole report: the views of a run's sections, put together in one format."""

import io
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from ptosched.ir.diagnostics import Diagnostic, printable
from ptosched.ir.passes import Section
from ptosched.system.version import VERSION

if TYPE_CHECKING:
    from rich.console import RenderableType

    from ptosched.report.views import Views

FORMATS = ("rich", "text", "json", "sarif", "dot", "trace")
JSON_VERSION = 1
# The views of each kind of section. They are imported when a report needs them.
REGISTRY = {
    "ctrl": "ptosched.report.ctrl:VIEWS",
    "pipes": "ptosched.report.pipes:VIEWS",
    "schedule": "ptosched.report.schedule:VIEWS",
    "waits": "ptosched.report.waits:VIEWS",
}


Json = dict[str, Any]


class Results(NamedTuple):
    """What a run on one input has to report. `functions` has the first line and name of each."""

    input: str
    sections: Sequence[Section]
    diagnostics: Sequence[Diagnostic] = ()
    functions: Sequence[tuple[int, str]] = ()


class Look(NamedTuple):
    """How the rich report is drawn. The defaults are for a file or a pipe."""

    show: frozenset[str] = frozenset()
    width: int = 100
    terminal: bool = False


def views_of(section: Section) -> "Views[Any]":
    if section.kind not in REGISTRY:
        raise LookupError(f"no views are registered for sections of kind '{section.kind}'")
    views: Views[Any] = resolve_name(REGISTRY[section.kind])
    return views


def document(results: Results, format: str, look: Look = Look()) -> str:  # noqa: B008
    sections = results.sections
    if format == "rich":
        return page((views_of(section).rich(section, look.show) for section in sections), look)
    if format == "text":
        return "".join(f"{printable(line)}\n" for s in sections for line in views_of(s).text(s))
    if format == "json":
        return _dumped(as_data(results))
    if format == "sarif":
        return joint_document([as_data(results._replace(sections=()))], results.input, format)
    from ptosched.report import graphviz, perfetto

    if format == "dot":
        return graphviz.document(graph for s in sections for graph in views_of(s).dot(s))
    if format == "trace":
        return perfetto.document(timeline for s in sections for timeline in views_of(s).trace(s))
    raise ValueError(f"format must be one of: {', '.join(FORMATS)}")


def joint_document(reports: Sequence[Json], title: str, format: str) -> str:
    """One report on many inputs, as JSON, SARIF or text. Each of `reports` is from `as_data`."""
    from ptosched.report import sarif, summary

    if format == "sarif":
        return _dumped(sarif.sarif(reports))
    if format == "text":
        return "".join(f"{printable(line)}\n" for line in summary.as_text(reports))
    head = {"version": JSON_VERSION, "ptosched": VERSION, "input": title}
    return _dumped({**head, "kernels": summary.as_json(reports), "reports": reports})


def as_data(results: Results) -> Json:
    """The JSON report. docs/json.md lists the keys; none may go or change its meaning."""
    findings = (d for d in results.diagnostics if d.severity != "remark" or d.code)
    return {
        "version": JSON_VERSION,
        "ptosched": VERSION,
        "input": results.input,
        "name": PurePath(results.input).name,
        "sections": [{"kind": s.kind, **views_of(s).json(s)} for s in results.sections],
        "findings": [_finding(diagnostic, results) for diagnostic in findings],
    }


def _finding(diagnostic: Diagnostic, results: Results) -> Json:
    file, line, *_ = diagnostic.location
    begun = [start for start in results.functions if file == results.input and start[0] <= line]
    return {
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "function": max(begun)[1] if begun else None,
        **_placed_message(diagnostic),
        "notes": [_placed_message(note) for note in diagnostic.notes],
    }


def _placed_message(diagnostic: Diagnostic) -> Json:
    file, line, column, _ = diagnostic.location
    message = diagnostic.message
    return {"file": file, "line": line or None, "column": column or None, "message": message}


def _dumped(data: Json) -> str:
    import json

    return json.dumps(data, indent=2) + "\n"


def page(parts: "Iterable[Iterable[RenderableType]]", look: Look) -> str:
    """Rich's text for the parts, with an empty line between them."""
    from rich.console import Console

    text = io.StringIO()
    console = Console(
        file=text,
        width=look.width,
        force_terminal=look.terminal,
        markup=False,
        emoji=False,
        highlight=False,
    )
    for part in parts:
        if text.tell():
            console.print()
        for renderable in part:
            console.print(renderable)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())
