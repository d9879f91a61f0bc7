"""What the check can find, with its words."""

from enum import Enum
from typing import NamedTuple


class Problem(Enum):
    TEXT_CHANGED = "text outside the instructions has changed"
    INSTRUCTION_ADDED = "this block has gained a {}"
    INSTRUCTION_LOST = "this instruction is lost"
    BOUNDARY_CROSSED = "an instruction has crossed this {}"
    READ_CHANGED = "this would read another value of {}"
    LAST_WRITE_CHANGED = "this would no longer be the last write of {}"
    READ_AFTER_KILL = "this would read {} after it is marked as killed"
    PARTIAL_WRITE_MOVED = "this would write its part of {} into another value"
    ALIASES_SWAPPED = "this would pass a {} that it has to follow"


class Fault(NamedTuple):
    """`offset` is in the input. `subject` is the opcode or register that the problem names."""

    offset: int
    problem: Problem
    subject: str = ""

    @property
    def message(self) -> str:
        return self.problem.value.format(self.subject)
