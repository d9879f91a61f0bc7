"""Pairs of instructions, as the scheduler and as the checker judge them."""

import pytest
from mir.blocks import load, mir, scheduled, store

from ptosched.amdgpu.mir.reader import read
from ptosched.check.mir.compare import find_fault
from ptosched.ir.source import Source
from ptosched.passes.mir import planning

MOVE = "V_MOV_B32_e32 0, implicit $exec"
TO_LDS = "DS_WRITE_B32_gfx9 %0, %8, 0, 0, implicit $exec :: (store (s32), addrspace 3)"
TO_FLAT = "FLAT_STORE_DWORD undef %7:vreg_64, %8, 0, 0, implicit $exec :: (store (s32))"
INTO_LDS = (
    "BUFFER_LOAD_DWORD_LDS_OFFEN %8, undef %7:sgpr_128, 0, 0, 0, 0, implicit $exec, implicit $m0"
    " :: (load (s32), addrspace 1)"
)
FROM_LDS = "%9:vgpr_32 = DS_READ_B32_gfx9 %0, 0, 0, implicit $exec :: (load (s32), addrspace 3)"


def noted(access, notes):
    return access.replace("addrspace 1)", f"{notes}, addrspace 1)")


def private(access):
    return access.replace("addrspace 1", "addrspace 5")


# Something that uses the slow load %8, then a load that would gain by passing it, and if it may.
PASSING = {
    "a noalias argument": (store(8, "a"), load(9, "b"), True),
    "two plain arguments": (store(8, "b"), load(9, "c"), False),
    "the next word": (store(8, "b"), load(9, "b + 4"), True),
    "half of the word": (store(8, "b"), load(9, "b + 2"), False),
    "the word before": (store(8, "b + 4"), load(9, "b"), True),
    "half of the word before": (store(8, "b + 2"), load(9, "b"), False),
    "the end of a vector": (store(8, "b").replace("s32", "<4 x s32>"), load(9, "b + 12"), False),
    "past a vector": (store(8, "b").replace("s32", "<4 x s32>"), load(9, "b + 16"), True),
    "a noalias argument itself": (store(8, "a"), load(9, "a"), False),
    "stack slots": (private(store(8, "a")), private(load(9, "b")), False),
    "another type": (noted(store(8, "b"), "!tbaa !5"), noted(load(9, "c"), "!tbaa !6"), True),
    "char": (noted(store(8, "b"), "!tbaa !5"), noted(load(9, "c"), "!tbaa !3"), False),
    "outside the scope": (
        noted(store(8, "b"), "!alias.scope !9"),
        noted(load(9, "c"), "!noalias !9"),
        True,
    ),
    "outside another scope": (
        noted(store(8, "b"), "!alias.scope !9"),
        noted(load(9, "c"), "!noalias !10"),
        False,
    ),
    "an invariant load": (store(8, "b"), load(9, "c", "invariant "), True),
    "a volatile load": (store(8, "a"), load(9, "b", "volatile "), False),
    "an acquire": (
        load(7, "c").replace("%0,", "%8,").replace("load (", "load acquire ("),
        load(9, "a"),
        False,
    ),
    "a release": (store(8, "a").replace("store (", "store release ("), load(9, "b"), False),
    "a fence": ("ATOMIC_FENCE 4, 2", load(9, "b"), False),
    "a wave barrier": ("WAVE_BARRIER", load(9, "b"), False),
    "a load into LDS": (INTO_LDS, FROM_LDS, False),
    "gfx11's load into LDS": (INTO_LDS.replace("DWORD_LDS", "LDS_B32"), FROM_LDS, False),
    "no memory operand": (store(8, "a").split(" ::")[0], load(9, "b"), False),
    "LDS": (TO_LDS, load(9, "b"), True),
    "flat": (TO_FLAT, load(9, "b"), False),
    "a write of the address": ("%0:vgpr_32 = COPY %8", load(9, "b"), False),
    "a write of exec": ("$exec_lo = V_READFIRSTLANE_B32 %8, implicit $exec", load(9, "b"), False),
    "an unknown opcode": ("V_NEVER_SEEN %8", load(9, "b"), False),
}


def fault(before, after):
    found = find_fault(*(read(Source("k.mir", text), None, None) for text in (before, after)), 0)
    return found and found.message


@pytest.mark.parametrize("case", PASSING)
def test_a_load_passes_only_what_it_may(case):
    user, later, may_pass = PASSING[case]
    text = mir(load(8, "c"), user, later, store(9, "c"))
    result = scheduled(text)
    assert (result.output.index(later) < result.output.index(user)) == may_pass
    assert not any("failed its check" in message for message in result.diagnostics)
    swapped = mir(load(8, "c"), later, user, store(9, "c"))
    assert (fault(text, swapped) is None) == may_pass


LDS_ADDRESSES = """\
    %row = getelementptr [2 x i32], ptr addrspace(3) @tile, i32 %lane
    %word = getelementptr i32, ptr addrspace(3) @tile, i32 %lane
    ret void"""


@pytest.mark.parametrize(
    ("written", "wanted", "may_pass"),
    [
        ("%ir.word", "%ir.word + 4", False),
        ("%ir.word", "%ir.word + 256", False),
        ("%ir.row", "%ir.row + 8", False),
        ("%ir.row", "%ir.row + 4", True),
        ("@tile", "@tile + 4", True),
    ],
)
def test_a_read_of_lds_stays_below_the_write_of_another_lane(written, wanted, may_pass):
    write = TO_LDS.replace("(s32)", f"(s32) into {written}")
    memory = f"(load (s32) from {wanted}, addrspace 3)"
    later = f"%9:vgpr_32 = DS_READ_B32_gfx9 %0, 4, 0, implicit $exec :: {memory}"
    text, swapped = (
        mir(load(8, "c"), *pair, store(9, "c")).replace("    ret void", LDS_ADDRESSES)
        for pair in ((write, later), (later, write))
    )
    result = scheduled(text)
    assert (result.output.index(later) < result.output.index(write)) == may_pass
    assert not result.diagnostics
    assert (fault(text, swapped) is None) == may_pass


@pytest.mark.parametrize(
    ("first", "second", "problem"),
    [
        (
            "%2:sreg_32 = S_CSELECT_B32 1, 0, implicit $scc",
            "%3:sreg_32 = S_ADD_I32 1, 2, implicit-def dead $scc",
            "another value of $scc",
        ),
        (f"%0:vgpr_32 = {MOVE}", "%0:vgpr_32 = IMPLICIT_DEF", "no longer be the last write of %0"),
        (f"undef %2.sub0:vreg_64 = {MOVE}", f"%2.sub1:vreg_64 = {MOVE}", "of %2"),
        ("%2:vgpr_32 = COPY %0", "%3:vgpr_32 = COPY killed %0", "after it is marked as killed"),
        ("S_BARRIER", f"%2:vgpr_32 = {MOVE}", "crossed this S_BARRIER"),
    ],
)
def test_the_check_names_an_illegal_swap(first, second, problem):
    assert problem in fault(mir(first, second), mir(second, first))


def test_the_check_finds_what_is_lost_or_changed():
    text = mir(load(2, "a"), store(2, "b"))
    assert fault(text, mir(load(2, "a"))) == "this instruction is lost"
    assert "gained" in fault(text, mir(load(2, "a"), store(0, "b")))
    assert "text outside" in fault(text, text.replace("noalias ", ""))


def test_a_pass_that_forgets_memory_is_caught_and_the_input_kept(monkeypatch):
    monkeypatch.setattr(planning, "memory_edges", lambda *_: ())
    text = mir(load(8, "c"), store(8, "b"), load(9, "c + 4"), store(9, "c"))
    result = scheduled(text)
    assert result.output == text
    assert "failed its check, so the input's is kept: this would pass a" in result.diagnostics[0]
