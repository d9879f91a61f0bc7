"""One core during a run: its memories, and all that others can see of what it does."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from ptosched.check.interpreter.machine import Datum, Values
from ptosched.check.interpreter.memory import (
    GlobalMemory,
    LocalMemory,
    Stretch,
    fingerprint,
    of_text,
)
from ptosched.check.interpreter.tiles import Tile
from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory import runs
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.memory.runs import ENDLESS, Runs
from ptosched.pto.pipes.kernel import Kernel

Inputs = Callable[[int, int], int]
"""Gives the integer of so many bits that a fingerprint stands for. Both versions get the same."""

_MAX_STRETCHES = 4096


class Opaque(NamedTuple):
    """A scalar that is not an integer."""

    made: int


class Misplacement(NamedTuple):
    """`origin` is the op's place in the user's file, and `detail` tells one case from another."""

    problem: str
    origin: int
    detail: Hashable = None


class Core:
    def __init__(self, kernel: Kernel, inputs: Inputs) -> None:
        self.kernel, self.inputs = kernel, inputs
        self.effects: list[tuple[int, Op]] = []
        """Stores to global memory and dealings with other cores, each with all that it rests on."""
        self.misplacements: dict[Misplacement, Op] = {}
        self.placements_seen: set[Hashable] = set()
        self.modes = 0
        """Of the registers that ops set for later ones."""
        self.registers: dict[str, int] = defaultdict(int)
        self.arrays: dict[Hashable, Datum] = {}
        self.rings: list[tuple[str, int, int]] = []
        self.popped: dict[Hashable, deque[tuple[str, int]]] = defaultdict(deque)
        self._local: dict[tuple[str, int], LocalMemory] = {}
        self._global: dict[int, GlobalMemory] = defaultdict(GlobalMemory)
        self._epoch = self._stored = 0
        self._buffers: dict[Value, int] = {}

    def name_buffer(self, value: Value, name: int) -> None:
        self._buffers[value] = name

    def local(self, space: str, buffer: Value | int | None = None) -> LocalMemory:
        key = space, self._name(buffer)
        if key not in self._local:
            self._local[key] = LocalMemory(fingerprint(of_text(space), key[1]))
        return self._local[key]

    def local_digest(self) -> int:
        """Of the memories that something has been written to."""
        digests = ((name, memory.digest_all()) for name, memory in self._local.items())
        return sum(
            digest
            for (space, buffer), digest in digests
            if digest != LocalMemory(fingerprint(of_text(space), buffer)).digest_all()
        )

    def read(self, datum: Tile | MemoryRegion) -> int:
        if isinstance(datum, Tile):
            return fingerprint(datum.valid, self.local(*datum.memory).digest(datum.stretches()))
        if datum.space == "gm":
            own = self._global[self._name(datum.buffer)].digest(_runs(datum))
            # Once another core has had its turn, the same bytes may hold something else.
            return fingerprint(self._name(datum.buffer), own, self._epoch)
        return self.local(datum.space, datum.buffer).digest(_stretches(datum))

    def write(self, op: Op, datum: Tile | MemoryRegion, made: int, surely: bool = True) -> None:
        if isinstance(datum, Tile):
            memory, valid = self.local(*datum.memory), datum.stretches()
            (memory.fill if surely else memory.spoil)(valid, made)
            memory.spoil(datum.rest(valid), 1)
        elif datum.space == "gm":
            buffer = self._name(datum.buffer)
            made = self._global[buffer].store(_runs(datum), fingerprint(made, buffer, self._epoch))
            self._stored += made
            self.effects.append((made, op))
        else:
            memory = self.local(datum.space, datum.buffer)
            is_exact = surely and datum.certain == "all"
            (memory.fill if is_exact else memory.spoil)(_stretches(datum), made)

    def show(self, op: Op, made: int, with_local_memory: bool) -> int:
        """An op that another core or the caller sees, along with every store so far."""
        local = self.local_digest() if with_local_memory else 0
        self._epoch = fingerprint(self._epoch, self._stored, self.modes, made, local)
        self.effects.append((self._epoch, op))
        return self._epoch

    def scalar(self, made: int, bits: int | None) -> Datum:
        return self.inputs(made, bits) if bits else Opaque(made)

    def of(self, data: Iterable[Datum]) -> int:
        """The fingerprint of values themselves: of a tile or a pointer, its address."""
        return hash(tuple(map(self._of, data)))

    def _of(self, datum: Datum) -> Hashable:
        if isinstance(datum, Tile):
            return self._name(datum.memory[1]), datum.address, datum.valid
        if isinstance(datum, MemoryRegion):
            return self._name(datum.buffer), _runs(datum)
        if isinstance(datum, int):
            return 2 * datum  # Python gives -1 and -2 the same hash
        return tuple(datum)

    def _name(self, buffer: Value | int | None) -> int:
        if isinstance(buffer, Value):
            return self._buffers.get(buffer) or self.kernel.module.source.origin(buffer.start) + 1
        return buffer or 0


class RunNumbers:
    """The values of a run, for the readers of views and extents."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def number(self, value: Value) -> Affine:
        return Affine(self.known(value))

    def known(self, value: Value) -> int:
        number = self._values.get(value)
        return number if isinstance(number, int) else 0

    def product(self, left: Affine, right: Affine) -> Affine:
        return Affine(left.constant * right.constant)

    def guess(self, value: Value, part: Hashable, likely: int) -> Affine:
        return Affine((value.index + 1) << 24 if part == "address" else likely)

    def place(self, value: Value) -> MemoryRegion:
        datum = self._values[value]
        if isinstance(datum, MemoryRegion):
            return datum
        space, buffer = datum.memory
        start = MemoryRegion(space, buffer, Affine(datum.address), datum.handle.element or 1, ())
        return start._replace(axes=((Affine(datum.size // start.element), Affine(start.element)),))


def _runs(place: MemoryRegion) -> Runs:
    if place.axes is None:
        return -ENDLESS, 2 * ENDLESS, ()
    axes = [(ENDLESS if n is None else n.constant, stride.constant) for n, stride in place.axes]
    if any(count <= 0 for count, _ in axes):
        return 0, 0, ()
    return runs.normalised(place.offset.constant, place.element, axes)


def _stretches(place: MemoryRegion) -> Sequence[Stretch]:
    start, length, rows = _runs(place)
    starts = [start]
    for count, stride in rows:
        if len(starts) * count > _MAX_STRETCHES:
            return [(start, start + runs.reach(length, rows))]
        starts = [first + row * stride for first in starts for row in range(count)]
    return [(first, first + length) for first in starts]
