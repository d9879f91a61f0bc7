"""Sets of bytes, over whatever numbers the caller has.

An analysis gives forms that hold before the run; a checker gives the values of one run.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple, Protocol

from ptosched.ir.affine import Affine
from ptosched.ir.ops import Value

BLOCK = 32
"""Local memories are addressed in blocks of this many bytes."""
ONE = Affine(1)

Axis = tuple[Affine | None, Affine]
"""How many steps, if that is known, and the bytes from one to the next."""


class MemoryRegion(NamedTuple):
    """The elements at `offset` plus some steps along each axis."""

    space: str
    buffer: Value | None
    """Different buffers share no bytes. None is the space itself, with absolute addresses."""
    offset: Affine
    element: int
    axes: tuple[Axis, ...] | None
    """None where any byte of the allocation may be meant."""
    certain: Literal["all", "first", "none"] = "all"
    """Which of these bytes are known to be meant; the others only may be."""
    allocation: tuple[Affine, int] | None = None
    """The start and size of the tile that this lies in."""

    def moved(self, distance: Affine) -> "MemoryRegion":
        return self._replace(offset=self.offset.plus(distance))

    def anywhere(self) -> "MemoryRegion":
        return self._replace(axes=None, certain="none")

    def onwards(self) -> "MemoryRegion":
        """From here on, for an unknown length."""
        return self.rows(None).at_most()

    def rows(self, length: Affine | None, *repeats: Axis) -> "MemoryRegion":
        """Runs of `length` bytes from here, repeated along each axis."""
        return self._replace(element=1, axes=(*repeats, (length, ONE)))

    def at_most(self) -> "MemoryRegion":
        """The same as a bound: only the first byte is sure to be meant."""
        return self._replace(certain="first") if self.certain == "all" else self


def anywhere_in(space: str) -> MemoryRegion:
    return MemoryRegion(space, None, Affine(), 1, None, "none")


class Numbers(Protocol):
    def number(self, value: Value) -> Affine: ...

    def known(self, value: Value) -> int | None:
        """The value as a plain number, if the caller has one."""

    def product(self, left: Affine, right: Affine) -> Affine: ...

    def guess(self, value: Value, part: Hashable, likely: int) -> Affine:
        """A number that belongs to the value, and that the text does not give."""

    def place(self, value: Value) -> MemoryRegion: ...


class Extent(NamedTuple):
    """What an op touches through a pointer. `locate` reads no numbers but those of `values`."""

    locate: Callable[[MemoryRegion, Numbers], MemoryRegion]
    values: Sequence[Value] = ()


UNKNOWN_LENGTH = Extent(lambda place, numbers: place.onwards())
SCATTERED = Extent(lambda place, numbers: place.anywhere())


class Use(NamedTuple):
    """An access through an operand. With no operand, `extent` starts from address 0 of the space;
    with neither, any byte of the space may be meant."""

    operand: Value | None
    space: str
    writes: bool
    reads: bool
    doubtful: bool = False
    """Some forms or paths do not make this access."""
    extent: Extent | None = None

    def values(self) -> list[Value]:
        """Those that say which bytes it touches."""
        own = [self.operand] if self.operand else []
        return [*own, *self.extent.values] if self.extent else own

    def touched(self, numbers: Numbers) -> MemoryRegion:
        if self.operand:
            place = numbers.place(self.operand)
        elif self.extent:
            place = MemoryRegion(self.space, None, Affine(), 1, ())
        else:
            return anywhere_in(self.space)
        if self.extent and place.axes is not None:
            place = self.extent.locate(place, numbers)
        return place._replace(space=self.space) if self.space.endswith("_mx") else place


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
