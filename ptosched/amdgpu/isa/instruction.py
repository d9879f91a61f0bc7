"""One decoded instruction: what it reads, writes and counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ptosched.amdgpu.isa.counters import ANY_EVENT, Counter, Counts
from ptosched.amdgpu.isa.operands import Operand, is_scalar
from ptosched.ir.source import Span

ADDED = -1
_LONGEST_NOP = 16
_WIDEST_ATOMIC = 8
_RETURN_ADDRESS = ("s30", "s31")


class Address(NamedTuple):
    """The sum of `parts` and each of `offsets`, with `size` bytes there; None where unknown.

    Two addresses compare only if their `scheme`s, the ways in which parts add up, are the same.
    """

    spaces: tuple[str, ...]
    parts: tuple[Operand, ...] = ()
    offsets: tuple[int, ...] = (0,)
    size: int | None = None
    scheme: str = ""


class SourceLine(NamedTuple):
    """What a `.loc` at the offset `start` says. `place` is its file's number, line and column."""

    file: str
    line: int
    place: str
    start: int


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
    source_line: SourceLine | None = None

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
        if "nop" in self.traits and self.operands:
            return 1 + (self.operands[0].value or 0)
        return 0 if "note" in self.traits else 1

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

    @property
    def is_return(self) -> bool:
        return "indirect" in self.traits and self.sources == _RETURN_ADDRESS

    @property
    def uses_scalars(self) -> bool:
        """Whether it names a scalar register, or is a memory instruction that may."""
        is_memory = not self.traits.isdisjoint(("vmem", "smem"))
        return is_memory or any(map(is_scalar, self.sources + self.writes))

    @property
    def is_shared_access(self) -> bool:
        """Whether it touches memory that other lanes can reach."""
        return self.address is not None and self.address.spaces != ("scratch",)

    @property
    def may_be_flag(self) -> bool:
        """Whether it may be an acquire or a release, which often look like any other access.

        An atomic access has one address and at most 64 bits. A scalar load that is one is marked.
        """
        if not self.address or not self.is_shared_access or "smem" in self.traits:
            return False
        is_wide = (self.address.size or 0) > _WIDEST_ATOMIC or len(self.address.offsets) > 1
        return "ordered" in self.traits or not (is_wide or "_tr" in self.name)
