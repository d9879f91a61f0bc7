"""Each region's graph, with its critical path in red. Edges that carry no value are dashed."""

from collections.abc import Iterator
from itertools import pairwise

from ptosched.report.graphviz import Box, Digraph, Link
from ptosched.report.schedule import facts
from ptosched.sched.graph import Edge
from ptosched.sched.result import ScheduleSection

_LABEL_LENGTH = 48


def render(section: ScheduleSection) -> Iterator[Digraph]:
    for function in section.functions:
        for region in facts.regions(function):
            graph = region.problem.graph
            path = graph.critical_path()
            on_path, steps = set(path), set(pairwise(path))
            boxes = [
                Box(f"{instr.line}: {_shortened(facts.label(instr))}", node in on_path)
                for node, instr in enumerate(region.problem.instrs)
            ]
            longest = {edge[:2]: edge for edge in sorted(graph.edges, key=lambda e: e.latency)}
            links = [
                Link(*ends, _label(edge), ends in steps, edge.kind != "data")
                for ends, edge in sorted(longest.items())
            ]
            title = f"{facts.title(function, region)}: critical path {graph.height[path[0]]} cycles"
            yield Digraph(title, boxes, links)


def _label(edge: Edge) -> str:
    return str(edge.latency or "") if edge.kind == "data" else edge.kind


def _shortened(text: str) -> str:
    return text if len(text) <= _LABEL_LENGTH else text[: _LABEL_LENGTH - 1] + "…"
