"""Random instructions on few registers, padded by llc: the rules ask for just that padding."""

# ruff: noqa: E501

import re
import subprocess
from random import Random

import pytest

import ptosched
from ptosched.amdgpu.asm.reader import read
from ptosched.check.asm.spacing import certain_faults, close_pairs, unsafe_replays
from ptosched.ir.source import Source

# Instructions in MIR. <v4> is four vector registers and <s2> two scalar ones; <=> is the first again.
FLOAT = "implicit $mode, implicit $exec"
COMMON = [
    "<v1> = V_MOV_B32_e32 <v1>, implicit $exec",
    f"<v1> = V_ADD_F32_e32 <v1>, <v1>, {FLOAT}",
    f"<v1> = V_RCP_F32_e32 <v1>, {FLOAT}",
    "<s1> = S_MOV_B32 0",
    "<s1> = V_READFIRSTLANE_B32 <v1>, implicit $exec",
    "GLOBAL_STORE_DWORD_SADDR <v1>, <v1>, <s2>, 0, 0, implicit $exec",
]
CDNA = [
    *COMMON,
    "<v1> = V_MOV_B32_e32 <s1>, implicit $exec",
    "<s1> = V_READLANE_B32 <v1>, <s1>",
    "<v1> = V_WRITELANE_B32 0, <s1>, <=>",
    "V_CMP_EQ_U32_e32 <v1>, <v1>, implicit-def $vcc, implicit $exec",
    "V_CMPX_EQ_U32_e32 <v1>, <v1>, implicit-def $vcc, implicit-def $exec, implicit $exec",
    "<v1> = V_CNDMASK_B32_e32 0, <v1>, implicit $vcc, implicit $exec",
    "<v1> = V_DIV_FMAS_F32_e64 0, <v1>, 0, <v1>, 0, <v1>, 0, 0, implicit $mode, implicit $vcc, implicit $exec",
    "<v1> = V_MOV_B32_dpp <=>, <v1>, 273, 15, 15, 0, implicit $exec",
    "<v1> = V_MOV_B32_sdwa 0, <v1>, 0, 5, 0, 6, implicit $exec",
    f"<v1> = V_MAD_U16_gfx9_e64 8, <v1>, 0, <v1>, 0, <v1>, 0, 0, {FLOAT}",
    "<v1> = V_DOT4C_I32_I8_e32 <v1>, <v1>, <=>, implicit $exec",
    "<v1> = V_DOT2_U32_U16 8, <v1>, 8, <v1>, 8, <v1>, 0, 0, 0, 0, 0, implicit $exec",
    f"<v2> = V_FMA_F64_e64 0, <v2>, 0, <v2>, 0, <v2>, 0, 0, {FLOAT}",
    "GLOBAL_STORE_DWORDX4_SADDR <v1>, <v4>, <s2>, 0, 0, implicit $exec",
    "<v1> = GLOBAL_LOAD_DWORD_SADDR <s2>, <v1>, 0, 0, implicit $exec",
    "DS_WRITE_B32_gfx9 <v1>, <v1>, 0, 0, implicit $exec",
    "$m0 = S_MOV_B32 0",
    "S_SENDMSG 1, implicit $exec, implicit $m0",
]
RDNA = [
    *COMMON,
    "V_NOP_e32 implicit $exec",
    "V_CMPX_EQ_U32_nosdst_e32 <v1>, <v1>, implicit-def $exec, implicit $exec",
    "<v1> = V_PERMLANE16_B32_e64 0, <v1>, 0, <s1>, 0, <s1>, <=>, 0, implicit $exec",
]


def mfma(shape, result, factor):
    line = (
        f"<v{result}> = V_MFMA_{shape}_vgprcd_e64 <v{factor}>, <v{factor}>, ACC, 0, 0, 0, {FLOAT}"
    )
    return [line.replace("ACC", "<=>"), line.replace("ACC", f"<v{result}>")]


def f8f6f4(shape, result, width, suffix, code):
    name = f"V_MFMA_F32_{shape}_F8F6F4_{suffix}_{suffix}_vgprcd_e64"
    return f"<v{result}> = {name} <v{width}>, <v{width}>, <=>, {code}, {code}, {FLOAT}"


MATRIX = [
    *mfma("F32_4X4X1F32", 4, 1),
    *mfma("F32_16X16X4F32", 4, 1),
    *mfma("F32_32X32X2F32", 16, 1),
    *mfma("F32_4X4X4F16", 4, 2),
    *mfma("F32_16X16X16F16", 4, 2),
    *mfma("F32_32X32X8F16", 16, 2),
    *mfma("I32_32X32X4I8", 32, 1),
    *mfma("F64_4X4X4F64", 2, 2),
    *mfma("F64_16X16X4F64", 8, 2),
]
MATRIX_942 = [
    *mfma("I32_16X16X32I8", 4, 2),
    *mfma("F32_32X32X16_FP8_FP8", 16, 2),
    f"<v4> = V_SMFMAC_F32_16X16X32_F16_e64 <v2>, <v4>, <v1>, 0, 0, <=>, {FLOAT}",
]
MATRIX_950 = [
    *mfma("F32_16X16X32_F16", 4, 4),
    *mfma("F32_32X32X16_BF16", 16, 4),
    *mfma("I32_16X16X64_I8", 4, 4),
    *mfma("I32_32X32X32_I8", 16, 4),
    f8f6f4("16X16X128", 4, 8, "f8", 0),
    f8f6f4("16X16X128", 4, 4, "f4", 4),
    f8f6f4("32X32X64", 16, 8, "f8", 1),
    f8f6f4("32X32X64", 16, 6, "f6", 2),
    "$vgpr0, $vgpr4 = V_PERMLANE32_SWAP_B32_e32 $vgpr0, $vgpr4, implicit $exec",
]
POOLS = {
    "gfx90a": CDNA + MATRIX,
    "gfx942": CDNA + MATRIX + MATRIX_942 + mfma("F32_16X16X8XF32", 4, 2),
    "gfx950": CDNA + MATRIX + MATRIX_942 + MATRIX_950,
    "gfx1030": [
        *RDNA,
        "GLOBAL_ATOMIC_FMAX <v2>, <v1>, 0, 0, implicit $exec",
        "S_DENORM_MODE 0, implicit-def $mode, implicit $mode",
    ],
    "gfx1100": [
        *RDNA,
        "early-clobber <v8> = V_WMMA_F32_16X16X16_F16_twoaddr_w32 8, <v8>, 8, <v8>, 8, <=>, 0, 0, implicit $exec",
    ],
    "gfx1200": [
        *RDNA,
        "early-clobber <v8> = V_WMMA_F32_16X16X16_F16_w32_twoaddr 8, <v4>, 8, <v4>, 8, <=>, 0, 0, implicit $exec",
    ],
}
PADDING = re.compile(r"s_nop (\d+)|s_waitcnt_depctr .*|v_mov_b32_e32 (v\d+), \2(?=\n\tv_permlane)")


def instruction(template, random):
    chosen = []

    def register(found):
        if found[1] == "=":
            return chosen[0]
        file, count = found[1][0], int(found[1][1:])
        first = random.choice((0, 0, 4, 8, 32)) if file == "v" else random.choice((0, 2))
        chosen.append("$" + "_".join(f"{file}gpr{first + n}" for n in range(count)))
        return chosen[-1]

    line = re.sub(r"<(=|[vs]\d+)>", register, template)
    # A move to itself would pass for padding.
    return instruction(template, random) if re.match(r"(\S+) = V_MOV_B32_e32 \1,", line) else line


def padded_by_llc(llc, chip, count, length):
    """Each function's text."""
    random, documents = Random(chip), []
    for number in range(count):
        lines = [instruction(random.choice(POOLS[chip]), random) for _ in range(length)]
        body = "".join(f"    {line}\n" for line in [*lines, "S_ENDPGM 0"])
        documents.append(f"---\nname: k{number}\nbody: |\n  bb.0:\n{body}...\n")
    command = [llc, "-x", "mir", "-mtriple=amdgcn", f"-mcpu={chip}", "-O0", "-o", "-"]
    command += ["-start-before=post-RA-hazard-rec"]
    text = subprocess.check_output(command, input="".join(documents), text=True)
    functions = re.findall(r"(?ms)^k\d+:.*?s_endpgm\n", text)
    assert len(functions) == count
    return [f'.amdgcn_target "{chip}"\n{function}' for function in functions]


def llc_for(chip, tool):
    return tool("llc-22" if chip == "gfx950" else "llc-19")


def function_of(text):
    return read(Source("k.s", text)).functions[0]


def faults(text):
    function = function_of(text)
    return [*certain_faults(function), *unsafe_replays(function)]


@pytest.mark.parametrize("chip", POOLS)
def test_llc_pads_every_hazard_and_nothing_else(tool, chip, count=400, length=3):
    shortened = 0
    for text in padded_by_llc(llc_for(chip, tool), chip, count, length):
        if text.count("mfma") > 2:  # llc overlooks all but the nearest that writes an operand
            continue
        assert not faults(text), text
        for found in PADDING.finditer(text):
            shorter = f"s_nop {int(found[1]) - 1}" if found[1] and int(found[1]) else ""
            broken = text[: found.start()] + shorter + text[found.end() :]
            is_uncertain = close_pairs(function_of(broken)).values() and not faults(broken)
            assert faults(broken) or is_uncertain, broken
            shortened += not is_uncertain
    assert shortened >= (2 if chip.startswith("gfx1") else 100)


@pytest.mark.parametrize("chip", POOLS)
def test_code_without_its_padding_is_mended(tool, chip, count=25):
    mended = 0
    for text in padded_by_llc(llc_for(chip, tool), chip, count, 20):
        bare = PADDING.sub("", text)
        result = ptosched.run(bare, ptosched.Options(sched="on"), name="k.s")
        assert not re.search("check-failed|status=left-alone", result.report("text")), bare
        assert not certain_faults(function_of(result.output)), bare
        mended += bool(faults(bare))
    assert mended
