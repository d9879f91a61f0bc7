"""The wait states after an MFMA, by its passes and type. The values are those that llc pads."""

# ruff: noqa: E501

import re

import pytest

import ptosched

F16 = "v_mfma_f32_16x16x16f16 v[0:3], v[40:41], v[40:41], v[4:7]"
F32 = "v_mfma_f32_16x16x4f32 v[0:3], v40, v40, v[4:7]"
F64 = "v_mfma_f64_16x16x4f64 v[0:7], v[40:41], v[40:41], v[8:15]"
F8 = "v_mfma_f32_32x32x64_f8f6f4 v[0:15], v[40:47], v[40:47], v[0:15]"
F4 = "v_mfma_scale_f32_32x32x64_f8f6f4 v[0:15], v[40:43], v[40:43], v[0:15], v50, v50 op_sel_hi:[0,0,0] cbsz:4 blgp:4"
READ, STORE = "v_mov_b32 v60, v0", "ds_write_b32 v60, v0"
# The two instructions, and the wait states on gfx90a, gfx942 and gfx950.
CASES = [
    (F16, READ, (11, 7, 8)),
    (F16, "v_mov_b32 v0, 0", (11, 7, 8)),
    (F16, "v_mov_b32 v4, 0", (7, 3, 3)),
    (F16, "v_mfma_f32_16x16x16f16 v[8:11], v[0:1], v[40:41], v[8:11]", (11, 7, 8)),
    (F16, "v_mfma_f32_16x16x16f16 v[8:11], v[40:41], v[40:41], v[2:5]", (8, 5, 6)),
    (F16, "v_mfma_f32_16x16x16f16 v[0:3], v[40:41], v[40:41], v[0:3]", (0, 0, 0)),
    (F32, READ, (11, 10, 10)),
    (F64, READ, (11, 11, 19)),
    (F64, STORE, (18, 18, 18)),
    (F64, "v_fma_f64 v[60:61], v[62:63], v[62:63], v[62:63]", (2, 2, 2)),
    (F8, READ, (None, None, 20)),
    (F4, READ, (None, None, 12)),
]


@pytest.mark.parametrize(
    ("chip", "first", "second", "states"),
    [
        (chip, first, second, states)
        for first, second, by_chip in CASES
        for chip, states in zip(("gfx90a", "gfx942", "gfx950"), by_chip, strict=True)
        if states is not None
    ],
)
def test_missing_wait_states_are_reported_and_added(chip, first, second, states):
    text = "\n".join([f'.amdgcn_target "{chip}"', "k:", first, ".L1:", second, "s_endpgm"])
    result = ptosched.run(text, ptosched.Options(sched="on"), name="k.s")
    assert sum(int(count) + 1 for count in re.findall(r"s_nop (\d+)", result.output)) == states
    reported = re.findall(r"needs (\d+) wait", "".join(map(str, result.diagnostics)))
    assert reported == ([str(states)] if states else [])
