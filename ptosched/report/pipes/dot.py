"""The ops that flags join. Dashed flags are carried by a loop, and the limiting pipe is red."""

from collections.abc import Iterator

from ptosched.passes.sync.section import PipesSection
from ptosched.report.graphviz import Box, Digraph, Link
from ptosched.report.pipes.words import listed, op_at


def render(section: PipesSection) -> Iterator[Digraph]:
    for function in section.functions:
        flags = [(flag, flag.hazard) for flag in function.flags if flag.hazard]
        ends = {op for _, hazard in flags for op in (hazard.earlier, hazard.later)}
        index = {op: n for n, op in enumerate(sorted(ends, key=lambda op: (op.line, op)))}
        limit = function.estimate.limit.name if function.estimate else None
        boxes = [Box(f"{op_at(op)}\n{op.pipe}", op.pipe == limit) for op in index]
        links = [
            Link(
                index[hazard.earlier],
                index[hazard.later],
                f"{hazard.kind}, id {listed(flag.ids)}\n{hazard.memory}",
                dashed=hazard.carried,
            )
            for flag, hazard in flags
        ]
        yield Digraph(f"Flags of @{function.name}", boxes, links)
