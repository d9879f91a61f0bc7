"""--expand-mad: each semantic MAD becomes a raw MAD under a guard.

pto.mad %a, %b, %c, %m, %n, %k n_dir      %xt = arith.constant <m, n, k and the flags>
                                      ->  pto.ctrl_state_guard <the mode bits> {
                                            pto.mad_raw %a, %b, %c, %xt
                                          }
"""

from dataclasses import dataclass

from ptosched.check.ctrl.expansion import check_expansion
from ptosched.ir.checked import rewrite_checked
from ptosched.ir.diagnostics import InputError, Log, note
from ptosched.ir.ops import Op
from ptosched.ir.passes import Outcome
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.guards import RegisterOps, word_constant
from ptosched.pto.semantics.mad import SIZES, Mad, TypedOperand, build_raw_mad, mad_table, read_mad
from ptosched.pto.semantics.registers import WIDTH, WORD_TYPE, guarded_by, registers
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Builder, NewValue, Rewriter
from ptosched.pto.syntax.spelling import integer_bits


@dataclass(frozen=True)
class ExpandMad:
    def run(self, module: Module, log: Log) -> Outcome:
        rewriter, constants = Rewriter(module), Constants(module)
        for op in (op for function in module.functions for op in function.walk()):
            if op.name in mad_table()["ops"]:
                try:
                    _expand(rewriter, constants, op)
                except InputError as error:
                    log.diagnostics.append(error.diagnostic)
        if log.failed:
            return Outcome(module.source)
        edits = {module: rewriter.edits()}
        source, rejected = rewrite_checked(module.source, edits, module.reread, check_expansion)
        for finding in rejected.values():
            problem = f"the expansion failed its check: {finding}"
            log.error(module.locate(finding.op), problem, code="check-failed")
        return Outcome(source)


def _expand(rewriter: Rewriter, constants: Constants, op: Op) -> None:
    module = rewriter.module
    if guard := next(filter(guarded_by, op.ancestors()), None):
        problem = f"'{op.name}' needs a guard of its own, and guards cannot be nested"
        raise InputError(module.locate(op), problem, note(module.locate(guard), "in this guard"))
    mad, builder = read_mad(module, op), rewriter.replace(op)
    packed = _pack(builder, constants, op, mad)
    register = next(r for r in registers() if r.name == mad_table()["register"])
    body = RegisterOps(register, op.generic).guard(builder, mad.modes)
    build_raw_mad(body, mad, packed, op.generic)


def _pack(builder: Builder, constants: Constants, op: Op, mad: Mad) -> NewValue:
    """The raw op's last operand: one constant for all that is known, and then the rest."""
    known, unknown = 0, []
    for field, (shift, width) in mad_table()["fields"].items():
        given = mad.fields.get(field, 0)
        number = given if isinstance(given, int) else _zero_extended(constants, given)
        if number is None:
            assert isinstance(given, TypedOperand)
            unknown.append(_shift_into_field(builder, field, given))
        elif field in SIZES and number >> width:
            problem = f"{field} is {number}, but must be from 0 to {(1 << width) - 1}"
            raise constants.module.error(op, problem)
        else:
            known |= number % (1 << width) << shift
    packed = word_constant(builder, known, "xt") if known or not unknown else unknown.pop(0)
    for part in unknown:
        packed = builder.arith("ori", packed, part, "xt")
    return packed


def _zero_extended(constants: Constants, operand: TypedOperand) -> int | None:
    number, bits = constants.constant(operand.value), integer_bits(operand.type)
    return number % (1 << bits) if number and bits and bits < WIDTH else number


def _shift_into_field(builder: Builder, field: str, operand: TypedOperand) -> NewValue:
    """As in ptoas, a run-time flag is cut to fit and a size is not."""
    shift, width = mad_table()["fields"][field]
    value = NewValue(operand.value.name, operand.type)
    if operand.type != WORD_TYPE:
        cast = "index_cast" if operand.type == "index" else "extui"
        text = f"arith.{cast} {value.name} : {value.type} to {WORD_TYPE}"
        value = builder.value(field, text, WORD_TYPE)
    if field not in SIZES and (integer_bits(operand.type) or 0) > width:
        value = builder.arith(
            "andi", value, word_constant(builder, (1 << width) - 1, "mask"), field
        )
    if shift:
        value = builder.arith("shli", value, word_constant(builder, shift, "shift"), field)
    return value
