"""VPTO ops and values, as the instructions and registers of the scheduler core."""

from ptosched.ir.ops import Op, Value
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.dialect.optable import OpFacts, footprint_bytes
from ptosched.pto.semantics.ops import access_of
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module
from ptosched.sched.instr import Access, Instr, Order, Reg
from ptosched.sched.model import STRUCTURAL, Model, SchedClass

_ORDERS = {"fence": Order.FENCE, "pinned": Order.PINNED}
_HALF = ("f16", "bf16")
_TEXT_LENGTH = 200


class Describer:
    def __init__(self, module: Module, model: Model) -> None:
        self.module, self.model = module, model
        self.integers = Integers(module)
        self._regs: dict[Value, Reg] = {}

    def reg(self, value: Value) -> Reg:
        if value not in self._regs:
            views, root = [], value
            while root not in self._regs and (source := self._viewed(root)):
                views.append(root)
                root = source
            reg = self._regs.get(root) or self._regs.setdefault(root, self._describe(root))
            for view in views:
                self._regs[view] = self._describe(view)._replace(storage=reg.storage or reg)
        return self._regs[value]

    def storage(self, value: Value) -> Reg:
        reg = self.reg(value)
        return reg.storage or reg

    def instr(self, op: Op) -> Instr:
        module, facts = self.module, self.module.facts(op)
        line = module.line(op)
        if op.regions or facts.terminates:
            reason = "terminator" if facts.terminates else "contains-regions"
            return Instr(op.name, line, "boundary", STRUCTURAL, reason=reason, origin=op)
        uses, defs = list(map(self.reg, op.operands)), list(map(self.reg, op.results))
        tied = uses[facts.tied] if facts.tied is not None and facts.tied < len(uses) else None
        for kind, resource in facts.state:
            if kind != "write":
                uses.append(Reg(resource, "implicit"))
            if kind in ("write", "clobber"):
                defs.append(Reg(resource, "implicit"))
        order = Order.EFFECT if facts.state and not facts.pure else Order.FREE
        text = module.source.text[op.start : min(op.end, op.start + _TEXT_LENGTH)]
        return Instr(
            name=op.name,
            line=line,
            role=facts.role,
            sched_class=self._sched_class(op, facts),
            uses=tuple(uses),
            defs=tuple(defs),
            accesses=self.accesses(op),
            order=_ORDERS.get(facts.order, order),
            tied=tied,
            text=text.partition("\n")[0].partition(" : ")[0].strip(),
            origin=op,
        )

    def accesses(self, op: Op) -> tuple[Access, ...]:
        module, facts = self.module, self.module.facts(op)
        if not facts.memory:
            return ()
        ordered = facts.order == "atomic" or spelling.is_volatile(module.header(op))
        pointers = list(filter(None, map(spelling.pointer_type, map(module.type_of, op.operands))))
        if facts.memory == "any" or len(pointers) != 1:
            return (Access(None, facts.memory != "read", ordered=ordered),)
        access, size = access_of(module, op), None
        if facts.footprint == "element":
            size = spelling.element_bytes(pointers[0].element)
        elif facts.footprint:
            size = footprint_bytes(facts.footprint, spelling.distribution(module.header(op)))
        start = self.integers.address(access) if access and size else None
        return (Access(pointers[0].space, facts.memory == "write", start, size, ordered),)

    def _viewed(self, value: Value) -> Value | None:
        op = value.op
        is_view = op and self.module.facts(op).view and len(op.operands) == 1
        return op.operands[0] if op and is_view and op.operands[0].start < value.start else None

    def _describe(self, value: Value) -> Reg:
        op, written = value.op, self.module.type_of(value)
        pressure_set = _pressure_set(written)
        updated = op and pressure_set == "address" and self.module.facts(op).memory
        maker = op or value.block.parent
        origin = f"{maker.name}, line {self.module.line(maker)}" if maker else ""
        reg = Reg(value.name, "value", pressure_set, identity=value, origin=origin)
        return reg._replace(kind="updated-address") if updated else reg

    def _sched_class(self, op: Op, facts: OpFacts) -> SchedClass:
        if facts.role != "schedulable":
            return STRUCTURAL
        keys = [op.name, facts.pipe]
        typed = (self.module.type_of(value) for value in (*op.operands[:1], *op.results[:1]))
        elements = [element for text in typed if (element := spelling.vector_element(text))]
        if any(map(spelling.integer_bits, elements)):
            keys.insert(0, f"{op.name}.integer")
        elif elements and elements[0] in _HALF:
            keys.insert(0, f"{op.name}.half")
        return self.model.class_for(*keys)


def value_of(reg: Reg) -> Value:
    assert isinstance(reg.identity, Value)
    return reg.identity


def op_of(instr: Instr) -> Op:
    assert isinstance(instr.origin, Op)
    return instr.origin


def _pressure_set(written: str) -> str:
    if spelling.vector_element(written):
        return "vector"
    if spelling.is_mask(written):
        return "predicate"
    if spelling.pointer_type(written):
        return "address"
    return "align" if written == "!pto.align" else "scalar"
