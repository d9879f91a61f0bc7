"""FIFOs between cores, and which popped tile gives up its slot at each of their ops.

On chip, a free gives back the oldest slot that was popped. From global memory, a pop copies into
a ring of local slots, over the tile that was popped that many pops earlier.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from ptosched.ir.ops import Block, Op, Value
from ptosched.pto.pipes.pipetable import Core, Target
from ptosched.pto.semantics.handles import handle_of
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module

ALLOCS = ("pto.talloc", "pto.talloc_to_aic", "pto.talloc_to_aiv")
PUSHES = ("pto.tpush", "pto.tpush_to_aic", "pto.tpush_to_aiv")
POPS = ("pto.tpop", "pto.tpop_from_aic", "pto.tpop_from_aiv")
FREES = ("pto.tfree", "pto.tfree_from_aic", "pto.tfree_from_aiv")
_FRONT_END_FIFOS = ("pto.aic_initialize_pipe", "pto.aiv_initialize_pipe")
RINGS = (*_FRONT_END_FIFOS, "pto.initialize_l2l_pipe", "pto.initialize_l2g2l_pipe")
_USERS = frozenset([*ALLOCS, *PUSHES, *POPS, *FREES])
RESERVE = "pto.reserve_buffer"
_RESERVATIONS = (RESERVE, "pto.import_reserved_buffer")
_MAX_QUEUES = 64

Queue = tuple[Value, ...]
"""The tiles that hold slots, oldest first."""


class Fifo(NamedTuple):
    identity: Hashable
    on_chip: bool
    slots: int
    """Those in the consumer's memory."""
    maker: Op | None = None
    depth: int = 0
    """The tiles that each direction holds before a push has to wait."""


class Ring(NamedTuple):
    """The slots of a FIFO in a local memory."""

    space: str
    start: Value
    size: int


def rings_of(module: Module, op: Op) -> list[Ring]:
    """Bit 0 of `dir_mask` is a ring towards the vector cores, and bit 1 one towards the cube."""
    directions, size = (
        integer_attribute(module, op, key) or 0 for key in ("dir_mask", "slot_size")
    )
    spaces = [space for bit, space in ((1, "ub"), (2, "l1")) if directions & bit]
    starts = [value for value in op.operands if module.type_of(value) == "i32"]
    if op.name in _FRONT_END_FIFOS and spaces == ["l1"]:
        starts = starts[-1:]
    pairs = zip(spaces, starts, strict=False)
    return [Ring(space, start, size * _slots(module, op)) for space, start in pairs]


class Reserved(NamedTuple):
    """Bytes of this core's memory that no tile may have. `start` is None until ptoas picks one."""

    space: str
    start: int | Value | None
    size: int


def reserved_by(module: Module, op: Op) -> list[Reserved]:
    """A ring in a buffer that one of the cores has reserved counts with that buffer."""
    if op.name == RESERVE:
        space = spelling.memory_space(spelling.keyword_of(module.attribute(op, "location") or ""))
        start, size = (integer_attribute(module, op, key) for key in ("base", "size"))
        return [Reserved(space, start, size or 0)]
    rings = rings_of(module, op) if op.name in RINGS else []
    return [Reserved(*r) for r in rings if not (r.start.op and r.start.op.name in _RESERVATIONS)]


def direction_bit(consumer: Core) -> int:
    return 1 if consumer == "vector" else 2


def flag_ids(module: Module, maker: Op) -> range | None:
    """The cross-core ids that it uses, once ptoas has chosen them: two for each direction."""
    base = integer_attribute(module, maker, "flag_base")
    count = 4 if integer_attribute(module, maker, "dir_mask") == 3 else 2
    return None if base is None else range(base, base + count)


def layout(module: Module, maker: Op) -> tuple[int, int | None]:
    """The slots of each direction, and the bytes of each."""
    return _depth(module, maker), integer_attribute(module, maker, "slot_size")


def _slots(module: Module, maker: Op) -> int:
    return integer_attribute(module, maker, "local_slot_num") or _depth(module, maker)


def _depth(module: Module, maker: Op) -> int:
    default = 4 if integer_attribute(module, maker, "dir_mask") == 3 else 8
    return integer_attribute(module, maker, "slot_num") or default


def integer_attribute(module: Module, op: Op, key: str) -> int | None:
    digits = (module.attribute(op, key) or "").split(":")[0].strip()
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


class Fifos:
    def __init__(self, module: Module, function: Op, target: Target) -> None:
        self._module = module
        self._target = target
        ops = list(function.walk())
        self._makers = {self._id(op): op for op in ops if op.name in _FRONT_END_FIFOS}
        self._fifos = {op: self._read_fifo(op) for op in ops if op.name in _USERS}
        self._released: dict[Op, dict[Value, None]] = defaultdict(dict)
        self._only_sometimes: set[Op] = set()
        for fifo in dict.fromkeys(self._fifos.values()):
            users = [op for op in ops if op.name in (*POPS, *FREES) and self._fifos[op] == fifo]
            self._around = {outer for op in users for outer in op.ancestors()}
            try:
                self._regions(fifo, function, {(): None})
            except _TooManyQueuesError:
                tiles = [tile for op in users if (tile := self.popped(op))]
                for op in users:
                    if (op.name in FREES) == fifo.on_chip:
                        self._released[op] = dict.fromkeys(tiles)
                        self._only_sometimes.add(op)

    def fifo(self, op: Op) -> Fifo:
        return self._fifos[op]

    def popped(self, op: Op) -> Value | None:
        """The tile that a pop fills."""
        for value in (*op.results, *op.operands) if op.name in POPS else ():
            if handle := handle_of(self._module.type_of(value)):
                return value if handle.kind == "tile" else None
        return None

    def released(self, op: Op) -> list[Value]:
        """The tiles whose slot a free gives back, or a pop writes over, on some path."""
        return list(self._released.get(op, ()))

    def is_sure(self, op: Op) -> bool:
        """Whether the op releases one and the same tile whenever it runs."""
        return len(self.released(op)) == 1 and op not in self._only_sometimes

    def _id(self, op: Op) -> str:
        return (self._module.attribute(op, "id") or "0").split(":")[0].strip()

    def _read_fifo(self, op: Op) -> Fifo:
        handles = [value for value in op.operands if self._module.type_of(value) == "!pto.pipe"]
        identity: Hashable = handles[0] if handles else (op.name[-3:], self._id(op))
        maker = handles[0].op if handles else self._makers.get(self._id(op))
        on_chip = self._target == "a5" and not (maker and maker.name == "pto.initialize_l2g2l_pipe")
        if maker is None or maker.name not in RINGS:
            return Fifo(identity, on_chip, 1 if not on_chip else 8)
        return Fifo(
            identity, on_chip, _slots(self._module, maker), maker, _depth(self._module, maker)
        )

    def _regions(self, fifo: Fifo, op: Op, queues: dict[Queue, None]) -> dict[Queue, None]:
        """The queues that there may be after an op with regions."""
        blocks = op.blocks()
        if op.name in ("scf.if", "scf.index_switch"):
            after = {} if len(blocks) > 1 else dict(queues)
            for block in blocks:
                after |= self._block(fifo, block, queues)
            return after
        if len(blocks) == 1 and op.name != "scf.for":
            return self._block(fifo, blocks[0], queues)
        # A loop, or blocks that jump: any of them may run any number of times.
        seen, fresh = dict(queues), queues
        while fresh:
            reached = [queue for block in blocks for queue in self._block(fifo, block, fresh)]
            fresh = {queue: None for queue in reached if queue not in seen}
            seen |= fresh
            if len(seen) > _MAX_QUEUES:
                raise _TooManyQueuesError
        return seen

    def _block(self, fifo: Fifo, block: Block, queues: dict[Queue, None]) -> dict[Queue, None]:
        for op in block.ops:
            if op in self._around:
                queues = self._regions(fifo, op, queues)
            elif op.name in (*POPS, *FREES) and self._fifos[op] == fifo:
                queues = {self._step(fifo, op, queue): None for queue in queues}
            if len(queues) > _MAX_QUEUES:
                raise _TooManyQueuesError
        return queues

    def _step(self, fifo: Fifo, op: Op, queue: Queue) -> Queue:
        if op.name in FREES:
            if not fifo.on_chip:
                return queue
            self._released[op].update(dict.fromkeys(queue[:1]))
            return queue[1:]
        tile = self.popped(op)
        if tile is None:
            return queue
        queue = (*queue, tile)
        if not fifo.on_chip:
            # A later pop into the same tile has waited for that tile's readers already.
            if len(queue) > fifo.slots and queue[0] not in queue[1:]:
                self._released[op][queue[0]] = None
            else:
                self._only_sometimes.add(op)
        return queue[-fifo.slots :]


class _TooManyQueuesError(Exception):
    pass
