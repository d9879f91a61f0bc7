"""--expand-mad: each semantic MAD becomes a raw MAD under a guard."""

from dataclasses import dataclass

from ptosched.check.ctrl_mad import check_expansion
from ptosched.ir.diagnostics import InputError, Log, note
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.ir.source import Edit
from ptosched.passes.ctrl.guard import guard_ends
from ptosched.passes.ctrl.mad import SIZES, Mad, Operand, mad_table, read_mad
from ptosched.passes.ctrl.registers import WIDTH, WORD_TYPE, guarded_by, registers
from ptosched.passes.ctrl.scalars import Scalars
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.syntax import editing, spelling
from ptosched.pto.syntax.module import Module


@dataclass(frozen=True)
class ExpandMad:
    def run(self, module: Module, log: Log) -> Outcome:
        expander = _Expander(module)
        semantic = mad_table()["ops"]
        mads = [
            op for function in module.functions for op in function.walk() if op.name in semantic
        ]
        edits = []
        for op in mads:
            try:
                edits.append(expander.expand(op))
            except InputError as error:
                log.diagnostics.append(error.diagnostic)
        if not edits or len(edits) < len(mads):
            return Outcome(module.source)
        source = module.source.rewritten(edits)
        if fault := check_expansion(module, module.reread(source)):
            log.error(module.locate(fault.op), f"the expansion failed its check: {fault.problem}")
            return Outcome(module.source)
        return Outcome(source)


class _Expander:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._constants = Constants(module)
        self._names = editing.Names(module.source)
        self._register = next(r for r in registers() if r.name == mad_table()["register"])

    def expand(self, op: Op) -> Edit:
        module = self._module
        if guard := next(filter(guarded_by, op.ancestors()), None):
            problem = f"'{op.name}' needs a guard of its own, and guards cannot be nested"
            raise InputError(
                module.locate(op), problem, note(module.locate(guard), "in this guard")
            )
        mad = read_mad(module, op)
        scalars = Scalars(self._names)
        packed = self._pack(op, mad, scalars)
        operands = ", ".join([*(pointer.value.name for pointer in mad.pointers), packed])
        types = ", ".join([*(pointer.type for pointer in mad.pointers), WORD_TYPE])
        extra = f" {{{', '.join(mad.extra)}}}" if mad.extra else ""
        raw = f"{mad.raw} {operands}{extra} : {types}"
        if op.generic:
            raw = f'"{mad.raw}"({operands}){extra} : ({types}) -> ()'
        body = f"{editing.indent_step(module.source, op)}{raw} {mad.location}".rstrip()
        head, tail = guard_ends(self._register, mad.modes, op.generic)
        return editing.replace(module.source, op, [*scalars.lines, head, body, tail])

    def _pack(self, op: Op, mad: Mad, scalars: Scalars) -> str:
        """The raw op's last operand: one constant for all that is known, and then the rest."""
        known, unknown = 0, []
        for field, (shift, width) in mad_table()["fields"].items():
            given = mad.fields.get(field, 0)
            number = given if isinstance(given, int) else self._constant(given)
            if number is None:
                assert isinstance(given, Operand)
                unknown.append(_in_place(scalars, field, given, shift, width))
            elif field in SIZES and number >> width:
                problem = f"{field} is {number}, but must be from 0 to {(1 << width) - 1}"
                raise self._module.error(op, problem)
            else:
                known |= number % (1 << width) << shift
        packed = scalars.constant("xt", known) if known or not unknown else unknown.pop(0)
        for part in unknown:
            packed = scalars.binary("xt", "ori", packed, part)
        return packed

    def _constant(self, operand: Operand) -> int | None:
        """The operand as 64 bits; a narrower one is widened with zeros."""
        number, bits = self._constants.constant(operand.value), spelling.integer_bits(operand.type)
        return number % (1 << bits) if number and bits and bits < WIDTH else number


def _in_place(scalars: Scalars, field: str, operand: Operand, shift: int, width: int) -> str:
    """A run-time value, moved to its field. As in ptoas, a flag is cut to fit and a size is not."""
    name = operand.value.name
    if operand.type != WORD_TYPE:
        cast = "index_cast" if operand.type == "index" else "extui"
        name = scalars.define(field, f"arith.{cast} {name} : {operand.type} to {WORD_TYPE}")
    if field not in SIZES and (spelling.integer_bits(operand.type) or 0) > width:
        name = scalars.binary(field, "andi", name, scalars.constant("mask", (1 << width) - 1))
    return scalars.binary(field, "shli", name, scalars.constant("shift", shift)) if shift else name
