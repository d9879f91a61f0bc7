"""Ending on a signal: drafts are removed first, and no worker outlives its parent."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


class _Ended(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _heeded() -> list[int]:
    """A signal that the caller ignores, as nohup does, stays ignored."""
    numbers = (getattr(signal, name) for name in _NAMES if hasattr(signal, name))
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Run every `finally`, and then end by the same signal, so that the caller sees it."""

    def unwind(number: int, _frame: FrameType | None) -> None:
        raise _Ended(number)

    for number in _heeded():
        signal.signal(number, unwind)
    try:
        yield
    except _Ended as ended:
        signal.signal(ended.number, signal.SIG_DFL)
        signal.raise_signal(ended.number)
        os._exit(128 + ended.number)  # The first process of a container survives that.
    finally:
        _restore_defaults()


def end_with_parent() -> None:
    """For a worker. This holds however the parent ends, SIGKILL included."""
    from multiprocessing import parent_process
    from threading import Thread

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    _restore_defaults()
    Thread(target=watch, daemon=True).start()


def _restore_defaults() -> None:
    for number in _heeded():
        signal.signal(number, signal.SIG_DFL)
