"""The ops by which the cores of one block order each other: flags, FIFOs and `syncall`.

Sources: PTOAS, docs/isa/micro-isa/01-pipeline-sync.md and docs/designs/ptoas-tpush-tpop-design.md;
pto-isa, npu/*/TPush.hpp. The numbers are in pipes.toml.
"""

import re
from typing import Literal, NamedTuple

from ptosched.ir.ops import Op, Value
from ptosched.pto.pipes.fifos import ALLOCS, FREES, POPS, PUSHES, Fifo, Fifos, integer_attribute
from ptosched.pto.pipes.pipetable import CORES, Core, Target
from ptosched.pto.pipes.signals import pipes_in
from ptosched.pto.semantics.ops import handle
from ptosched.pto.syntax.module import Module

Reach = Literal["own kind", "subblocks", "other kind", "one core"]
"""Whom a set reaches: the first three are `ffts_mode` 0, 1 and 2."""


class CoreFlag(NamedTuple):
    """A counter at the receiving core. A set adds one, and a wait takes one."""

    sets: bool
    pipe: str
    id: int | Value
    reach: Reach


class FifoOp(NamedTuple):
    action: Literal["alloc", "push", "pop", "free"]
    fifo: Fifo
    split: bool
    """Each vector core has half of the tile."""
    entry: Value | None
    is_global: bool
    """The entry is a view of a slot in global memory, which plain loads and stores work on."""

    @property
    def produces(self) -> bool:
        return self.action in ("alloc", "push")


class Rendezvous(NamedTuple):
    """A `syncall`: every core of these kinds finishes its work and waits for the others."""

    kinds: tuple[Core, ...]
    uses_flags: bool


Exchange = CoreFlag | FifoOp | Rendezvous

_MODES: tuple[Reach, ...] = "own kind", "subblocks", "other kind"
_SETS = ("pto.sync.set", "pto.set_cross_block", "pto.set_intra_block")
_WAITS = ("pto.sync.wait", "pto.wait_cross_block", "pto.wait_intra_block")
FIFO_OPS = frozenset([*ALLOCS, *PUSHES, *POPS, *FREES])
NAMES = frozenset([*_SETS, *_WAITS, *FIFO_OPS, "pto.syncall"])
_ID = re.compile(r"(?:\bevent_id\s*=|,)\s*(-?\d{1,9})\b")


def read_exchange(module: Module, op: Op, target: Target, fifos: Fifos) -> Exchange:
    if op.name in FIFO_OPS:
        return _fifo_op(module, op, fifos.fifo(op))
    shape = module.shape(op)
    if op.name == "pto.syncall":
        kinds: tuple[Core, ...] = CORES
        if "aiv_only" in shape or "aic_only" in shape:
            kinds = ("vector",) if "aiv_only" in shape else ("cube",)
        return Rendezvous(kinds, uses_flags="soft" not in shape)
    pipes, number = pipes_in(shape), _ID.search(shape)
    if len(pipes) != 1 or not (number or op.operands):
        raise module.error(op, f"'{op.name}' must name a pipe, such as PIPE_V, and an id")
    flag_id = int(number[1]) if number and not op.operands else op.operands[0]
    return CoreFlag(op.name in _SETS, pipes[0], flag_id, _reach(module, op, target))


def _reach(module: Module, op: Op, target: Target) -> Reach:
    if op.name.endswith("_cross_block"):
        return "own kind"
    if op.name.endswith("_intra_block"):
        return "one core" if target == "a5" else "other kind"
    mode = integer_attribute(module, op, "ffts_mode")
    return "other kind" if mode is None or mode >= len(_MODES) else _MODES[mode]


def _fifo_op(module: Module, op: Op, fifo: Fifo) -> FifoOp:
    entries = [(value, handle(module, value)) for value in (*op.results, *op.operands)]
    entry, space = next(((value, own.space) for value, own in entries if own), (None, ""))
    fields = fifo, bool(integer_attribute(module, op, "split")), entry, space == "gm"
    if op.name in POPS or op.name in FREES:
        return FifoOp("pop" if op.name in POPS else "free", *fields)
    return FifoOp("push" if op.name in PUSHES else "alloc", *fields)
