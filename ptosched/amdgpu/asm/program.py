"""Assembly as the reader gives it: functions of basic blocks of instructions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ptosched.amdgpu.isa.counters import Counters, counters_of
from ptosched.amdgpu.isa.hazards import Rule, rules_for
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.targets import Target
from ptosched.ir.diagnostics import Diagnostic
from ptosched.ir.source import Source

_MOST_PAIRS = 50_000
_MOST_FACTS = 600_000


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


@dataclass
class Descriptor:
    """What a kernel's descriptor and metadata say; None where they are silent."""

    threads: int | None = None
    lds_bytes: int | None = None
    scratch_bytes: int | None = None
    vector_spills: int | None = None
    scalar_spills: int | None = None


@dataclass(eq=False)
class Function:
    """A kernel starts with nothing in flight. With an `obstacle`, the blocks cannot be trusted.

    `replays`: XNACK may be on. `demands_replay`: the target says `xnack+`, or the code is LLVM's.
    `splits_groups`: the waves of a work-group may run on different compute units, as
    `.amdhsa_tg_split` allows. `is_from_llvm`: LLVM printed it, with no inline assembly.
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
    is_from_llvm: bool = False
    descriptor: Descriptor = field(default_factory=Descriptor)
    obstacle: Obstacle | None = None

    @property
    def counters(self) -> Counters:
        return counters_of(self.target.generation)

    def hazard_rules(self) -> list[Rule]:
        """Those that can apply to it. Before allocation none does: later passes see to them."""
        return rules_for(self.target.name, self.instructions()) if self.is_allocated else []

    def obstruct(self, offset: int, reason: str) -> None:
        self.obstacle = self.obstacle or Obstacle(offset, reason)

    def representatives(self) -> dict[Instruction, Instruction]:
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


class WorkLimit:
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
