"""MIR instructions as the scheduler sees them. Memory order is in aliasing.py."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import cast

from ptosched.amdgpu.mir.opcodes import OpcodeFacts, opcode_facts
from ptosched.amdgpu.mir.program import Block, Function, Instruction, Operand
from ptosched.ir.source import Source
from ptosched.sched.instr import Instr, Reg, Role
from ptosched.sched.model import STRUCTURAL, Model, SchedClass
from ptosched.sched.regions import is_boundary

_ALLOCATABLE = ("$vgpr", "$agpr", "$sgpr")


def instruction_of(instr: Instr) -> Instruction:
    return cast(Instruction, instr.origin)


def piece_of(reg: Reg) -> tuple[str, range]:
    """The virtual register and its lanes."""
    return cast(tuple[str, range], reg.identity)


class Describer:
    """A virtual register becomes one `Reg` for each run of lanes that the code always names whole.

    An `undef` or `dead` write of a subregister ends the life of the other lanes too, so it counts
    as a write of them all. That keeps it first, or last, and its flag true.
    """

    def __init__(self, source: Source, function: Function, model: Model) -> None:
        self._source, self._function, self._model = source, function, model
        cuts = defaultdict[str, set[int]](set)
        for instruction in function.instructions():
            for operand in instruction.operands:
                if operand.lanes and not instruction.is_debug:
                    cuts[operand.name].update((operand.lanes.start, operand.lanes.stop))
        self._pieces = {name: self._cut(name, cuts[name]) for name in function.classes}
        self._effects: dict[Operand, tuple[list[Reg], list[Reg]]] = {}

    def block(self, block: Block) -> list[Instr]:
        """Debug instructions are left out, so that -g does not change the schedule."""
        instrs = [self._instr(each) for each in block.instructions if not each.is_debug]
        _hold_physical_copies(instrs, range(len(instrs)), writes=False)
        _hold_physical_copies(instrs, reversed(range(len(instrs))), writes=True)
        return instrs

    def _cut(self, name: str, cuts: set[int]) -> list[tuple[int, Reg]]:
        bank, size, _ = self._function.classes[name]
        pieces = []
        for start, stop in pairwise(sorted({0, size, *cuts})):
            lanes = "_".join(f"sub{lane}" for lane in range(start, stop))
            shown = name if stop - start == size else f"{name}.{lanes}"
            piece = name, range(start, stop)
            pieces.append((start, Reg(shown, "register", bank, stop - start, identity=piece)))
        return pieces

    def _instr(self, instruction: Instruction) -> Instr:
        uses: list[Reg] = []
        defs: list[Reg] = []
        for operand in instruction.operands:
            if operand not in self._effects:
                self._effects[operand] = self._reads_and_writes(operand)
            reads, writes = self._effects[operand]
            uses += reads
            defs += writes
        facts = opcode_facts(instruction.opcode)
        role, reason = self._role(instruction, facts)
        return Instr(
            name=instruction.opcode,
            line=self._source.line(instruction.span.start),
            role=role,
            sched_class=self._sched_class(instruction, facts),
            uses=tuple(dict.fromkeys(uses)),
            defs=tuple(dict.fromkeys(defs)),
            reason=reason,
            text=self._source.text[instruction.span.start : instruction.span.end].split("\n")[0],
            origin=instruction,
        )

    def _reads_and_writes(self, operand: Operand) -> tuple[list[Reg], list[Reg]]:
        if operand.is_virtual:
            pieces = self._pieces[operand.name]
            named = [reg for lane, reg in pieces if not operand.lanes or lane in operand.lanes]
            ends_all = not operand.flags.isdisjoint(("undef", "dead"))
            written = [reg for _, reg in pieces] if ends_all else named
        else:
            # The output says $vcc where a wave32 input has an implicit $vcc_lo.
            is_widened = operand.parts == ("vcc_lo",) and "implicit" in operand.text
            parts = (*operand.parts, "vcc_hi") if is_widened else operand.parts
            written = named = [Reg(f"${part}", "implicit") for part in parts]
        reads = "undef" not in operand.flags and (operand.is_half or not operand.writes)
        return named if reads else [], written if operand.writes else []

    def _role(self, instruction: Instruction, facts: OpcodeFacts | None) -> tuple[Role, str]:
        if not self._function.classes:
            return "unsupported", "registers-allocated"
        if not facts:
            return "unclassified", f"unknown:{instruction.opcode}"
        if any(op.writes and op.name.startswith("$exec") for op in instruction.operands):
            return "boundary", "exec-write"
        if facts.is_fixed:
            return "boundary", ""
        if any("volatile" in access.flags for access in instruction.memory):
            return "boundary", "volatile"
        return "structural" if facts.sched_class == "structural" else "schedulable", ""

    def _sched_class(self, instruction: Instruction, facts: OpcodeFacts | None) -> SchedClass:
        if not facts or facts.is_fixed:
            return STRUCTURAL
        name = facts.class_on.get(self._function.target.model, facts.sched_class)
        if name == "copy":
            # What the coalescer has left becomes a move.
            result = next((op.name for op in instruction.operands if op.writes), "")
            known = self._function.classes.get(result)
            is_vector = known.bank != "sgpr" if known else result.startswith(("$vgpr", "$agpr"))
            name = "valu" if is_vector else "salu"
        return self._model.class_for(name)


def _hold_physical_copies(instrs: list[Instr], indices: Iterable[int], writes: bool) -> None:
    """Arguments and results stay by their call, entry or return, to keep their registers free."""
    is_at_edge = True
    for index in indices:
        instr = instrs[index]
        regs = instr.defs if writes else instr.uses if instr.name == "COPY" else ()
        if not is_boundary(instr):
            is_at_edge &= any(reg.name.startswith(_ALLOCATABLE) for reg in regs)
            if is_at_edge:
                instrs[index] = instr._replace(role="boundary", reason="calling-convention")
        else:
            is_at_edge = True
