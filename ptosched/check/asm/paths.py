"""What the checks share: following every path through a function."""

from collections.abc import Callable, Sized
from typing import TypeVar

from ptosched.amdgpu.asm.program import Block, Function, WorkLimit

State = TypeVar("State", bound=Sized)


def entry_states(
    function: Function,
    first: Callable[[Block], State],
    through: Callable[[Block, State], State],
    merged: Callable[[State, State], State],
) -> dict[Block, State]:
    """Sweep the blocks until no state grows. `merged` returns a state that covers both."""
    states = {block: first(block) for block in function.blocks}
    stale, limit = set(function.blocks), WorkLimit(function)
    while stale:
        for block in function.blocks:
            if block not in stale:
                continue
            stale.remove(block)
            if block.successors:
                leaving = through(block, states[block])
                limit.spend(len(leaving))
                for successor in block.successors:
                    if (wider := merged(states[successor], leaving)) != states[successor]:
                        states[successor] = wider
                        stale.add(successor)
    return states
