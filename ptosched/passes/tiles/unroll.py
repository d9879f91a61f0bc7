"""Writes out short loops, so that their trips get buffers of their own and can mix.

for i in 0..2:                      tload -> %a; tmatmul %a
  tload -> %a                       tload -> %a_1; tmatmul.acc %a_1
  if i == 0: tmatmul %a
  else: tmatmul.acc %a
"""

from ptosched.ir.ops import Block, Op, Value
from ptosched.ir.source import Source
from ptosched.passes.sync.section import Change
from ptosched.passes.tiles.statements import Statements
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.control import Loop, branch_of, loop_of, yielded
from ptosched.pto.syntax.rewriter import Builder, Operand, Rewriter

_MOST_TRIPS = 8
# A core's instruction cache is small, so the code may grow by only so many statements.
_MOST_STATEMENTS = 96


def unroll_short_loops(code: Statements) -> tuple[Source, list[Change]]:
    unroller = _Unroller(code)
    unroller.measure(code.body)
    changes = []
    for op, trips in unroller.trips.items():
        changes.append(Change("unroll", op.name, code.module.line(op), trips))
        if (loop := loop_of(op)) and op.parent not in unroller.trips:
            mapping: dict[Value, Operand] = {}
            unroller.write_out(loop, unroller.rewriter.replace(op), mapping, {})
            for result in op.results:
                unroller.rewriter.replace_uses(result, mapping[result])
    return unroller.rewriter.source(), changes


class _Unroller:
    def __init__(self, code: Statements) -> None:
        self.rewriter = Rewriter(code.module)
        self.trips: dict[Op, int] = {}
        self._code = code

    def measure(self, block: Block) -> int:
        """Choose its loops, and count the statements that it will then have."""
        total = 0
        for op in self._code.of_block[block]:
            size = sum(map(self.measure, op.blocks())) if op.regions else 1
            loop = loop_of(op)
            trips = self._code.integers.trip_count(loop) if loop else None
            if trips and trips <= _MOST_TRIPS and trips * size <= _MOST_STATEMENTS:
                inner = [other for other in op.walk() if loop_of(other)]
                is_innermost = all(o in self.trips and o.parent in (op, *inner) for o in inner)
                if is_innermost and op not in self._code.fences and self._has_constant_start(op):
                    self.trips[op] = trips
                    size *= trips
            total += size
        return total

    def _has_constant_start(self, op: Op) -> bool:
        return self._code.integers.constant(op.operands[0]) is not None

    def write_out(
        self, loop: Loop, here: Builder, mapping: dict[Value, Operand], known: dict[Value, int]
    ) -> None:
        integers = self._code.integers
        lower, step = integers.constant(loop.lower) or 0, integers.constant(loop.step) or 0
        carried = [mapping.get(value, value) for value in loop.initial]
        for trip in range(self.trips[loop.op]):
            known[loop.counter] = lower + trip * step
            of_type = self._code.module.type_of(loop.counter)
            mapping[loop.counter] = here.constant(known[loop.counter], of_type)
            mapping.update(zip(loop.carried, carried, strict=True))
            carried = self._copy(loop.body, here, mapping, known, f"_{trip}")
        mapping.update(zip(loop.op.results, carried, strict=False))

    def _copy(
        self,
        block: Block,
        here: Builder,
        mapping: dict[Value, Operand],
        known: dict[Value, int],
        suffix: str,
    ) -> list[Operand]:
        """Returns what the block yields."""
        for op in block.ops:
            loop, branch = loop_of(op), branch_of(op)
            if loop and op in self.trips:
                self.write_out(loop, here, mapping, known)
            elif branch and branch.condition in known:
                arm = branch.then if known[branch.condition] else branch.otherwise
                results = self._copy(arm, here, mapping, known, suffix) if arm else []
                mapping.update(zip(op.results, results, strict=False))
            elif op.name == "arith.constant" and op.results and op.results[0] in mapping:
                continue
            elif op.name != "scf.yield":
                here.clone(op, mapping, suffix)
                self._fold(op, known)
        return [mapping.get(value, value) for value in yielded(block)]

    def _fold(self, op: Op, known: dict[Value, int]) -> None:
        integers, name = self._code.integers, arithmetic.operation(op.name)
        if name not in arithmetic.FOLDED or len(op.results) != 1 or not op.operands:
            return
        numbers = [n for v in op.operands if (n := known.get(v, integers.constant(v))) is not None]
        bits, to_bits = integers.bits(op.operands[-1]), integers.bits(op.results[0])
        known.pop(op.results[0], None)
        if bits and to_bits and len(numbers) == len(op.operands):
            number = arithmetic.fold(name, self._code.module.header(op), numbers, bits, to_bits)
            if number is not None:
                known[op.results[0]] = number
