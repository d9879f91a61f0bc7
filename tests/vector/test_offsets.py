"""The unit of an offset, where a pointer to bytes meets a register of wider elements."""

import pytest
from vector.kernels import kernel

from ptosched.check.vector import find_fault
from ptosched.ir.source import Source
from ptosched.pto.analysis.integers import Integers
from ptosched.pto.semantics.ops import access_of
from ptosched.pto.syntax.module import Module

BYTES = "!pto.ptr<ui8, ub>"
START = f"""
%raw = pto.castptr %low : i64 -> {BYTES}
%c1024 = arith.constant 1024 : index
%x = pto.vlds %out[%c0] : $P -> $V
"""
ACCESSES = {
    "vlds": (f"%y = pto.vlds %raw[%c1024] : {BYTES} -> $V", 4096),
    "generic vlds": (f'%y = "pto.vlds"(%raw, %c1024) : ({BYTES}, index) -> $V', 4096),
    "narrow vlds": ("%y = pto.vlds %in[%c1024] : $P -> !pto.vreg<256xui8>", 1024),
    "vldsx2": (f'%y:2 = pto.vldsx2 %raw[%c1024], "DINTLV_B32" : {BYTES}, index -> $V, $V', 4096),
    "vsts": (f"pto.vsts %x, %raw[%c1024], %all : $V, {BYTES}, $M", 1024),
    "vstsx2": (
        f'pto.vstsx2 %x, %x, %raw[%c1024], "INTLV_B32", %all : $V, $V, {BYTES}, index, $M',
        4096,
    ),
    "plds": ('%y = pto.plds %in[%c1024], "NORM" : $P, index -> $M', 1024),
    "after a post-update vlds": (
        f"%y, %next = pto.vlds %raw[%c1024] : {BYTES} -> $V, {BYTES}\n"
        f"%z = pto.vlds %next[%c0] : {BYTES} -> $V",
        4096,
    ),
}
each_access = pytest.mark.parametrize(("access", "byte"), ACCESSES.values(), ids=ACCESSES)


def read(*lines):
    return Module(Source("k.pto", kernel("\n".join([START, *lines]))))


@each_access
def test_the_scheduler_finds_the_first_byte(access, byte):
    module = read(access)
    last = [op for op in module.ops() if module.facts(op).memory][-1]
    assert Integers(module).address(access_of(module, last)).value == byte


@each_access
@pytest.mark.parametrize("stored", [1024, 4096])
def test_the_checker_lets_only_a_store_to_other_bytes_pass(access, byte, stored):
    index = f"%at = arith.constant {stored // 4} : index"
    store = "pto.vsts %x, %in[%at], %all : $V, $P, $M"
    old, new = read(index, store, access), read(index, access, store)
    fault = find_fault(old, old.functions[0], new, new.functions[0], {})
    assert bool(fault) == (stored == byte)
