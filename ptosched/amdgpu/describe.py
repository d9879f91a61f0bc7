"""Units as the scheduler core sees them."""

from collections.abc import Sequence

from ptosched.amdgpu.machine import Classes
from ptosched.amdgpu.operands import VCC, file_of, is_scalar
from ptosched.amdgpu.program import Function
from ptosched.amdgpu.units import Unit
from ptosched.amdgpu.values import Values
from ptosched.ir.source import Source
from ptosched.sched.instr import Access, Instr, Order, Reg, Role

_PRESSURE_SETS = {"v": "vgpr", "a": "vgpr", "s": "sgpr"}
_REASONS = {
    "unknown": "unknown instruction",
    "lossy": "operand not shown",
    "writes-exec": "exec write",
    "branch": "branch",
    "jump": "branch",
    "phi": "pseudo-instruction",
}


class Describer:
    def __init__(self, source: Source, function: Function, classes: Classes) -> None:
        self._source, self._function, self._classes = source, function, classes
        self._regs: dict[str, Reg] = {}
        operands = (operand for i in function.instructions() for operand in i.operands)
        self._splits_vcc = any("vcc_hi" in operand.text.lower() for operand in operands)
        self._keeps_scalar_order = function.is_allocated and function.target.generation == "gfx12"

    def reg(self, name: str) -> Reg:
        if name not in self._regs:
            if name in VCC and self._splits_vcc:  # a write may be partial, so none is dead
                self._regs[name] = Reg("vcc")
            elif name in ("scc", *VCC):
                self._regs[name] = Reg(name, "implicit")
            else:
                self._regs[name] = Reg(name, "register", _PRESSURE_SETS.get(file_of(name), ""))
        return self._regs[name]

    def block(self, units: Sequence[Unit]) -> list[Instr]:
        values, described = Values(), []
        for unit in units:
            described.append(instr := self._unit(unit, values))
            if instr.role != "schedulable":  # under another EXEC, other lanes count
                values = Values()
        return described

    def _unit(self, unit: Unit, values: Values) -> Instr:
        uses: dict[str, None] = {}
        defs: dict[str, None] = {}
        accesses: list[Access] = []
        for instruction in unit.instructions:
            uses.update((register, None) for register in instruction.reads if register not in defs)
            defs.update(dict.fromkeys(instruction.writes))
            if instruction.address:
                accesses += values.accesses(instruction, instruction.address)
            values.run(instruction)
        first, last = unit.instructions[0], unit.instructions[-1]
        sched_class = self._classes.of(last)
        if len(unit.instructions) > 1:
            count = len(unit.instructions)
            sched_class = sched_class._replace(name=f"{count} {sched_class.name}", slots=count)
        role, reason = self._role(unit)
        return Instr(
            name=first.name,
            line=self._source.line(first.start),
            role=role,
            sched_class=sched_class,
            uses=tuple(map(self.reg, uses)),
            defs=tuple(map(self.reg, defs)),
            accesses=tuple(accesses),
            order=Order.EFFECT if self._is_effect(unit) else Order.FREE,
            reason=reason,
            text=first.text + " ..." * (last is not first),
            origin=unit,
        )

    def _role(self, unit: Unit) -> tuple[Role, str]:
        traits = frozenset[str]().union(*(instruction.traits for instruction in unit.instructions))
        reason = next((f"boundary:{text}" for key, text in _REASONS.items() if key in traits), "")
        if "unknown" in traits:
            return "unclassified", reason
        # v_permlane needs a VALU between it and a v_cmpx, so what lies between them must stay.
        is_spaced = "permlane" in traits and self._function.is_allocated
        if "fixed" in traits or is_spaced or ("wait" in traits and len(unit.instructions) == 1):
            return "boundary", reason
        if unit.is_frozen:
            return "boundary", "boundary:hazard not modelled"
        return "schedulable", ""

    def _is_effect(self, unit: Unit) -> bool:
        """On gfx12, whether s_wait_alu is needed hangs on the order of these, so that stays."""
        return self._keeps_scalar_order and any(
            not i.traits.isdisjoint(("vmem", "smem")) or any(map(is_scalar, i.sources + i.writes))
            for i in unit.instructions
        )
