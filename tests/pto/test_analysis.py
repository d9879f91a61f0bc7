"""The model of integers and pointers, and the dependence query."""

import pytest

from ptosched.ir.affine import Affine
from ptosched.ir.source import Source
from ptosched.pto.analysis.dependences import Access, depends
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.semantics.control import loop_of
from ptosched.pto.syntax.module import Module

MODULE = Module(
    Source(
        "k.pto",
        """
func.func @f(%base: !pto.ptr<f32, ub>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c9 = arith.constant 9 : index
  scf.for %i = %c0 to %c9 step %c1 {
    %next = arith.addi %i, %c1 : index
    %slot = arith.remui %i, %c3 : index
    %p = pto.addptr %base, %next : <f32, ub> -> <f32, ub>
  }
  return
}""",
    )
)
LOOP = next(filter(None, map(loop_of, MODULE.ops())))
VALUES = {v.name: v for op in MODULE.ops() for v in (*op.results, *op.operands)}
VALUES["%n"] = MODULE.functions[0].blocks()[0].arguments[1]
INTEGERS = Integers(MODULE, nonlinear=True)


def byte(name, writes):
    return Access(MemoryRegion("ub", None, INTEGERS.affine(VALUES[name]), 1, ()), writes)


def test_ranges_and_relations():
    assert INTEGERS.range(VALUES["%next"]) == (1, 9)
    assert INTEGERS.range(VALUES["%slot"]) == (0, 2)
    assert INTEGERS.less(VALUES["%i"], VALUES["%next"]) is True
    assert INTEGERS.less(VALUES["%c9"], VALUES["%next"]) is False
    assert INTEGERS.less(VALUES["%i"], VALUES["%n"]) is None


def test_a_pointer_is_its_address_in_bytes():
    moved = INTEGERS.affine(VALUES["%p"]).minus(INTEGERS.affine(VALUES["%base"]))
    assert moved == INTEGERS.affine(VALUES["%i"]).times(4).plus(Affine(4))


@pytest.mark.parametrize(
    ("earlier", "later", "within", "carried"),
    [
        (("%next", True), ("%i", False), None, ("flow", 1)),
        (("%i", True), ("%next", False), None, None),
        (("%slot", False), ("%slot", True), ("anti", 0), ("anti", 3)),
        (("%i", True), ("%i", True), ("output", 0), None),
        (("%i", False), ("%i", False), None, None),
    ],
)
def test_a_dependence_has_a_kind_and_a_distance(earlier, later, within, carried):
    assert depends(byte(*earlier), byte(*later)) == within
    assert depends(byte(*earlier), byte(*later), LOOP) == carried
