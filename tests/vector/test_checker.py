"""Faults that a wrong clone or a wrong unrolling would make, put in by hand."""

import pytest
from vector.kernels import kernel

import ptosched
from ptosched.check.vector import find_fault
from ptosched.check.vector.faults import LostOp, SwappedAccesses
from ptosched.ir.source import Source
from ptosched.passes.vector import reorder
from ptosched.passes.vector.unroll import unrolled
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.semantics.control import loop_of
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Names


def fault(old, new, factor=None, arguments=""):
    before, after = (Module(Source("k.pto", kernel(body, arguments))) for body in (old, new))
    factors = {before.id(op): factor for op in before.ops() if op.name == "scf.for" and factor}
    return find_fault(before, before.functions[0], after, after.functions[0], factors)


def load(name, at, pointer="%in"):
    return f"{name} = pto.vlds {pointer}[{at}] : $P -> $V\n"


def store(name, at, mask="%all", pointer="%out"):
    return f"pto.vsts {name}, {pointer}[{at}], {mask} : $V, $P, $M\n"


def mask(name, pattern):
    return f'{name} = pto.pset_b32 "{pattern}" : $M\n'


def test_a_clone_must_be_the_same_op():
    start = load("%x", "%c0") + mask("%m", "PAT_VL8") + store("%x", "%c0", "%m")
    old = start + store("%x", "%c64", "%m")
    assert not fault(old, start + mask("%n", "PAT_VL8") + store("%x", "%c64", "%n"))
    assert fault(old, start + mask("%n", "PAT_VL4") + store("%x", "%c64", "%n"))


def test_a_load_may_not_be_repeated_after_a_store_to_its_bytes():
    start = load("%x", "%c0") + load("%y", "%c128") + store("%y", "%c32", pointer="%in")
    assert fault(start + store("%x", "%c0"), start + load("%z", "%c0") + store("%z", "%c0"))


def test_a_lost_or_added_store_is_a_fault():
    once = load("%x", "%c0") + store("%x", "%c0")
    assert isinstance(fault(once + store("%x", "%c64"), once), LostOp)
    assert fault(once, once + store("%x", "%c64"))


def loop(body, end="%end", step="%c64", trips=4):
    bound = f"%end = arith.constant {64 * trips} : index\n"
    return f"{bound}scf.for %i = %c0 to {end} step {step} {{\n{body}}}\n"


def two_trips(distance="%c64", pointer="%out"):
    second = f"%j = arith.addi %i, {distance} : index\n"
    loads = load("%x", "%i") + load("%y", "%j")
    return second + loads + store("%x", "%i", pointer=pointer) + store("%y", "%j", pointer=pointer)


COPY = load("%x", "%i") + store("%x", "%i")


def test_interleaved_trips_pass():
    assert not fault(loop(COPY), loop(two_trips(), step="%c128"), factor=2)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(loop(COPY), loop(two_trips("%c32"), step="%c128"), id="counter"),
        pytest.param(loop(COPY), loop(two_trips()), id="step"),
        pytest.param(loop(COPY), loop(two_trips(), step="%c128", trips=6), id="bound"),
        pytest.param(
            loop(COPY, trips=5), loop(two_trips(), step="%c128", trips=4), id="lost remainder"
        ),
        pytest.param(loop(COPY, "%n"), loop(two_trips(), "%n", "%c128"), id="run-time remainder"),
    ],
)
def test_a_wrong_unrolling_is_a_fault(old, new):
    assert fault(old, new, factor=2, arguments="%n: index")


def test_trips_after_the_loop_have_their_own_copies_of_what_no_trip_changes():
    module = Module(
        Source("k.pto", kernel(loop(mask("%m", "PAT_H") + COPY.replace("%all", "%m"), trips=5)))
    )
    counted = next(filter(None, map(loop_of, module.ops())))
    after = module.reread(unrolled(Integers(module), counted, 2, Names(module.source)))
    factors = {module.id(counted.op): 2}
    assert not find_fault(module, module.functions[0], after, after.functions[0], factors)


def test_trips_may_not_mix_where_one_reads_what_the_last_wrote():
    ahead = "%ahead = pto.addptr %in, %c64 : $P -> $P\n"
    old = ahead + loop(load("%x", "%i") + store("%x", "%i", pointer="%ahead"))
    new = ahead + loop(two_trips(pointer="%ahead"), step="%c128")
    assert isinstance(fault(old, new, factor=2), SwappedAccesses)


def test_a_schedule_that_fails_the_check_is_dropped_with_a_warning(monkeypatch):
    text = kernel(load("%x", "%c0") + store("%x", "%c0") + load("%y", "%c32", "%out"))

    def swap_the_last_two(plan, rewriter, twin=None):
        ops = plan.scope.op.blocks()[0].ops
        rewriter.permute(ops[-2:], [1, 0])

    monkeypatch.setattr(reorder.Plan, "apply", swap_the_last_two)
    result = ptosched.run(text, ptosched.Options(sched="on"))
    assert result.output == text
    assert "warning: @kernel is left as it was" in result.diagnostics[0]
