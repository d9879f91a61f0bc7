"""Assembly as the reader gives it: functions of basic blocks of instructions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ptosched.amdgpu.counters import ANY_EVENT, Counter, Counters, Counts, counters_of
from ptosched.amdgpu.operands import Operand
from ptosched.amdgpu.targets import Target
from ptosched.ir.diagnostics import Diagnostic
from ptosched.ir.source import Source, Span

ADDED = -1
_LONGEST_NOP = 16
_MOST_PAIRS = 50_000
_MOST_FACTS = 600_000


class Address(NamedTuple):
    """The sum of `parts` and each of `offsets`, with `size` bytes there; None where unknown.

    Two addresses compare only if their `scheme`s, the ways in which parts add up, are the same.
    """

    spaces: tuple[str, ...]
    parts: tuple[Operand, ...] = ()
    offsets: tuple[int, ...] = (0,)
    size: int | None = None
    scheme: str = ""


@dataclass(eq=False, slots=True)
class Instruction:
    """opcodes.toml explains the traits. `text` has single spaces and no comment.

    `sources` are the registers that operands supply, and `reads` adds the implied ones.
    `start` is the mnemonic's offset, or ADDED; `line` is the line with its comment, and
    `lead` is where the comment lines above it start.
    """

    name: str
    text: str
    traits: frozenset[str]
    operands: tuple[Operand, ...] = ()
    modifiers: Mapping[str, str] = field(default_factory=dict)
    sources: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    event: str = ""
    counters: tuple[Counter, ...] = ()
    counts: Counts = field(default_factory=dict)
    address: Address | None = None
    start: int = ADDED
    line: Span = Span(0, 0)  # noqa: RUF009
    lead: int = 0

    @property
    def loaded(self) -> tuple[str, ...]:
        """The registers that it is known to write only when it completes."""
        return self.writes if self.counters and self.event != ANY_EVENT else ()

    @property
    def consumed(self) -> tuple[str, ...]:
        """The registers whose values it needs when it issues."""
        if "merges" not in self.traits or not self.modifiers.keys().isdisjoint(("tfe", "lwe")):
            return self.reads
        return tuple(register for operand in self.operands[1:] for register in operand.registers)

    @property
    def wait_states(self) -> int:
        """How many it supplies to the instructions around it."""
        return 1 + (self.operands[0].value or 0) if "nop" in self.traits and self.operands else 1

    @property
    def has_known_wait_states(self) -> bool:
        """Of an s_nop. The assembler takes larger counts, but a chip may read only four bits."""
        return all(operand.value in range(_LONGEST_NOP) for operand in self.operands)

    @property
    def falls_through(self) -> bool:
        return self.traits.isdisjoint(("jump", "indirect", "end"))

    @property
    def ends_block(self) -> bool:
        return "branch" in self.traits or not self.falls_through


@dataclass(eq=False)
class Block:
    """Each label, directive and branch starts a block, so some are empty.

    `label` is the last one at or before the block; `labelled` says whether it is its own.
    """

    index: int
    label: str
    labelled: bool = False
    start: int = 0
    instructions: list[Instruction] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)
    predecessors: list["Block"] = field(default_factory=list)

    @property
    def falls_through(self) -> bool:
        return not self.instructions or self.instructions[-1].falls_through


class Obstacle(NamedTuple):
    """Why some code is left as it is."""

    offset: int
    reason: str


@dataclass(eq=False)
class Function:
    """A kernel starts with nothing in flight. With an `obstacle`, the blocks cannot be trusted.

    `replays`: XNACK may be on. `demands_replay`: the target says `xnack+`. `splits_groups`: the
    waves of a work-group may run on different compute units, as `.amdhsa_tg_split` allows.
    """

    name: str
    start: int
    target: Target
    blocks: list[Block]
    is_kernel: bool
    is_allocated: bool
    replays: bool
    demands_replay: bool = False
    splits_groups: bool = False
    obstacle: Obstacle | None = None

    @property
    def counters(self) -> Counters:
        return counters_of(self.target.generation)

    def obstruct(self, offset: int, reason: str) -> None:
        self.obstacle = self.obstacle or Obstacle(offset, reason)

    def stand_ins(self) -> dict[Instruction, Instruction]:
        """In a huge function, one store stands for all of its kind once its block has ended.

        Stores may stay in flight to the end, so each block would otherwise list all before it.
        """
        stores = [i for i in self.instructions() if i.counters and not i.loaded]
        first: dict[tuple[str, frozenset[str]], Instruction] = {}
        if len(stores) * len(self.blocks) <= _MOST_PAIRS:
            return {}
        return {store: first.setdefault((store.event, store.traits), store) for store in stores}

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)


class Unschedulable(Exception):
    """The function must stay as it is."""

    def __init__(self, offset: int, reason: str) -> None:
        self.obstacle = Obstacle(offset, reason)


class Allowance:
    """Bounds the time and memory of an analysis, by the facts that it carries between blocks."""

    def __init__(self, function: Function) -> None:
        self._start, self._left = function.start, _MOST_FACTS

    def spend(self, facts: int) -> None:
        self._left -= facts
        if self._left < 0:
            reason = "too many accesses or registers are live across too many blocks"
            raise Unschedulable(self._start, reason)


class Program(NamedTuple):
    """`functions` are those to work on; `function_names` lists them all."""

    source: Source
    mcpu: str | None
    only_function: str | None
    functions: list[Function]
    function_names: list[str]
    warnings: list[Diagnostic]
