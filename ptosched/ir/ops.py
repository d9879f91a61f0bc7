"""Ops, values and blocks as read from MLIR text: structure and spans, and no meaning.

Passes never change these. They describe edits to the text, which is then read again.
"""

from collections.abc import Iterator


class Value:
    """An op's result or a block's argument. `name` is as uses spell it: `%x`, or `%x#1`."""

    __slots__ = ("block", "index", "name", "op", "start", "users")

    def __init__(self, name: str, start: int, index: int, block: "Block", op: "Op | None") -> None:
        self.name = name
        self.start = start
        self.index = index
        self.block = block
        self.op = op
        self.users: list[Op] = []
        """An op is listed once for each operand that names the value."""

    def __repr__(self) -> str:
        return self.name


class Op:
    """The text from `start` to `end`; `name_start` is after the result list, if there is one.

    `operands` are in printed order, and `operand_starts` says where each is written.
    `results` has the named ones only: MLIR lets an op leave all of its results unnamed.
    """

    __slots__ = (
        "block",
        "end",
        "generic",
        "name",
        "name_end",
        "name_start",
        "operand_starts",
        "operands",
        "regions",
        "results",
        "start",
    )

    def __init__(
        self, name: str, start: int, name_start: int, name_end: int, end: int, block: "Block"
    ) -> None:
        self.name = name
        self.start = start
        self.name_start = name_start
        self.name_end = name_end
        self.end = end
        self.block = block
        self.generic = False
        self.results: list[Value] = []
        self.operands: list[Value] = []
        self.operand_starts: list[int] = []
        self.regions: list[Region] = []

    def __repr__(self) -> str:
        return f"<{self.name} at {self.start}>"

    @property
    def parent(self) -> "Op | None":
        return self.block.parent

    def ancestors(self) -> Iterator["Op"]:
        """The ops around this one, innermost first."""
        op = self.block.parent
        while op:
            yield op
            op = op.block.parent

    def sees(self, value: Value) -> bool:
        """Whether the value has been computed, in this trip of every loop, when the op runs."""
        if value.op and value.op.end > self.start:
            return False
        return any(op.block is value.block for op in (self, *self.ancestors()))

    def blocks(self) -> list["Block"]:
        return [block for region in self.regions for block in region.blocks]

    def walk(self) -> Iterator["Op"]:
        """Every op inside this one, in the order of the text."""
        return walk([op for block in self.blocks() for op in block.ops])


class Block:
    """`parent` is None for the file's top level."""

    __slots__ = ("arguments", "label", "ops", "parent")

    def __init__(self, parent: Op | None, label: str = "") -> None:
        self.parent = parent
        self.label = label
        self.arguments: list[Value] = []
        self.ops: list[Op] = []


class Region:
    """The text from its `{` at `start` to just after its `}` at `end`."""

    __slots__ = ("blocks", "end", "start")

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end
        self.blocks: list[Block] = []


def walk(ops: list[Op]) -> Iterator[Op]:
    """The given ops and all that they hold, in the order of the text."""
    pending = ops[::-1]
    while pending:
        op = pending.pop()
        yield op
        for region in reversed(op.regions):
            for block in reversed(region.blocks):
                pending += reversed(block.ops)
