"""The opcode table, the machine models and the chips, against LLVM's own tables and tools."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from random import Random

import pytest

import ptosched
from ptosched.amdgpu.asm.reader import read
from ptosched.amdgpu.isa.opcodes import find_opcode, sched_class
from ptosched.amdgpu.isa.targets import targets
from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source
from ptosched.sched.model_file import load_model

TOP = Path(__file__).parents[2]
CHIPS = ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200")
OTHER_FORMS = "DUAL|dpp|sdwa|_pad_|_LDS_|nortn"  # which only the operands tell apart
IMPLIED = {"SCC": "scc", "VCC": "vcc", "VCC_LO": "vcc", "EXEC": "exec", "M0": "m0", "MODE": "mode"}
IMPLIED |= {"FLAT_SCR": "flat_scratch"}


def decoded(line, chip):
    (function,) = read(Source("t.s", f'.amdgcn_target "{chip}"\n{line}\n')).functions
    return next(function.instructions())


@pytest.fixture(scope="module")
def tables(tool):
    """By mnemonic, LLVM's rows for its encodings on the supported chips, and for their pseudos."""
    tool("clang++-19"), tool("llvm-config-19")
    dump = subprocess.check_output([sys.executable, TOP / "tools/amdgpu_llvm_tables.py"], text=True)
    rows = {row["name"]: row for row in map(json.loads, dump.splitlines())}
    found = defaultdict(list)
    for name, row in rows.items():
        pseudo, suffixes = re.subn(r"_(vi|gfx9|gfx90a|gfx940|gfx1[012])$", "", name)
        is_gfx8 = re.fullmatch(r"V_(ADD|SUB|SUBREV)_U32_e.._vi", name)
        if suffixes and row["mnemonic"] and not (is_gfx8 or re.search(OTHER_FORMS, name)):
            tied = row["tied"] or rows.get(pseudo, row)["tied"]
            found[row["mnemonic"].split()[0]].append({**row, "tied": tied})
    return found


def known(tables):
    for mnemonic, rows in tables.items():
        opcode = find_opcode(mnemonic)
        if "unknown" not in opcode.traits:
            yield from ((opcode, row) for row in rows)


def test_most_opcodes_are_known(tables):
    unknown = [name for name in tables if "unknown" in find_opcode(name).traits]
    assert len(tables) > 1500 and len(unknown) < 0.12 * len(tables)


def test_every_implied_register_is_known(tables):
    wrong = set()
    for opcode, row in known(tables):
        by_operands = {"vcc"} if opcode.traits & {"compare", "carry", "select"} else set()
        for key, ours in (("reads", opcode.reads), ("writes", opcode.writes)):
            theirs = {IMPLIED[name] for name in row[key] if name in IMPLIED}
            if theirs - {*ours, *by_operands} and "publishes" not in opcode.traits:
                wrong.add((opcode.name, key, *sorted(theirs - set(ours))))
    assert not wrong, sorted(wrong)


def test_no_write_of_scc_or_exec_is_made_up(tables):
    """A write that does not happen would make the one before it look dead."""
    extra = {
        opcode.name
        for opcode, row in known(tables)
        if {"scc", "exec"} & set(opcode.writes) - {IMPLIED.get(name) for name in row["writes"]}
    }
    assert extra == {"s_quadmask_b32", "s_quadmask_b64"}


def test_results_that_are_inputs_too(tables):
    exempt = {"tied", "atomic", "buffer", "image", "publishes", "wmma"}  # decided by the operands
    wrong = {
        opcode.name for opcode, row in known(tables) if row["tied"] and not opcode.traits & exempt
    }
    assert not wrong, sorted(wrong)


def test_memory_and_control_flags(tables):
    wrong = set()
    for opcode, row in known(tables):
        traits = opcode.traits
        if "fixed" not in traits and "wait" not in traits:
            stores, loads = traits & {"store", "atomic"}, traits & {"load", "store", "atomic"}
            if row["control"] or (row["stores"] and not stores) or (row["loads"] and not loads):
                wrong.add(opcode.name)
    assert not wrong, sorted(wrong)


def disassembled(tool, chip):
    """One line for each mnemonic and number of operands that random encodings come to."""
    random, words = Random(0), []
    for _ in range(12_000):
        first = random.getrandbits(32) & random.choice((0xFFFF0000, 0xFFFF4000, 0xFFFFFF00))
        first |= random.choice((0, 0, 0x7E000000, 0xBE800000, 0xC0000000, 0xD0000000, 0xDC000000))
        second = random.choice((0, 0x04020100, 0x007F0000, 0x007C0000, 0x00020100))
        data = (first | second << 32).to_bytes(12, "little")
        words.append(f"[{' '.join(map(hex, data))}]")
    command = [llvm_tool(tool, "llvm-mc", chip), "-triple=amdgcn", f"-mcpu={chip}", "--disassemble"]
    text = subprocess.run(command, input="\n".join(words), text=True, capture_output=True).stdout
    lines = [line.split(";")[0].strip() for line in text.splitlines() if "/*" not in line]
    return {(line.split()[0], line.count(", ")): line for line in lines if line[:1].isalpha()}


@pytest.mark.parametrize("chip", [*CHIPS, "gfx950"])
def test_what_llvm_prints_is_read_and_is_refused_when_cut(tool, chip):
    wrong, checked = [], 0
    for (mnemonic, commas), line in disassembled(tool, chip).items():
        opcode = find_opcode(mnemonic)
        if opcode.traits & {"unknown", "wait"} or re.search(r"\bgds\b|lds_direct|src_", line):
            continue
        try:
            if "unknown" in decoded(line, chip).traits:
                wrong.append(line)
        except InputError as error:
            if "too few" in str(error) or "unexpected" in str(error):
                wrong.append(line)
        if commas and not opcode.traits & {"image", "atomic", "permlane", "indexing"}:
            checked += 1
            try:
                decoded(line[: line.rindex(", ") + 1], chip)
                wrong.append(f"cut: {line}")
            except InputError:
                pass
    assert not wrong, "\n".join(wrong)
    assert checked > 300


SAMPLES = """\
s_mov_b32 s0, s1
s_load_dword s0, s[2:3], 0
global_load_dword v0, v1, s[2:3]
flat_load_dword v0, v[2:3]
ds_read_b32 v0, v1
v_fma_f32 v0, v1, v2, v3
v_mul_lo_u32 v0, v1, v2
v_cvt_f32_i32 v0, v1
v_rcp_f32 v0, v1
v_lshlrev_b64 v[0:1], 2, v[2:3]
v_fma_f64 v[0:1], v[2:3], v[4:5], v[4:5]
v_rcp_f64 v[0:1], v[2:3]
v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]
v_mfma_f32_16x16x4f32 a[0:3], v0, v1, a[0:3]
v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]
v_mfma_f32_32x32x8f16 a[0:15], v[0:1], v[2:3], a[0:15]
v_mfma_f32_32x32x2f32 a[0:15], v0, v1, a[0:15]
v_mfma_i32_32x32x16_i8 a[0:15], v[0:1], v[2:3], a[0:15]
v_mfma_f32_16x16x32_f16 a[0:3], v[0:3], v[0:3], a[0:3]
v_mfma_i32_16x16x64_i8 a[0:3], v[0:3], v[0:3], a[0:3]
v_mfma_i32_32x32x32_i8 a[0:15], v[0:3], v[0:3], a[0:15]
v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]
"""


def llvm_tool(tool, name, chip):
    return tool(f"{name}-22" if chip in ("gfx950", "gfx1153") else f"{name}-19")


@pytest.mark.parametrize("chip", [*CHIPS, "gfx950"])
def test_latencies_are_those_of_llvm_mca(tool, chip):
    options = "--instruction-tables", "--skip-unsupported-instructions=parse-failure"
    command = [llvm_tool(tool, "llvm-mca", chip), "-mtriple=amdgcn", f"-mcpu={chip}", *options]
    text = subprocess.run(command, input=SAMPLES, text=True, capture_output=True).stdout
    theirs = {name: int(n) for n, name in re.findall(r"(?m)^ 1 +(\d+) +\d+\.00[ *U]+(\w+)", text)}
    model = load_model(chip, TOP / "ptosched/amdgpu/models")
    ours = {name: model.classes[sched_class(name, targets()[chip])].latency for name in theirs}
    assert ours == theirs and len(theirs) >= 12


@pytest.mark.parametrize("chip", [*CHIPS, "gfx950", "gfx1102", "gfx1153"])
def test_occupancy_is_what_llc_prints(tool, chip):
    kernels = "".join(
        f"define amdgpu_kernel void @k{v}_{s}() {{\n"
        f'call void asm sideeffect "", "~{{v{v}}},~{{s{s}}}"()\n ret void }}\n'
        for v in (10, 63, 64, 72, 95, 96, 120, 128, 168, 200, 255)
        for s in (20, 80, 93, 101)
    )
    command = [llvm_tool(tool, "llc", chip), "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}"]
    text = subprocess.check_output(command, input=kernels, text=True)
    theirs = re.findall(r"(?s)\nk(\d+)_(\d+):.*?Occupancy: (\d+)", text)
    ours = [(v, s, str(targets()[chip].occupancy(int(v) + 1, int(s) + 1))) for v, s, _ in theirs]
    assert ours == theirs and len(theirs) == 44


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1200"])
def test_the_lds_limits_occupancy_as_llc_says(tool, chip):
    cases = [(size, n) for size in (4096, 20000, 32768, 65536) for n in (64, 256, 1024)]
    kernels = "".join(
        f"@lds{k} = addrspace(3) global [{size} x i8] poison\n"
        f'define amdgpu_kernel void @k{k}() "amdgpu-flat-work-group-size"="{n},{n}" {{\n'
        f"store volatile i8 0, ptr addrspace(3) @lds{k}\n ret void }}\n"
        for k, (size, n) in enumerate(cases)
    )
    command = [tool("llc-22"), "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}"]
    text = subprocess.check_output(command, input=kernels, text=True)
    report = ptosched.run(text, ptosched.Options(sched="analyze"), name="k.s").report("text")
    assert re.findall(r" waves=(\d+)", report) == re.findall(r"Occupancy: (\d+)", text)
    assert "limited_by=lds" in report and "limited_by=hardware" in report
