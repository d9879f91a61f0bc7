"""A whole report: the views of a run's sections, put together in one format."""

import io
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from ptosched.ir.diagnostics import printable
from ptosched.ir.passes import Section

if TYPE_CHECKING:
    from ptosched.report.views import Views

FORMATS = ("rich", "text", "json", "dot", "trace")
JSON_VERSION = 1
# The views of each kind of section. They are imported when a report needs them.
REGISTRY = {
    "ctrl": "ptosched.report.ctrl:VIEWS",
    "pipes": "ptosched.report.pipes:VIEWS",
    "schedule": "ptosched.report.schedule:VIEWS",
    "waits": "ptosched.report.waits:VIEWS",
}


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


def document(name: str, sections: Sequence[Section], format: str, look: Look = Look()) -> str:  # noqa: B008
    if format == "rich":
        return _rich(sections, look)
    if format == "text":
        return "".join(f"{printable(line)}\n" for s in sections for line in views_of(s).text(s))
    if format == "json":
        import json

        shown = [{"kind": section.kind, **views_of(section).json(section)} for section in sections]
        whole = {"version": JSON_VERSION, "input": name, "sections": shown}
        return json.dumps(whole, indent=2) + "\n"
    from ptosched.report import graphviz, perfetto

    if format == "dot":
        return graphviz.document(graph for s in sections for graph in views_of(s).dot(s))
    if format == "trace":
        return perfetto.document(timeline for s in sections for timeline in views_of(s).trace(s))
    raise ValueError(f"format must be one of: {', '.join(FORMATS)}")


def _rich(sections: Sequence[Section], look: Look) -> str:
    from rich.console import Console

    page = io.StringIO()
    console = Console(
        file=page,
        width=look.width,
        force_terminal=look.terminal,
        markup=False,
        emoji=False,
        highlight=False,
    )
    for section in sections:
        if page.tell():
            console.print()
        for renderable in views_of(section).rich(section, look.show):
            console.print(renderable)
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())
