"""An instruction as the scheduler sees it: what it reads, writes and orders."""

from collections.abc import Hashable
from enum import Enum
from typing import Literal, NamedTuple

from ptosched.ir.affine import Affine
from ptosched.sched.model import SchedClass

Role = Literal["schedulable", "structural", "boundary", "unsupported", "unclassified"]
ROLES: tuple[Role, ...] = ("schedulable", "structural", "boundary", "unsupported", "unclassified")


class Reg(NamedTuple):
    """A value or a register. Overlapping registers must be given as their separate parts.

    The kind words the edges; all kinds are ordered alike, except that writes of an implicit
    register that nothing reads may pass each other. `pressure_set` names a set of the model, of
    which this takes `width` registers. `storage` is set for a view, which takes none of its own.
    `identity` tells apart two that have one name, and `origin` tells a report where it comes from.
    """

    name: str
    kind: Literal["value", "updated-address", "register", "implicit"] = "register"
    pressure_set: str = ""
    width: int = 1
    storage: "Reg | None" = None
    identity: Hashable = None
    origin: str = ""


class Access(NamedTuple):
    """`size` bytes at `address`. None for either is any byte, and for `space` is any space.

    An `ordered` access (volatile or atomic) keeps its place among all others.
    """

    space: str | None
    writes: bool
    address: Affine | None = None
    size: int | None = None
    ordered: bool = False


class Order(Enum):
    FREE = "only its reads, writes and accesses hold it"
    EFFECT = "keeps its place among other effects and fences"
    FENCE = "an effect that no access crosses"
    PINNED = "nothing crosses it"


class Instr(NamedTuple):
    """`name`, `line` and `text` are for reports, and `origin` is for the target.

    `tied` is the use that the result overwrites. `reason` says why a boundary is one, where
    there is more to say than its name.
    """

    name: str
    line: int
    role: Role
    sched_class: SchedClass
    uses: tuple[Reg, ...] = ()
    defs: tuple[Reg, ...] = ()
    accesses: tuple[Access, ...] = ()
    order: Order = Order.FREE
    tied: Reg | None = None
    reason: str = ""
    text: str = ""
    origin: object = None
