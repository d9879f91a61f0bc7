"""Replaying a block in two orders, to see that each register goes through the same values."""

from collections.abc import Iterator, Sequence

from ptosched.amdgpu.mir.program import Function, Instruction, Operand

BEFORE_THE_BLOCK = -1

# Instructions in some order, each with its index in the input's block.
Code = Sequence[tuple[int, Instruction]]
# A lane of a virtual register, or a 32-bit physical register.
_Cell = tuple[str, int]


def changed_dataflow(function: Function, original: Code, moved: Code) -> Iterator[tuple[int, str]]:
    old, new = _Replay(function, original), _Replay(function, moved)
    for (index, cell), writer in old.reads.items():
        if writer is not None and new.reads.get((index, cell)) != writer:
            yield index, f"this would read another value of {cell[0]}"
    for cell, writer in old.writers.items():
        if writer is not None and new.writers[cell] != writer:
            yield writer, f"this would no longer be the last write of {cell[0]}"
    for index, name in sorted(new.reads_after_kill - old.reads_after_kill):
        yield index, f"this would read {name} after it is marked as killed"
    for (index, name), start in old.updates.items():
        if new.updates[index, name] != start:
            yield index, f"this would write its part of {name} into another value"


class _Replay:
    """Follows which instruction last wrote each cell. None stands for no defined value."""

    def __init__(self, function: Function, code: Code) -> None:
        self._function = function
        self._killed: set[_Cell] = set()
        self._starts: dict[str, int] = {}
        self.writers: dict[_Cell, int | None] = {}
        self.reads: dict[tuple[int, _Cell], int | None] = {}
        self.reads_after_kill: set[tuple[int, str]] = set()
        self.updates: dict[tuple[int, str], int] = {}
        """For each write of a subregister: the whole or `undef` write that it adds to."""
        for index, instruction in code:
            self._read(index, instruction.operands)
            self._write(index, [operand for operand in instruction.operands if operand.writes])

    def _read(self, index: int, operands: Sequence[Operand]) -> None:
        for operand in operands:
            if "undef" not in operand.flags and (operand.is_half or not operand.writes):
                for cell in self._cells(operand):
                    self.reads[index, cell] = self.writers.get(cell, BEFORE_THE_BLOCK)
                    if cell in self._killed:
                        self.reads_after_kill.add((index, operand.name))
        for operand in operands:
            if "killed" in operand.flags:
                self._killed.update(self._cells(operand._replace(lanes=None)))

    def _write(self, index: int, results: Sequence[Operand]) -> None:
        for result in results:
            if result.lanes and "undef" not in result.flags:
                self.updates[index, result.name] = self._starts.get(result.name, BEFORE_THE_BLOCK)
            else:
                self._starts[result.name] = index
            if result.lanes and not result.flags.isdisjoint(("undef", "dead")):
                self.writers.update(dict.fromkeys(self._cells(result._replace(lanes=None))))
        for result in results:
            cells = self._cells(result)
            self.writers.update(dict.fromkeys(cells, index))
            self._killed.difference_update(cells)

    def _cells(self, operand: Operand) -> list[_Cell]:
        if operand.is_virtual:
            lanes = operand.lanes or range(self._function.classes[operand.name].size)
            return [(operand.name, lane) for lane in lanes]
        if operand.name == "$vcc_lo" and not operand.flags.isdisjoint(("implicit", "implicit-def")):
            return [("$vcc_lo", 0), ("$vcc_hi", 0)]
        return [(f"${part}", 0) for part in operand.parts]
