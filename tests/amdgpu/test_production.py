"""What real GEMMs have: matrix loops, LDS pipelines, line tables, and the habits of newer LLVM."""

import json
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

import ptosched
from ptosched.amdgpu.asm.reader import read
from ptosched.amdgpu.isa.targets import MODELS
from ptosched.check.asm.alu_waits import missing_alu_waits
from ptosched.ir.source import Source
from ptosched.passes.asm import hints, rewrite
from ptosched.passes.asm.timing import Classes
from ptosched.sched.model_file import load_model
from tools.mir_compare import KERNELS, to_ir

GEMM = (Path(__file__).parents[2] / "examples/amdgpu/gemm_loop.s").read_text()
MFMA = "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[0:15]"
ADD = "v_add_u32 v8, 1, v8"
FILL = "buffer_load_dword v9, s[4:7], 0 offen lds"


def kernel(*lines, chip="gfx950"):
    return "\n".join([f'.amdgcn_target "{chip}:xnack-"', "k:", *lines, "s_endpgm", ""])


def run(text, sched="on", **options):
    return ptosched.run(text, ptosched.Options(sched=sched, **options), name="k.s")


def code(text):
    return [i for function in read(Source("k.s", text)).functions for i in function.instructions()]


def complaints(text):
    return [message.splitlines()[0] for message in run(text, "analyze").diagnostics]


def facts(text):
    sections = json.loads(run(text, "analyze").report("json"))["sections"]
    return next(section for section in sections if section["kind"] == "waits")["functions"][0]


@pytest.mark.parametrize(
    ("between", "may_cross"),
    [("s_barrier", True), (FILL, True), ("s_setprio 1", False), ("; sched_barrier mask(0)", False)],
)
def test_arithmetic_fills_a_matrix_stall_unless_the_author_said_no(between, may_cross):
    output = run(kernel(ADD, ADD, between, MFMA, MFMA)).output
    assert (output.index(MFMA) < output.rindex(ADD)) == may_cross


def test_a_loop_is_profiled():
    """By the model: 4 MFMAs hold the unit for 8 cycles each, and a load takes 80."""
    (loop,) = facts(GEMM)["loops"]
    assert (loop["source"], loop["instructions"], loop["matrix_instructions"]) == (
        "gemm.py:20",
        17,
        4,
    )
    assert loop["before"]["matrix_cycles"] == 32
    assert 80 < loop["bound"]["cycles"] <= loop["after"]["cycles"] < loop["before"]["cycles"]
    longest = max(loop["before"]["stalls"], key=lambda stall: stall["cycles"])
    assert (longest["line"], longest["access_line"], longest["access_source"]) == (
        27,
        18,
        "gemm.py:22",
    )


def test_a_loop_of_matrix_work_is_bound_by_the_unit():
    (loop,) = facts(kernel(".L0:", MFMA, ADD, MFMA, "s_cbranch_scc1 .L0"))["loops"]
    assert loop["bound"] == {"cycles": 16, "cause": "port", "resource": "matrix"}
    assert loop["before"]["cycles"] == 16


def test_a_jump_back_that_is_no_loop_is_not_profiled():
    assert facts(kernel("s_branch .L1", ".L0:", "s_endpgm", ".L1:", "s_branch .L0"))["loops"] == []


def test_registers_and_spills_are_reported():
    spill = "scratch_store_dword off, v129, off ; 4-byte Folded Spill"
    metadata = "  - .name: k\n    .max_flat_workgroup_size: 256\n    .vgpr_spill_count: 3\n"
    text = kernel(".L0:", spill, "s_cbranch_scc1 .L0", chip="gfx942")
    found = facts(f"{text}.amdgpu_metadata\namdhsa.kernels:\n{metadata}.end_amdgpu_metadata\n")
    expected = {"waves": 3, "limited_by": "vgprs", "vgprs_for_more_waves": 128, "vgpr_spills": 3}
    assert expected.items() <= found["resources"].items()
    assert found["resources"]["most_lds_bytes"] == 65536 // 3
    assert found["loops"][0]["spill_instructions"] == 1


def test_each_instruction_keeps_its_source_line():
    before, after = (
        [(i.text, i.source_line.line) for i in code(text) if not i.counts]
        for text in (GEMM, run(GEMM).output)
    )
    assert before != after and sorted(before) == sorted(after)


def test_a_writer_that_loses_source_lines_is_caught(monkeypatch):
    monkeypatch.setattr(rewrite, "_with_own_loc", lambda old, _: set(old))
    result = run(GEMM)
    assert result.output == GEMM and "another source line" in result.diagnostics[0]


def pipeline(wait):
    """Three buffers: one is read while two are being filled."""
    group = [FILL, FILL, "; asyncmark"]
    trip = [
        "; wait_asyncmark(1)",
        *wait,
        "s_barrier",
        *group,
        *[ADD] * 20,
        "ds_read_b128 v[0:3], v4",
    ]
    use = ["s_waitcnt lgkmcnt(0)", *[MFMA] * 12, "s_cbranch_scc1 .L0"]
    return kernel(*group, *group, "s_waitcnt vmcnt(2)", ".L0:", *trip, *use)


@pytest.mark.parametrize("wait", [[], ["s_waitcnt vmcnt(3)"]])
def test_a_missing_wait_in_an_lds_pipeline_is_found_and_mended(wait):
    assert "a load into it may be in flight" in complaints(pipeline(wait))[0]
    assert complaints(run(pipeline(wait)).output) == []


def test_an_lds_pipeline_keeps_its_depth_and_its_notes():
    text = pipeline(["s_waitcnt vmcnt(2)"])
    result = run(text)
    assert result.output != text and not result.diagnostics
    kept = r"asyncmark\S*|lds$|s_barrier|vmcnt\(0\)"
    assert re.findall(kept, result.output, re.MULTILINE) == re.findall(kept, text, re.MULTILINE)


def test_an_lds_read_must_be_complete_before_other_waves_overwrite_it():
    rest = ["s_barrier", "ds_write_b32 v0, v2", "s_waitcnt lgkmcnt(0)", "v_mov_b32 v3, v1"]
    text = kernel("ds_read_b32 v1, v0", *rest)
    assert "an LDS read may be in flight at this barrier" in complaints(text)[0]
    assert "s_waitcnt lgkmcnt(0)\ns_barrier" in run(text).output
    assert complaints(kernel("ds_read_b32 v1, v0", rest[0], *rest[2:])) == []
    assert complaints(kernel("s_setprio 1", "ds_read_b32 v1, v0", *rest)) == []


@pytest.mark.parametrize(
    ("later", "may_pass"),
    [
        ("global_store_dword v0, v9, s[4:5]", False),
        ("global_store_dwordx4 v0, v[12:15], s[4:5]", True),
    ],
)
def test_only_a_store_that_cannot_be_a_flag_passes_the_data(later, may_pass):
    data = "ds_write_b128 v0, v[4:7]"
    result = run(kernel("v_rcp_f32 v4, v4", "v_rcp_f32 v4, v4", data, later))
    assert (result.output.index(later) < result.output.index(data)) == may_pass
    assert not result.diagnostics


def test_llvms_own_padding_is_expected_of_llvms_code_alone():
    text = kernel("v_pk_add_f32 v[0:1], v[2:3], v[4:5]", "v_mov_b32 v6, v0")
    assert complaints(text) == []
    assert "a packed result" in complaints(f"; -- Begin function k\n{text}")[0]


def test_chips_by_name():
    with pytest.raises(ptosched.Error, match="gfx1250 is not supported: its registers past"):
        run(kernel(chip="amdgpu12.50-amd-amdhsa-unknown-gfx1250"))
    for name, chip in {"gfx11-generic": "gfx1102", "gfx10-3-generic": "gfx1030"}.items():
        assert facts(kernel(ADD, chip=f"amdgcn-amd-amdhsa--{name}"))["target"] == chip


@pytest.fixture(scope="module")
def by_llvm_22(tool):
    def compiled(name, chip, *flags):
        tool("clang-19")
        ir = to_ir(KERNELS / f"{name}.cl", "gfx942" if chip == "gfx950" else chip, *flags)
        ir = re.sub(r'"target-(cpu|features)"="[^"]*"|cc: DW_CC_\w+, ', "", ir)
        return subprocess.check_output([tool("llc-22"), f"-mcpu={chip}"], input=ir, text=True)

    return compiled


@pytest.mark.parametrize(("name", "chip"), [("streams", "gfx950"), ("control", "gfx1201")])
def test_llvm_22_with_debug_information_passes_and_still_assembles(by_llvm_22, tool, name, chip):
    text = by_llvm_22(name, chip, "-g")
    result = run(text, werror=True)
    assert result.output != text
    command = [tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-filetype=obj"]
    assert subprocess.check_output(command, input=result.output.encode())


def test_each_alu_wait_of_llvm_22_is_missed_when_taken_out(by_llvm_22):
    text, missed = by_llvm_22("control", "gfx1201"), []
    for function in read(Source("k.s", text)).functions:
        assert missing_alu_waits(function) == []
        waits = [(b, i) for b in function.blocks for i in b.instructions if "alu-wait" in i.traits]
        for block, wait in waits if len(waits) > 1 else ():
            place = block.instructions.index(wait)
            del block.instructions[place]
            missed.append(bool(missing_alu_waits(function)))
            block.instructions.insert(place, wait)
    assert len(missed) > 10 and sum(missed) > 0.8 * len(missed)


def test_a_missing_alu_wait_is_mended():
    read_it, write_it = "v_add_f32 v1, s2, v1", "s_add_co_i32 s3, s3, 1"
    text = kernel(read_it, write_it, "s_wait_alu 0xfffe", write_it, write_it, chip="gfx1201")
    assert complaints(text)[0].startswith("k.s:7:1: warning: s3 is read too soon")
    assert run(text).output.count("s_wait_alu 0xfffe") == 2
    load = "s_load_b32 s8, s[0:1], 0"  # it waits for the write by itself
    assert complaints(text.replace(f"{write_it}\ns_end", f"{load}\n{write_it}\ns_end")) == []


def test_new_hints_are_like_llvms(by_llvm_22):
    """They are made for LLVM's own order, and compared by the instruction that follows each."""

    def delayed(instructions):
        pairs = pairwise(instructions)
        return {(i, hint.text.split()[1]) for hint, i in pairs if "hint" in hint.traits}

    theirs, ours = set(), set()
    for function in read(Source("k.s", by_llvm_22("arithmetic", "gfx1100"))).functions:
        classes = Classes(load_model("gfx1100", MODELS), function.target)
        for block in function.blocks:
            bare = [i for i in block.instructions if "hint" not in i.traits]
            theirs |= delayed(block.instructions)
            ours |= delayed(hints._with_delays(bare, classes, ()))
    assert len(theirs) > 30 and 0.8 < len(ours) / len(theirs) < 1.2
    assert len(ours & theirs) > 0.5 * len(theirs)


def test_scaled_conversions_of_gfx950_keep_llvms_padding(tool):
    convert = "call <2 x i16> @llvm.amdgcn.cvt.scalef32.pk.fp8.f32"
    ir = f"""define <2 x i16> @f(float %a, float %b, float %s, <2 x i16> %old) {{
      %low = {convert}(<2 x i16> %old, float %a, float %b, float %s, i1 false)
      %both = {convert}(<2 x i16> %low, float %b, float %a, float %s, i1 true)
      %sum = add <2 x i16> %both, %old
      ret <2 x i16> %sum }}"""
    command = [tool("llc-22"), "-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx950"]
    text = subprocess.check_output(command, input=ir, text=True)
    result = run(text)
    assert not result.diagnostics
    assert result.output.count("s_nop") == text.count("s_nop") > 0
    assert complaints(text.replace("s_nop 0", ""))


@pytest.mark.parametrize("name", ["matmul_fp8_128x128x128_s2.gfx950", "layernorm.gfx1201"])
def test_tritons_kernels_raise_no_alarm_before_or_after(corpus, name):
    result = run((corpus / f"amdgpu/triton/{name}.s").read_text(), werror=True)
    assert "status=scheduled" in result.report("text")
    assert complaints(result.output) == []
