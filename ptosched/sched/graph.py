"""The dependence graph of a region. Node numbers are positions in the input."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

EdgeKind = Literal["data", "anti", "output", "memory", "sync", "artificial"]
Neighbours = list[list[tuple[int, int]]]


class Edge(NamedTuple):
    """`second` starts `latency` or more cycles after `first`, which is earlier in the input."""

    first: int
    second: int
    kind: EdgeKind
    latency: int
    reason: str


class Graph:
    """`successors` and `predecessors` list (node, latency), with each neighbour once.

    `depth` is the earliest start of a node, and `height` the cycles from its start to the end.
    """

    def __init__(self, latencies: Sequence[int], edges: Iterable[Edge]) -> None:
        self.size = len(latencies)
        self.edges = list(edges)
        longest: dict[tuple[int, int], int] = {}
        for first, second, _, latency, reason in self.edges:
            if first >= second:
                raise ValueError(f"the edge '{reason}' does not follow the input's order")
            longest[first, second] = max(latency, longest.get((first, second), 0))
        self.successors: Neighbours = [[] for _ in latencies]
        self.predecessors: Neighbours = [[] for _ in latencies]
        for (first, second), latency in sorted(longest.items()):
            self.successors[first].append((second, latency))
            self.predecessors[second].append((first, latency))
        self.depth, self.height = [0] * self.size, list(latencies)
        for node in range(self.size):
            for later, latency in self.successors[node]:
                self.depth[later] = max(self.depth[later], self.depth[node] + latency)
        for node in reversed(range(self.size)):
            for earlier, latency in self.predecessors[node]:
                self.height[earlier] = max(self.height[earlier], self.height[node] + latency)

    def critical_path(self) -> list[int]:
        """The first of the longest chains."""
        path = [max(range(self.size), key=lambda node: self.height[node])]
        while True:
            node = path[-1]
            tight = (s for s, n in self.successors[node] if self.height[s] + n == self.height[node])
            if (following := next(tight, None)) is None:
                return path
            path.append(following)

    def allows(self, order: Sequence[int]) -> bool:
        """Whether `order` has each node once, and after its predecessors."""
        if sorted(order) != list(range(self.size)):
            return False
        position = ranks(order)
        return all(position[edge.first] < position[edge.second] for edge in self.edges)


def ranks(order: Sequence[int]) -> list[int]:
    """Each node's position in the order."""
    position = [0] * len(order)
    for place, node in enumerate(order):
        position[node] = place
    return position
