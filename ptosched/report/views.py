"""What a kind of section must be able to show, and what the views of all kinds share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich import box
from rich.console import RenderableType
from rich.table import Table

from ptosched.report.graphviz import Digraph
from ptosched.report.perfetto import Timeline

Kind = TypeVar("Kind")


@dataclass(frozen=True, kw_only=True)
class Views(Generic[Kind]):
    """A function for each format. None has a default, so none can be forgotten."""

    rich: Callable[[Kind, frozenset[str]], Iterable[RenderableType]]
    """It is also given the words of --show."""
    text: Callable[[Kind], Iterable[str]]
    json: Callable[[Kind], dict[str, object]]
    dot: Callable[[Kind], Iterable[Digraph]]
    trace: Callable[[Kind], Iterable[Timeline]]


def no_picture(section: object) -> tuple[()]:
    """For a kind of section that has no graph, or no timeline."""
    return ()


def plain_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
