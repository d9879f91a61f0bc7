"""Flags, barriers and buffer locks, in every spelling."""

import re
from functools import cache
from typing import NamedTuple

from ptosched.ir.ops import Op, Value
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.pipetable import ALL, Route
from ptosched.pto.syntax.module import Module


class Flag(NamedTuple):
    sets: bool
    route: Route
    id: int | Value


class Barrier(NamedTuple):
    pipe: str
    drains: tuple[str, ...] = ()
    """A fence is a barrier on S that waits for these pipes."""


class Lock(NamedTuple):
    """A `get_buf` or an `rls_buf`. A lazy one is mode 1: its get does not wait."""

    gets: bool
    pipe: str
    id: int | Value
    lazy: bool


Signal = Flag | Barrier | Lock

_SETS = frozenset(["pto.set_flag", "pto.set_flag_dyn", "pto.record_event"])
_WAITS = frozenset(["pto.wait_flag", "pto.wait_flag_dyn", "pto.wait_event"])
_BARRIERS = frozenset(["pto.barrier", "pto.pipe_barrier", "pto.barrier_sync"])
_LOCKS = frozenset(["pto.get_buf", "pto.get_buf_dyn", "pto.rls_buf", "pto.rls_buf_dyn"])
_FENCE = "pto.fence.barrier_all"
FENCE_TEXT = f"{_FENCE} #pto.fence_scope<gm>"
NOTIFY = "pto.comm.tnotify"
NAMES = _SETS | _WAITS | _BARRIERS | _LOCKS
_EVENT = re.compile(r"\bEVENT_ID(\d{1,9})\b")
_NUMBER = re.compile(r"[,=]\s*(-?\d{1,9})\b")


def read_signal(module: Module, op: Op) -> Signal | None:
    if op.name == _FENCE:
        return Barrier("S", tuple(pipetable.between_cores()["fence_drains"]))
    if op.name not in NAMES:
        return None
    shape = module.shape(op)
    named = pipes_in(shape)
    is_flag = op.name in _SETS or op.name in _WAITS
    if len(named) != 1 + is_flag:
        wanted = "two pipes" if is_flag else "one pipe"
        raise module.error(op, f"'{op.name}' must name {wanted}, such as PIPE_V")
    if op.name in _BARRIERS:
        return Barrier(named[0])
    if ALL in named:
        raise module.error(op, f"'{op.name}' cannot name PIPE_ALL")
    if not is_flag:
        return _lock(module, op, named[0])
    # The generic form sorts its attributes, which puts the destination first.
    if 0 <= shape.find("dst_") < shape.find("src_"):
        named.reverse()
    event = _EVENT.search(shape)
    if not (event or op.operands):
        raise module.error(op, f"'{op.name}' must name an event, such as EVENT_ID0")
    return Flag(op.name in _SETS, (named[0], named[1]), int(event[1]) if event else op.operands[0])


def pipes_named(signal: Signal | None) -> tuple[str, ...]:
    if signal is None:
        return ()
    return signal.route if isinstance(signal, Flag) else (signal.pipe,)


def flag_text(sets: bool, route: Route, event: int | str) -> str:
    """As ptoas prints it. `event` is a number, or the name of a value."""
    name = "pto.set_flag" if sets else "pto.wait_flag"
    ends = f"<PIPE_{route[0]}>, <PIPE_{route[1]}>"
    if isinstance(event, str):
        return f"{name}_dyn[{ends}, {event}]"
    return f"{name}[{ends}, <EVENT_ID{event}>]"


def barrier_text(pipe: str) -> str:
    return f"pto.barrier <PIPE_{pipe}>"


@cache
def _pipe_pattern() -> re.Pattern[str]:
    return re.compile(rf"\b(?:VIRTUAL_)?PIPE_(\w+)|\b({'|'.join(pipetable.endpoints())})\b")


def pipes_in(shape: str) -> list[str]:
    return [pipe or pipetable.endpoints()[word] for pipe, word in _pipe_pattern().findall(shape)]


def _lock(module: Module, op: Op, pipe: str) -> Lock:
    numbers = [int(digits) for digits in _NUMBER.findall(module.shape(op))]
    if not (op.operands or numbers):
        raise module.error(op, f"'{op.name}' must name a buffer id")
    buffer = op.operands[0] if op.operands else numbers.pop(0)
    return Lock("get_buf" in op.name, pipe, buffer, lazy=numbers[:1] == [1])
