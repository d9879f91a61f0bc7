"""Bundles as the scheduler core sees them, with addresses followed through their arithmetic."""

from collections.abc import Iterator, Sequence

from ptosched.amdgpu.asm.program import Function
from ptosched.amdgpu.isa.instruction import Address, Instruction
from ptosched.amdgpu.isa.operands import VCC, Operand, file_of
from ptosched.ir.affine import Affine, Interval
from ptosched.ir.source import Source
from ptosched.passes.asm.bundles import Bundle
from ptosched.passes.asm.timing import Classes
from ptosched.sched.instr import Access, Instr, Order, Reg, Role

# Constants stay well inside 32 bits, so that sums that differ here differ after wrapping too.
_LARGEST_CONSTANT = 2**28
_MOST_TERMS = 4
_MOVES = ("v_mov_b32", "s_mov_b32")
_SUMS = ("v_add_u32", "v_add_nc_u32", "s_add_u32", "s_add_i32", "s_add_co_u32", "s_add_co_i32")
_DIFFERENCES = ("v_sub_u32", "v_sub_nc_u32", "s_sub_u32", "s_sub_i32")
_PRODUCTS = ("v_mul_lo_u32", "s_mul_i32")
_PRESSURE_SETS = {"v": "vgpr", "a": "vgpr", "s": "sgpr"}
_REASONS = {
    "unknown": "unknown instruction",
    "lossy": "operand not shown",
    "writes-exec": "exec write",
    "branch": "branch",
    "jump": "branch",
    "phi": "pseudo-instruction",
}


class Values:
    """What registers hold in one lane, as sums of multiples of unknowns."""

    def __init__(self) -> None:
        self._held: dict[str, Affine] = {}

    def accesses(self, instruction: Instruction, address: Address) -> Iterator[Access]:
        writes = not instruction.traits.isdisjoint(("store", "atomic"))
        base = self._base(address) if address.size else None
        for space in address.spaces:
            for offset in address.offsets:
                place = base.plus(Affine(offset)) if base else None
                yield Access(space, writes, place, address.size, "ordered" in instruction.traits)

    def _base(self, address: Address) -> Affine | None:
        parts = address.parts
        if address.scheme:  # a descriptor may swizzle, so only the instruction's offset adds up
            named = tuple(self._whole(part) for part in parts)
            return None if None in named else Affine.unknown((address.scheme, named), Interval())
        total = Affine()
        for part in parts:
            if (value := self._whole(part)) is None:
                return None
            total = total.plus(value)
        return total

    def _whole(self, operand: Operand) -> Affine | None:
        if len(operand.registers) > 1:
            return Affine.unknown(tuple(map(self._register, operand.registers)), Interval())
        if operand.plain:
            return self._register(operand.registers[0])
        return None if operand.value is None else Affine(operand.value)

    def _register(self, name: str) -> Affine:
        return self._held.get(name) or Affine.unknown(name, Interval())

    def run(self, instruction: Instruction) -> None:
        value = self._result(instruction)
        for register in instruction.writes:
            self._held[register] = Affine.unknown((instruction, register), Interval())
        if value and abs(value.constant) < _LARGEST_CONSTANT and len(value.terms) <= _MOST_TERMS:
            self._held[instruction.writes[0]] = value

    def _result(self, instruction: Instruction) -> Affine | None:
        name = instruction.name.removesuffix("_e32").removesuffix("_e64")
        if instruction.modifiers or not name.endswith("32") or not instruction.operands:
            return None
        result, *operands = instruction.operands
        if (
            not result.plain
            or len(operands) > 2
            or any(len(o.registers) > 1 for o in instruction.operands)
        ):
            return None
        match [self._whole(operand) for operand in operands]:
            case [Affine() as only] if name in _MOVES:
                return only
            case [Affine() as left, Affine() as right]:
                return _combined(name, left, right)
        return None


def _combined(name: str, left: Affine, right: Affine) -> Affine | None:
    if name in _SUMS:
        return left.plus(right)
    if name in _DIFFERENCES:
        return left.minus(right)
    if name == "v_lshlrev_b32" or (name in _PRODUCTS and left.value is not None):
        left, right = right, left
    if right.value is None:
        return None
    factor = right.value if name in _PRODUCTS else 1 << (right.value & 31)
    is_small = all(abs(old * factor) < _LARGEST_CONSTANT for _, old in left.terms)
    return (
        left.times(factor)
        if name in (*_PRODUCTS, "v_lshlrev_b32", "s_lshl_b32") and is_small
        else None
    )


class Describer:
    def __init__(self, source: Source, function: Function, classes: Classes) -> None:
        self._source, self._function, self._classes = source, function, classes
        self._regs: dict[str, Reg] = {}
        operands = (operand for i in function.instructions() for operand in i.operands)
        self._splits_vcc = any("vcc_hi" in operand.text.lower() for operand in operands)
        traits = {instruction.traits for instruction in function.instructions()}
        self._has_cmpx = function.is_allocated and any(
            {"compare", "writes-exec"} <= t for t in traits
        )
        self._keeps_scalar_order = function.target.generation == "gfx12" and (
            function.is_allocated or any("scalar-wait" in each for each in traits)
        )

    def reg(self, name: str) -> Reg:
        if name not in self._regs:
            if name in VCC and self._splits_vcc:  # a write may be partial, so none is dead
                self._regs[name] = Reg("vcc")
            elif name in ("scc", *VCC):
                self._regs[name] = Reg(name, "implicit")
            else:
                self._regs[name] = Reg(name, "register", _PRESSURE_SETS.get(file_of(name), ""))
        return self._regs[name]

    def block(self, bundles: Sequence[Bundle]) -> list[Instr]:
        values, described = Values(), []
        for bundle in bundles:
            described.append(instr := self._bundle(bundle, values))
            if instr.role != "schedulable":  # under another EXEC, other lanes count
                values = Values()
        return described

    def _bundle(self, bundle: Bundle, values: Values) -> Instr:
        uses: dict[str, None] = {}
        defs: dict[str, None] = {}
        accesses: list[Access] = []
        for instruction in bundle.instructions:
            uses.update((register, None) for register in instruction.reads if register not in defs)
            defs.update(dict.fromkeys(instruction.writes))
            if instruction.address:
                accesses += values.accesses(instruction, instruction.address)
            elif "lds" in instruction.traits:  # it uses no memory, but stays between its barriers
                accesses.append(Access("lanes", writes=False))
            values.run(instruction)
        first, last = bundle.instructions[0], bundle.instructions[-1]
        sched_class = self._classes.of(last)
        if len(bundle.instructions) > 1:
            count = len(bundle.instructions)
            sched_class = sched_class._replace(name=f"{count} {sched_class.name}", slots=count)
        role, reason = self._role(bundle)
        return Instr(
            name=first.name,
            line=self._source.line(first.start),
            role=role,
            sched_class=sched_class,
            uses=tuple(map(self.reg, uses)),
            defs=tuple(map(self.reg, defs)),
            accesses=tuple(accesses),
            order=self._order(bundle),
            reason=reason,
            text=first.text if last is first else f"{first.text} ...",
            origin=bundle,
        )

    def _role(self, bundle: Bundle) -> tuple[Role, str]:
        traits = frozenset[str]().union(
            *(instruction.traits for instruction in bundle.instructions)
        )
        reason = next((f"boundary:{text}" for key, text in _REASONS.items() if key in traits), "")
        if "unknown" in traits:
            return "unclassified", reason
        # v_permlane needs a VALU between it and a v_cmpx, so what lies between them must stay.
        is_spaced = "permlane" in traits and self._has_cmpx
        is_fixed = any(
            "fixed" in i.traits and i.traits.isdisjoint(("fence", "scalar-wait"))
            for i in bundle.instructions
        )
        if is_fixed or is_spaced or ("wait" in traits and len(bundle.instructions) == 1):
            return "boundary", reason
        if bundle.is_frozen:
            return "boundary", "boundary:hazard not modelled"
        return "schedulable", ""

    def _order(self, bundle: Bundle) -> Order:
        code = bundle.instructions
        if any("fence" in instruction.traits for instruction in code):
            return Order.FENCE
        # On gfx12, whether s_wait_alu is needed hangs on the order of these, so that stays.
        is_scalar_use = any(i.uses_scalars or "scalar-wait" in i.traits for i in code)
        return Order.EFFECT if is_scalar_use and self._keeps_scalar_order else Order.FREE
