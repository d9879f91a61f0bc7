"""The two tests of overlap, the inserter's and the checker's, against sets of bytes."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from ptosched.check.sync.run.trace import Footprint, shared_bytes
from ptosched.ir.affine import Affine
from ptosched.pto.analysis.dependences import may_meet
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.memory.runs import normalised, reach

AXES = st.lists(st.tuples(st.integers(1, 6), st.sampled_from([-16, 1, 4, 7, 16, 64])), max_size=3)
WINDOWS = st.tuples(st.integers(0, 200), st.sampled_from([1, 2, 4]), AXES)


def bytes_of(start, element, axes):
    steps = product(range(element), *(range(0, count * by, by) for count, by in axes))
    return {start + sum(step) for step in steps}


def footprint(start, element, axes):
    start, length, rows = normalised(start, element, axes)
    end = start + reach(length, rows)
    return Footprint(("gm", None), start, end, length, rows, "all", frozenset(), False, None)


def place(start, element, axes):
    return MemoryRegion(
        "gm", None, Affine(start), element, tuple(tuple(map(Affine, a)) for a in axes)
    )


@settings(max_examples=400)
@given(WINDOWS, WINDOWS)
def test_the_checker_finds_shared_bytes_exactly_when_there_are_some(a, b):
    common, found = bytes_of(*a) & bytes_of(*b), shared_bytes(footprint(*a), footprint(*b))
    assert bool(found) == bool(common)
    assert not found or set(range(*found)) <= common


@settings(max_examples=400)
@given(WINDOWS, WINDOWS)
def test_the_inserter_never_parts_windows_that_meet(a, b):
    assert may_meet(place(*a), place(*b)) or not bytes_of(*a) & bytes_of(*b)


def test_the_inserter_parts_interleaved_columns():
    rows = [(100, 256), (16, 4)]
    assert not may_meet(place(0, 4, rows), place(64, 4, rows))
    assert may_meet(place(0, 4, rows), place(60, 4, rows))
