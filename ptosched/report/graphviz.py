"""Graphs in the DOT language."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ptosched.ir.diagnostics import printable


class Box(NamedTuple):
    label: str
    critical: bool = False


class Link(NamedTuple):
    """Joins two boxes, given by their indices."""

    first: int
    second: int
    label: str = ""
    critical: bool = False
    dashed: bool = False


class Digraph(NamedTuple):
    title: str
    boxes: Sequence[Box]
    links: Sequence[Link]


_CRITICAL = ', color="#c0392b", penwidth=2'


def document(graphs: Iterable[Digraph]) -> str:
    """One picture with a frame for each graph, since `dot -Tsvg` takes only one."""
    lines = [
        "digraph ptosched {",
        '  graph [fontname="Helvetica", labeljust=l];',
        '  node [shape=box, fontname="Helvetica", fontsize=11];',
        '  edge [fontname="Helvetica", fontsize=9];',
    ]
    for number, graph in enumerate(graphs):
        lines += _cluster(f"g{number}", graph)
    return "\n".join([*lines, "}\n"])


def _quoted(text: str) -> str:
    plain = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + plain.replace("\n", "\\n") + '"'


def _cluster(name: str, graph: Digraph) -> Iterator[str]:
    yield f"  subgraph cluster_{name} {{"
    yield f"    label={_quoted(graph.title)};"
    for index, box in enumerate(graph.boxes):
        style = _CRITICAL if box.critical else ""
        yield f"    {name}_{index} [label={_quoted(box.label)}{style}];"
    for link in graph.links:
        style = _CRITICAL if link.critical else ""
        if link.dashed:
            style += ", style=dashed"
        ends = f"{name}_{link.first} -> {name}_{link.second}"
        yield f"    {ends} [label={_quoted(link.label)}{style}];"
    yield "  }"
