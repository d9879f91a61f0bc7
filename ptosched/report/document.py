"""A whole report: the views of a run's sections, put together in one format."""

import io
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from ptosched.ir.diagnostics import printable
from ptosched.ir.passes import Section

FORMATS = ("rich", "text", "json", "dot", "trace")
JSON_VERSION = 1


class Look(NamedTuple):
    """How the rich report is drawn. The defaults are for a file or a pipe."""

    show: frozenset[str] = frozenset()
    width: int = 100
    terminal: bool = False


def document(name: str, sections: Sequence[Section], format: str, look: Look = Look()) -> str:  # noqa: B008
    if format == "rich":
        return _rich(sections, look)
    if format == "text":
        return "".join(f"{printable(line)}\n" for line in _parts(sections, format))
    if format == "json":
        import json

        shown = [{"kind": section.kind, **_view(section, format)(section)} for section in sections]
        whole = {"version": JSON_VERSION, "input": name, "sections": shown}
        return json.dumps(whole, indent=2) + "\n"
    if format not in FORMATS:
        raise ValueError(f"format must be one of: {', '.join(FORMATS)}")
    from ptosched.report import graphviz, perfetto

    parts = _parts(sections, format)
    return graphviz.document(parts) if format == "dot" else perfetto.document(parts)


def _view(section: Section, format: str) -> Any:
    """The section's `render`; a kind that has no such picture draws nothing."""
    module = f"ptosched.report.{section.kind}.{format}"
    return import_module(module).render if find_spec(module) else lambda _: ()


def _parts(sections: Sequence[Section], format: str) -> Iterator[Any]:
    for section in sections:
        yield from _view(section, format)(section)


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
        for renderable in _view(section, "rich")(section, look.show):
            console.print(renderable)
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())
