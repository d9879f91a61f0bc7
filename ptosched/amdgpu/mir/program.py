"""What the reader makes of a MIR file. Offsets are into the text of `Program.source`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ptosched.amdgpu.isa.targets import Target
from ptosched.amdgpu.mir.embedded import IRFunction
from ptosched.ir.source import Source, Span

Bank = Literal["vgpr", "agpr", "sgpr"]
BANKS: tuple[Bank, ...] = ("vgpr", "agpr", "sgpr")


class RegisterClass(NamedTuple):
    """`size` is in lanes. As in LLVM, a lane is 32 bits of a register, and not a thread."""

    bank: Bank
    size: int
    alignment: int


class Operand(NamedTuple):
    """A register operand. `name` is `%5` or `$vcc`.

    A virtual register has `lanes` where a subregister is named, and a physical one has `parts`:
    the 32-bit registers that it covers. `is_half` is set for 16 bits of a lane or part.
    """

    text: str
    name: str
    writes: bool
    flags: frozenset[str]
    lanes: range | None = None
    parts: tuple[str, ...] = ()
    is_half: bool = False
    class_name: str = ""

    @property
    def is_virtual(self) -> bool:
        return self.name[0] == "%"


class MemoryOperand(NamedTuple):
    """`size` bytes at `offset` from the IR value `pointer`, which is "" where none is given.

    `flags` holds words such as `load`, `store`, `volatile` and `invariant`. The last three fields
    name metadata of the embedded IR.
    """

    flags: frozenset[str]
    is_atomic: bool = False
    address_space: int = 0
    pointer: str = ""
    offset: int = 0
    size: int | None = None
    type_tag: str = ""
    scopes: str = ""
    outside_scopes: str = ""


class Instruction(NamedTuple):
    """`places` has the offset of each of `operands`. A bundle has those of all its members."""

    opcode: str
    span: Span
    operands: tuple[Operand, ...]
    places: tuple[int, ...]
    memory: tuple[MemoryOperand, ...] = ()
    branches_to: tuple[int, ...] = ()

    @property
    def is_debug(self) -> bool:
        return self.opcode.startswith("DBG_")


class Block(NamedTuple):
    """`successors` is None where the text leaves them to be guessed."""

    number: int
    start: int
    successors: tuple[int, ...] | None
    instructions: Sequence[Instruction]
    live_ins: Sequence[Span] = ()


class Argument(NamedTuple):
    """A register that holds a value when a kernel starts."""

    register: Operand
    place: int


class Function(NamedTuple):
    """`occupancy` is the most waves that LDS and attributes allow, whatever the registers.

    `replays_loads` is set unless XNACK is absent or switched off. `live_ins` is the text of
    that list.
    """

    name: str
    start: int
    target: Target
    stated_chip: str
    is_kernel: bool
    is_memory_bound: bool
    replays_loads: bool
    occupancy: int
    arguments: Mapping[str, Argument]
    classes: Mapping[str, RegisterClass]
    blocks: Sequence[Block]
    ir: IRFunction
    live_ins: Span

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)


class Program(NamedTuple):
    """`functions` has every function of the file, and `function_names` those to be worked on."""

    source: Source
    functions: Sequence[Function]
    function_names: Sequence[str]
    mcpu: str | None = None
