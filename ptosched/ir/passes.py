"""What every pass looks like to the pipeline."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from ptosched.ir.diagnostics import Log
from ptosched.ir.source import Source

Program = TypeVar("Program", contravariant=True)


class Section(Protocol):
    """A finished result as plain data. Its views are in the folder report/<kind>/."""

    kind: ClassVar[str]


class Outcome(NamedTuple):
    """`source` is the very object that the pass was given if it changed nothing."""

    source: Source
    sections: Sequence[Section] = ()


class Pass(Protocol[Program]):
    """A frozen dataclass whose fields are its options."""

    def run(self, program: Program, log: Log) -> Outcome: ...
