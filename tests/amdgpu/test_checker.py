"""The checker refuses each kind of wrong result, and accepts its right counterpart."""

# ruff: noqa: E501

import pytest

import ptosched
from ptosched.amdgpu import waits
from ptosched.amdgpu.assembly import read
from ptosched.check.amdgpu.compare import find_fault
from ptosched.ir.source import Source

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
HINT = "s_delay_alu instid0(VALU_DEP_1)"


def problem(chip, before, after):
    texts = (
        "\n".join([f'.amdgcn_target "{chip}"', "k:", *code, "s_endpgm"]) for code in (before, after)
    )
    fault = find_fault(*(read(Source("k.s", text)).functions[0] for text in texts))
    return fault and fault.problem


# The chip, the input, a right output, a wrong one, and words of the complaint.
CASES = {
    "lost": ("gfx942", [MOVE, ADD], [ADD, MOVE], [ADD], "is lost"),
    "doubled": ("gfx942", [ADD], [ADD], [ADD, MOVE], "is new"),
    "scc": ("gfx942", [COMPARE, SELECT, ADD, MOVE], [COMPARE, MOVE, SELECT, ADD], [COMPARE, ADD, SELECT, MOVE], "other values"),
    "last write": ("gfx942", [COMPARE, ADD, MOVE], [MOVE, COMPARE, ADD], [ADD, COMPARE, MOVE], "scc holds another"),
    "exec": ("gfx942", [ADD, MOVE, "s_mov_b64 exec, 0"], [MOVE, ADD, "s_mov_b64 exec, 0"], [ADD, "s_mov_b64 exec, 0", MOVE], "other values"),
    "barrier": ("gfx942", [ADD, MOVE, "s_barrier"], [MOVE, ADD, "s_barrier"], [ADD, "s_barrier", MOVE], "crossed"),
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
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_wrong_results_are_refused(case):
    chip, before, right, wrong, words = CASES[case]
    assert problem(chip, before, right or before) is None
    assert words in problem(chip, before, wrong)


def test_a_failed_check_keeps_the_input_and_warns(monkeypatch):
    monkeypatch.setattr(waits, "_spell", lambda *_: ())
    text = "\n".join(['.amdgcn_target "gfx942"', "k:", LOAD, VM, LOAD_2, USE, "s_endpgm"])
    result = ptosched.run(text, ptosched.Options(sched="on"), name="k.s")
    assert result.output == text
    assert "k.s:6:1: warning: the new order failed its check" in str(result.diagnostics[0])
    assert "status=check-failed" in result.report("text")
