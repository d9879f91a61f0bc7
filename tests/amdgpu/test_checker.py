"""The checker refuses each kind of wrong result, and accepts its right counterpart."""

# ruff: noqa: E501

import pytest

import ptosched
from ptosched.amdgpu.asm.reader import read
from ptosched.check.asm.compare import find_fault
from ptosched.ir.source import Source
from ptosched.passes.asm import planning, waits

LOAD = "global_load_dword v1, v0, s[4:5]"
LOAD_2 = "global_load_dword v2, v0, s[6:7]"
STORE = "global_store_dword v0, v9, s[4:5]"
FLAG = "global_store_dword v0, v8, s[8:9]"
USE = "v_add_f32 v3, v1, v1"
MOVE = "v_mov_b32 v7, 0"
VM, LGKM = "s_waitcnt vmcnt(0)", "s_waitcnt lgkmcnt(0)"
GETPC = ["s_getpc_b64 s[0:1]", "s_add_u32 s0, s0, t@rel32@lo+4", "s_addc_u32 s1, s1, t@rel32@hi+12"]
COMPARE, SELECT, ADD = "s_cmp_eq_u32 s0, 0", "s_cselect_b32 s1, 1, 0", "s_add_u32 s2, s2, 1"
WIDE, OVERWRITE = "global_store_dwordx4 v0, v[4:7], s[4:5]", "v_mov_b32 v5, 0"
SKIP = "s_cbranch_scc1 .L1"
LDS_WRITE, LDS_READ = "ds_write_b32 v0, v1", "ds_read_b32 v2, v0"
FILL = "buffer_load_dword v0, s[4:7], 0 offen lds"
SCALAR_LOAD = "s_load_dword s2, s[0:1], 0"
SCRATCH = "scratch_load_dword v2, v0, off"
CALL = "s_swappc_b64 s[30:31], s[4:5]"
RETURN = "s_setpc_b64 s[30:31]"
WIDE_READ, ALU_WAIT = "ds_read_b128 v[12:15], v0", "s_wait_alu depctr_sa_sdst(0)"
MFMA = "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, 0"
UNKNOWN = "v_future_b32 v20, v7"
HINT = "s_delay_alu instid0(VALU_DEP_1)"


def problem(chip, before, after, **options):
    texts = (
        "\n".join([f'.amdgcn_target "{chip}"', "k:", *code, "s_endpgm"]) for code in (before, after)
    )
    fault = find_fault(*(read(Source("k.s", text)).functions[0] for text in texts), **options)
    return fault and fault.message


# The chip, the input, a right output, a wrong one, and words of the complaint.
CASES = {
    "lost": ("gfx942", [MOVE, ADD], [ADD, MOVE], [ADD], "is lost"),
    "doubled": ("gfx942", [ADD], [ADD], [ADD, MOVE], "is new"),
    "scc": ("gfx942", [COMPARE, SELECT, ADD, MOVE], [COMPARE, MOVE, SELECT, ADD], [COMPARE, ADD, SELECT, MOVE], "other values"),
    "last write": ("gfx942", [COMPARE, ADD, MOVE], [MOVE, COMPARE, ADD], [ADD, COMPARE, MOVE], "scc holds another"),
    "exec": ("gfx942", [ADD, MOVE, "s_mov_b64 exec, 0"], [MOVE, ADD, "s_mov_b64 exec, 0"], [ADD, "s_mov_b64 exec, 0", MOVE], "other values"),
    "barrier": ("gfx942", [MOVE, LOAD, "s_barrier"], [LOAD, "s_barrier", MOVE], [MOVE, "s_barrier", LOAD], "crossed"),
    "permute": ("gfx942", ["s_barrier", "ds_bpermute_b32 v1, v0, v2"], None, ["ds_bpermute_b32 v1, v0, v2", "s_barrier"], "crossed"),
    "priority": ("gfx942", [ADD, MOVE, "s_setprio 1"], [MOVE, ADD, "s_setprio 1"], [ADD, "s_setprio 1", MOVE], "crossed"),
    "scalar wait": ("gfx1200", [ADD, MOVE, ALU_WAIT], [ADD, ALU_WAIT, MOVE], [ALU_WAIT, ADD, MOVE], "dropped or crossed"),
    "wide loads": ("gfx942", [WIDE_READ, LDS_READ, LOAD], [LDS_READ, WIDE_READ, LOAD], [WIDE_READ, LOAD, LDS_READ], "may rely on"),
    "64 bits may be a flag": ("gfx942", ["ds_read_b64 v[2:3], v0", WIDE_READ], None, [WIDE_READ, "ds_read_b64 v[2:3], v0"], "may rely on"),
    "wide data": ("gfx942", [WIDE, WIDE_READ, LDS_WRITE], [WIDE_READ, WIDE, LDS_WRITE], [WIDE_READ, LDS_WRITE, WIDE], "may rely on"),
    "wide store to the next lane": ("gfx942", ["ds_write_b128 v0, v[4:7] offset:16", WIDE_READ], None, [WIDE_READ, "ds_write_b128 v0, v[4:7] offset:16"], "may rely on"),
    "source line": ("gfx942", [".loc 1 7", MOVE, ADD], [".loc 1 7", ADD, MOVE], [ADD, ".loc 1 7", MOVE], "another source line"),
    "true hint": ("gfx1100", [MOVE, ADD, HINT, "v_mov_b32 v8, v7"], [ADD, MOVE, HINT, "v_mov_b32 v8, v7"], [ADD, HINT, MOVE, "v_mov_b32 v8, v7"], "hint"),
    "no wait": ("gfx942", [LOAD, VM, MOVE, USE], [LOAD, MOVE, VM, USE], [LOAD, MOVE, USE, VM], "v1 is read"),
    "count": ("gfx942", [LOAD, LOAD_2, VM, USE], [LOAD, LOAD_2, "s_waitcnt vmcnt(1)", USE], [LOAD_2, LOAD, "s_waitcnt vmcnt(1)", USE], "v1 is read"),
    "stores count apart": ("gfx1100", [LOAD, VM, USE, "scratch_store_b32 v0, v9, off"], [LOAD, "scratch_store_b32 v0, v9, off", VM, USE], [LOAD, "scratch_store_b32 v0, v9, off", "s_waitcnt vmcnt(1)", USE], "v1 is read"),
    "overwrite": ("gfx942", [LOAD, VM, "v_mov_b32 v1, 0"], [LOAD, VM, "v_mov_b32 v1, 0"], [LOAD, "v_mov_b32 v1, 0"], "v1 is overwritten"),
    "scalar order": ("gfx942", ["s_load_dword s2, s[0:1], 0", "s_load_dword s3, s[0:1], 4", LGKM, ADD], None, ["s_load_dword s2, s[0:1], 0", "s_load_dword s3, s[0:1], 4", "s_waitcnt lgkmcnt(1)", ADD], "s2 is read"),
    "one path": ("gfx942", [LOAD, VM, SKIP, MOVE, ".L1:", USE], [LOAD, SKIP, MOVE, ".L1:", VM, USE], [LOAD, SKIP, MOVE, VM, ".L1:", USE], "v1 is read"),
    "back edge": ("gfx1200", [".L1:", USE, LOAD, "s_wait_loadcnt 0", SKIP], [".L1:", "s_wait_loadcnt 0", USE, LOAD, SKIP], [".L1:", USE, LOAD, SKIP], "v1 is read"),
    "alias": ("gfx942", [STORE, LOAD_2], None, [LOAD_2, STORE], "same memory"),
    "overlap": ("gfx1030", [STORE, f"{LOAD} offset:4", "global_load_ubyte v2, v0, s[4:5] offset:3"], [f"{LOAD} offset:4", STORE, "global_load_ubyte v2, v0, s[4:5] offset:3"], ["global_load_ubyte v2, v0, s[4:5] offset:3", STORE, f"{LOAD} offset:4"], "same memory"),
    "volatile": ("gfx90a", [f"{LOAD} glc", LOAD_2], None, [LOAD_2, f"{LOAD} glc"], "same memory"),
    "release": ("gfx942", [STORE, VM, MOVE, FLAG], [STORE, MOVE, VM, FLAG], [STORE, MOVE, FLAG], "had completed"),
    "release on one path": ("gfx942", [STORE, SKIP, VM, ".L1:", FLAG], [STORE, SKIP, ".L1:", VM, FLAG], [STORE, SKIP, ".L1:", FLAG], "had completed"),
    "store then LDS": ("gfx942", [STORE, VM, "ds_read_b32 v1, v0"], None, [STORE, "ds_read_b32 v1, v0"], "had completed"),
    "LDS read at barrier": ("gfx942", ["ds_read_b32 v1, v0", LGKM, "s_barrier", USE], None, ["ds_read_b32 v1, v0", "s_barrier", LGKM, USE], "had completed"),
    "wait states": ("gfx942", [WIDE, ADD, COMPARE, OVERWRITE], [ADD, COMPARE, WIDE, "s_nop 1", OVERWRITE], [ADD, WIDE, COMPARE, OVERWRITE], "2 wait states, and has 1"),
    "replay": ("gfx942", [LOAD, MOVE, FLAG], [MOVE, LOAD, "s_nop 0", FLAG], [MOVE, LOAD, FLAG], "replay"),
    "getpc": ("gfx942", [*GETPC, MOVE], [MOVE, *GETPC], [GETPC[0], MOVE, *GETPC[1:]], "not whole"),
    "clause": ("gfx1100", ["s_clause 1", LOAD, LOAD_2, MOVE], [MOVE, "s_clause 1", LOAD, LOAD_2], ["s_clause 1", LOAD, MOVE, LOAD_2], "is lost"),
    "hint": ("gfx1100", [MOVE, HINT, "v_mov_b32 v8, v7", USE], [MOVE, USE, "v_mov_b32 v8, v7"], [MOVE, USE, HINT, "v_mov_b32 v8, v7"], "hint"),
    "depctr": ("gfx1100", [MOVE, "s_waitcnt_depctr 0xfff", USE], None, [MOVE, USE], "dropped or crossed"),
    "next lane": ("gfx942", [LDS_WRITE, f"{LDS_READ} offset:4"], None, [f"{LDS_READ} offset:4", LDS_WRITE], "may rely on"),
    "plain release": ("gfx90a", [STORE, LDS_WRITE], None, [LDS_WRITE, STORE], "may rely on"),
    "plain acquire": ("gfx90a", [LOAD, VM, LOAD_2], [LOAD, LOAD_2], [LOAD_2, LOAD], "may rely on"),
    "scratch is private": ("gfx942", [LOAD, SCRATCH, SCALAR_LOAD], [SCRATCH, LOAD, SCALAR_LOAD], [SCALAR_LOAD, LOAD, SCRATCH], "may rely on"),
    "LDS acquire": ("gfx942", [LDS_READ, LGKM, MOVE, LOAD], [LDS_READ, MOVE, LGKM, LOAD], [LDS_READ, MOVE, LOAD], "had completed"),
    "flat acquire": ("gfx1030", ["flat_load_dword v2, v[8:9]", LGKM, LOAD], None, ["flat_load_dword v2, v[8:9]", LOAD], "had completed"),
    "store then load": ("gfx1030", [STORE, "s_waitcnt_vscnt null, 0", LOAD], None, [STORE, LOAD], "had completed"),
    "callee's loads": ("gfx942", [LOAD, CALL, VM, USE], None, [LOAD, CALL, USE], "had completed"),
    "fill": ("gfx942", [FILL, MOVE, LDS_READ], [FILL, MOVE, VM, LDS_READ], [FILL, MOVE, LDS_READ], "load into it"),
    "flat_scratch": ("gfx942", ["s_mov_b32 flat_scratch_hi, 0", SCRATCH], None, [SCRATCH, "s_mov_b32 flat_scratch_hi, 0"], "other values"),
    "other half": ("gfx1030", ["v_mov_b32 v1, 0", "v_mov_b32 v1, 1", "v_add_f16 v1, v2, v2"], None, ["v_mov_b32 v1, 1", "v_mov_b32 v1, 0", "v_add_f16 v1, v2, v2"], "other values"),
    "xnack_mask": ("gfx90a", [LOAD, "s_mov_b64 s[0:1], xnack_mask"], None, ["s_mov_b64 s[0:1], xnack_mask", LOAD], "crossed"),
    "scalar order on gfx12": ("gfx1200", [ADD, MOVE, "v_mov_b32 v1, s3"], [MOVE, ADD, "v_mov_b32 v1, s3"], ["v_mov_b32 v1, s3", ADD, MOVE], "scalar register"),
    "MFMA overwritten": ("gfx942", [MFMA, MOVE, f"{MFMA} blgp:1"], None, [MOVE, MFMA, f"{MFMA} blgp:1"], "another overwrites"),
    "branch target": ("gfx942", [SKIP, ".L1:", MOVE, ".L2:"], None, ["s_cbranch_scc1 .L2", ".L1:", MOVE, ".L2:"], "control flow"),
    "fewest later loads": ("gfx942", [LOAD, SKIP, LOAD_2, ".L1:", VM, USE], None, [LOAD, SKIP, LOAD_2, ".L1:", "s_waitcnt vmcnt(1)", USE], "v1 is read"),
    "LDS store at barrier": ("gfx942", [LDS_WRITE, "s_barrier"], [LDS_WRITE, LGKM, "s_barrier"], [LDS_WRITE, "s_barrier"], "LDS store may be"),
    "return": ("gfx942", [LOAD, RETURN], [LOAD, VM, RETURN], [LOAD, RETURN], "returns while v1"),
    "flat reaches the LDS": ("gfx942", ["flat_store_dword v[8:9], v1", LDS_READ], None, [LDS_READ, "flat_store_dword v[8:9], v1"], "same memory"),
    "deep pipeline": ("gfx942", [".L1:", "s_waitcnt vmcnt(1)", "s_barrier", FILL, SKIP], None, [".L1:", "s_waitcnt vmcnt(2)", "s_barrier", FILL, SKIP], "had completed"),
    "unknown hazards": ("gfx942", [MOVE, ADD, UNKNOWN], None, [ADD, MOVE, UNKNOWN], "near this"),
}  # fmt: skip
# Two instructions that no register links, the wait between them, and words of the complaint.
GUESSED = {
    "barrier": (STORE, "s_barrier", VM, "at this barrier"),
    "fill": (FILL, LDS_WRITE, VM, "load into it"),
    "scalar load": (SCALAR_LOAD, STORE, LGKM, "overtake"),
    "indexing": (LOAD, "v_movrels_b32 v5, v0", VM, "indexed"),
}


@pytest.mark.parametrize("case", CASES)
def test_wrong_results_are_refused(case):
    chip, before, right, wrong, words = CASES[case]
    is_relaxed = case in ("count", "overlap")
    assert problem(chip, before, right or before, relaxed_memory=is_relaxed) is None
    assert words in problem(chip, before, wrong, relaxed_memory=is_relaxed)


@pytest.mark.parametrize(
    ("store", "end"),
    [
        ("global_store_short v0, v4, s[4:5]", 2),
        ("global_store_dwordx2 v0, v[4:5], s[4:5]", 8),
        ("global_store_dwordx3 v0, v[4:6], s[4:5]", 12),
        ("global_store_dwordx4 v0, v[4:7], s[4:5]", 16),
        ("global_store_b96 v0, v[4:6], s[4:5]", 12),
        ("ds_write_b128 v0, v[4:7]", 16),
        ("ds_write2_b64 v0, v[4:5], v[6:7] offset1:3", 32),
        ("ds_write2st64_b32 v0, v4, v5 offset1:2", 516),
    ],
)
def test_a_store_covers_all_of_its_bytes_and_no_more(store, end):
    byte = "ds_read_u8 v1, v0" if store.startswith("ds") else "global_load_ubyte v1, v0, s[4:5]"
    for offset, overlaps in ((end - 1, True), (end, False)):
        load = f"{byte} offset:{offset}"
        found = problem("gfx1030", [store, load], [load, store], relaxed_memory=True)
        assert bool(found) == overlaps
        code = ["v_rcp_f32 v4, v9", "v_rcp_f32 v4, v4", store, load, "s_waitcnt 0", USE]
        text = "\n".join(['.amdgcn_target "gfx1030"', "k:", *code, "s_endpgm"])
        result = ptosched.run(text, ptosched.Options(sched="on", relaxed_memory=True), name="k.s")
        assert (result.output.index(store) < result.output.index(load)) == overlaps
        assert not result.diagnostics


@pytest.mark.parametrize("case", GUESSED)
def test_nothing_is_guessed_where_the_input_has_shown_no_care(case):
    before, after, wait, words = GUESSED[case]
    assert problem("gfx942", [before, after], [before, wait, after], assume_worst=True) is None
    assert words in problem("gfx942", [before, after], [before, after], assume_worst=True)


@pytest.mark.parametrize("case", GUESSED)
def test_code_without_waits_gets_those_that_no_register_asks_for(case):
    before, after, wait, _ = GUESSED[case]
    code = ["ds_read_b32 v20, v0", "v_mov_b32 v21, v20", "s_barrier", before, after]
    text = "\n".join(['.amdgcn_target "gfx942"', "k:", *code, "s_endpgm"])
    result = ptosched.run(text, ptosched.Options(sched="on"), name="k.s")
    assert f"{before}\n{wait}\n{after}" in result.output.replace("v_mov_b32 v21, v20\n", "")


def test_werror_fails_on_a_wait_that_the_output_adds():
    text = "\n".join(['.amdgcn_target "gfx942"', "k:", LOAD, USE, "s_endpgm"])
    with pytest.raises(ptosched.Error, match=":4:1: error: v1 is read while its load"):
        ptosched.run(text, ptosched.Options(sched="on", werror=True), name="k.s")


def test_a_pass_that_forgets_the_order_of_issue_is_caught(monkeypatch):
    monkeypatch.setattr(planning, "issue_order_edges", lambda _: ())
    code = ["v_rcp_f32 v1, v9", "v_rcp_f32 v1, v1", LDS_WRITE, f"{LDS_READ} offset:4", LGKM]
    text = "\n".join(['.amdgcn_target "gfx1030"', "k:", *code, "v_mov_b32 v3, v2", "s_endpgm"])
    result = ptosched.run(text, ptosched.Options(sched="on"), name="k.s")
    assert result.output == text
    assert "whose order others may rely on" in str(result.diagnostics[0])


def test_a_failed_check_keeps_the_input_and_warns(monkeypatch):
    monkeypatch.setattr(waits, "_spell", lambda *_: ())
    text = "\n".join(['.amdgcn_target "gfx942"', "k:", LOAD, VM, LOAD_2, USE, "s_endpgm"])
    result = ptosched.run(text, ptosched.Options(sched="on"), name="k.s")
    assert result.output == text
    assert "k.s:6:1: warning: the new order failed its check" in str(result.diagnostics[0])
    assert "status=check-failed" in result.report("text")
