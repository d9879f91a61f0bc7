"""Putting waits into code that has none: each as late and as weak as is safe on every path."""

from collections.abc import Iterator, Mapping, Sequence

from ptosched.amdgpu.counters import Counts
from ptosched.amdgpu.duties import CALLER, Duties, Flight
from ptosched.amdgpu.flow import forward
from ptosched.amdgpu.opcodes import find_opcode
from ptosched.amdgpu.program import Block, Function, Instruction
from ptosched.amdgpu.scoreboard import Ages, Scoreboard
from ptosched.amdgpu.units import Unit


def entry_ages(function: Function, duties: Duties) -> Ages:
    if CALLER not in duties.watched:
        return {}
    return {Flight(CALLER, name): 0 for name in function.counters.by_name}


def absorb(ages: Ages, other: Ages) -> bool:
    younger = {flight: age for flight, age in other.items() if age < ages.get(flight, age + 1)}
    ages |= younger
    return bool(younger)


def leaving(board: Scoreboard, duties: Duties) -> Ages:
    """The state as the next block sees it."""
    ages: Ages = {}
    for flight, age in board.ages().items():
        earlier = duties.after_block(flight)
        ages[earlier] = min(age, ages.get(earlier, age))
    return ages


def exit_needs(board: Scoreboard, duties: Duties, block: Block) -> dict[str, int]:
    copied = board.loading(duties.registers_at_exit.get(block, ()))
    return board.counts_for([*duties.at_exit.get(block, ()), *copied])


def insert_waits(
    function: Function, duties: Duties, code: Mapping[Block, Sequence[Unit]]
) -> dict[Block, list[Unit]]:
    def walk(block: Block, board: Scoreboard) -> Iterator[tuple[Counts, Unit | None]]:
        """Each unit with the wait before it, and last the wait at the end, if no branch is."""
        units = code[block]
        has_branch = bool(units and units[-1].instructions[-1].ends_block)
        for unit in [*units, None][: len(units) + (not has_branch)]:
            counts = board.needs(unit.instructions) if unit else {}
            if unit is None or (has_branch and unit is units[-1]):
                for name, count in exit_needs(board, duties, block).items():
                    counts[name] = min(count, counts.get(name, count))
            board.wait(counts)
            for instruction in unit.instructions if unit else ():
                board.issue(instruction)
            yield counts, unit

    def run(block: Block, ages: Ages) -> Ages:
        board = Scoreboard(function.counters, duties, ages)
        for _ in walk(block, board):
            pass
        return leaving(board, duties)

    states = [entry_ages(function, duties), *({} for _ in function.blocks[1:])]
    result: dict[Block, list[Unit]] = {block: [] for block in function.blocks}
    for block, ages in zip(function.blocks, forward(function, states, run, absorb), strict=True):
        for counts, unit in walk(block, Scoreboard(function.counters, duties, ages)):
            if counts:
                written = unit.fillers if unit else _last_fillers(block, code[block])
                result[block] += (Unit((wait,)) for wait in _spell(function, counts, written))
            result[block] += [unit] if unit else []
    return result


def _last_fillers(block: Block, units: Sequence[Unit]) -> list[Instruction]:
    last = max((unit.instructions[-1].start for unit in units), default=-1)
    return [instruction for instruction in block.instructions if instruction.start > last]


def _spell(
    function: Function, counts: Counts, written: Sequence[Instruction]
) -> Iterator[Instruction]:
    """The input's own lines, where it had the same wait in the same place."""
    left = dict(counts)
    for wait in written:
        if wait.counts and wait.counts.items() <= left.items():
            left = {name: count for name, count in left.items() if name not in wait.counts}
            yield wait
    for text, part in function.counters.spell(left):
        name = text.split()[0]
        yield Instruction(name, text, find_opcode(name).traits, counts=part)
