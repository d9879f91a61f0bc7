"""What both commands share: a --help with groups and examples, and how they start and end.

On a signal, drafts are removed first, and no worker outlives its parent.
"""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import click

from ptosched.system import streams

_CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


class OutputPath(click.Path):
    """An empty name, as an unset shell variable gives, is wrong usage."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not value:
            self.fail("the name is empty", param, ctx)
        if not self.dir_okay and str(value).endswith(os.sep):
            self.fail(f"'{value}' names a folder", param, ctx)
        return super().convert(value, param, ctx)


OUTPUT_FILE = OutputPath(dir_okay=False, allow_dash=True, readable=False)


class GroupedCommand(click.Command):
    """`groups` maps each heading to its parameters' names. `examples` are (command, purpose)."""

    def __init__(
        self,
        name: str,
        groups: Mapping[str, str],
        examples: Sequence[tuple[str, str]],
        **settings: Any,
    ) -> None:
        super().__init__(name, _CONTEXT, **settings)
        self._groups = groups
        self._examples = examples

    def main(self, *arguments: Any, **settings: Any) -> Any:
        streams.hold_closed_streams()
        with _unwinding_on_signals():
            try:
                return super().main(*arguments, **settings)
            except OSError as error:  # such as --help on a full disk, or a folder that has gone
                streams.say(f"{self.name}: error: {error.strerror}\n")
                os._exit(1)  # A usual exit would try to flush standard output again.

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (p for p in self.get_params(ctx) if isinstance(p, click.Option))
        rows = {p.name: row for p in options if (row := p.get_help_record(ctx))}
        sections = {
            heading: [rows.pop(name) for name in names.split()]
            for heading, names in self._groups.items()
        }
        for heading, section in {**sections, "Other": list(rows.values())}.items():
            with formatter.section(heading):
                formatter.write_dl(section, col_max=24)
        with formatter.section("Examples"):
            for command, purpose in self._examples:
                formatter.write(f"  # {purpose}\n  {command}\n")


_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class _Ended(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _heeded() -> list[int]:
    """A signal that the caller ignores, as nohup does, stays ignored."""
    numbers = (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name))
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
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
