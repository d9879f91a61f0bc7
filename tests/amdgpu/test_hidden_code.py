"""What the preprocessor and the assembler make of a text, and the reader must not guess."""

import shutil
import subprocess

import pytest

import ptosched
from ptosched.amdgpu.asm.reader import read
from ptosched.ir.source import Source

TARGET = '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n'
KERNEL = """\
.type k,@function
k:
global_load_dword v1, v0, s[4:5]
s_waitcnt vmcnt(0)
{}
global_load_dword v2, v0, s[6:7]
s_waitcnt vmcnt(0)
v_mul_f32 v3, v1, {}
s_endpgm
"""


def kernel(before="", within="", operand="v2"):
    return f"{TARGET}{before}\n{KERNEL.format(within, operand)}"


def run(text, name="k.S", **options):
    return ptosched.run(text, ptosched.Options(sched="on", **options), name=name)


def last_instruction(text):
    return list(read(Source("k.s", TARGET + text + "\n")).functions[-1].instructions())[-1]


HIDDEN = [
    (kernel("", "#ifdef A\nv_add_f32 v1, v1, v1\n#endif"), "under a condition"),
    (kernel("", " # if A /* why\n */\n#else\nv_add_f32 v1, v1, v1\n#endif"), "under a condition"),
    (kernel("", ".ifdef A\nagain:\n.endif"), "under a condition"),
    (kernel("#define W v2", operand="W"), "the macro 'W'"),
    (kernel("/* x */ %:define \\\n W v2", operand="-W"), "the macro 'W'"),
    (kernel("#define v9 v2", operand="v9"), "the macro 'v9'"),
    (kernel("#define R(n) v##n", operand="R(2)"), "the macro 'R'"),
    (kernel("#define COPY(a, b) \\\n v_mov_b32 a, b", "COPY(v4, v1)"), "the macro 'COPY'"),
    (kernel(operand="FROM_D_OPTION"), "'FROM_D_OPTION' is not defined here"),
    (kernel('#include "r.h"', operand="R(2)"), "'R' is not defined here"),
    (kernel('#include "r.h"', "v_copy v4, v1"), "may be an included macro"),
    (kernel("", '#include "step.inc"'), "'#include' may add instructions"),
    (kernel("", "v_add_f32 v1, v1, \\\n v1"), "would join this line"),
    (kernel("", "; C:\\\nv_add_f32 v1, v1, v1"), "would join this line"),
    (kernel("", "; see a/*.h\nv_add_f32 v1, v1, v1\n; */"), "would join this line"),
    (kernel(".macro .twice r\nv_add_f32 \\r, \\r, \\r\n.endm", ".twice v1"), "the macro '.twice'"),
    (kernel('.include "m.inc"', ".twice v1"), "'.twice' may add instructions"),
    (kernel("", ".rep 2\nv_add_f32 v1, v1, v1\n.endr"), "'.rep' may add instructions"),
    (kernel("", ".dc.l 0x02020301"), "'.dc.l' may add instructions"),
    (kernel("", ".p2alignl 4, 0x02020301"), "'.p2alignl' may add instructions"),
    (kernel("", ". = . + 4"), "may add instructions"),
    (kernel("", ".subsection 1\ns_nop 0\n.subsection 0"), "its section changes"),
    (kernel("", ".pushsection .rodata\n.popsection\n.long 0x02020301"), "its section changes"),
    (kernel("high = 3", "v_cmp_lt_u32 s[0:1], high, v1"), "'high' is a symbol and a modifier"),
    (kernel("", "s_nop 16"), "the length of this padding"),
    (kernel("", "s_nop 8/2"), "the length of this padding"),
    (kernel("#if A\nn = 2\n#else\nn = 9\n#endif", operand="v[n]"), "value of 'n' is not known"),
    (kernel('n = 9\n.include "n.inc"', operand="v[n]"), "value of 'n' is not known"),
    (
        kernel("n = 9\n.macro put a\n.set \\a, 2\n.endm\nput n\n.size a, 0", operand="v[n]"),
        "value of 'n' is not known",
    ),
    (kernel(".macro back\ns_branch .Lin\n.endm", ".Lin:"), "may branch to '.Lin'"),
    (kernel() + ".amdhsa_kernel k\n.amdhsa_wavefront_size32 W\n", "wave size is not known"),
]


@pytest.mark.parametrize(("text", "reason"), HIDDEN, ids=range(len(HIDDEN)))
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_function_with_hidden_code_is_left_alone(text, reason, line_end):
    text = text.replace("\n", line_end)
    result = run(text)
    assert result.output == text
    assert "'k' is left as it is" in result.diagnostics[-1] and reason in result.diagnostics[-1]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (kernel("#define UNUSED(a) \\\n v_mov_b32 a, 0\n#if A\n#endif"), "k.S"),
        (kernel('#include "r.h"\n.set n, 2', operand="v[n]"), "k.S"),
        (kernel("/*\n#define v2 v9\n*/"), "k.S"),
        (kernel("", "# if this is zero, so is the product\n# include the tail too"), "k.s"),
        (kernel("", "; /\\"), "k.s"),
        (kernel("; from a/*.h"), "<stdin>"),
        (kernel(".set n, 2", "/* two\n lines */", "v[n]"), "k.S"),
    ],
    ids=range(7),
)
def test_what_hides_nothing_changes_nothing(text, name):
    result = run(text, name)
    assert not result.diagnostics
    assert result.output.count("s_waitcnt") == 1


ENDINGS = ["#if A\ns_endpgm\n#endif", "s_endpgm\n.more", "MORE(1)", "s_setpc_b64 s[8:9]"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_code_that_hidden_code_may_run_into_keeps_its_waits(ending):
    text = (
        f"{TARGET}.macro .more\n.endm\n#define MORE(a)\nk:\nglobal_load_dword v1, v0, s[4:5]\n"
        f"{ending}\ntail:\ns_waitcnt vmcnt(0)\nglobal_store_dword v0, v1, s[4:5]\ns_endpgm\n"
    )
    assert run(text).output == text


def test_a_target_that_a_condition_chooses_must_be_given():
    text = f"#if A\n{TARGET.replace('942', '90a')}#else\n{TARGET}#endif\n{KERNEL.format('', 'v2')}"
    with pytest.raises(ptosched.Error, match=r"k.S:4:1: error: .* pass --mcpu"):
        run(text)
    assert run(text, mcpu="gfx942").output.count("s_waitcnt") == 1


@pytest.mark.parametrize(
    ("triple", "chip"),
    [
        ("amdgpu9.42-amd-amdhsa-unknown-gfx942", "gfx942"),
        ("amdgpu9.0a-amd-amdhsa-unknown-gfx90a:sramecc+:xnack-", "gfx90a"),
        ("amdgpu11.00-amd-amdhsa-unknown-gfx1100", "gfx1100"),
    ],
)
def test_the_chip_is_the_last_part_of_the_target(triple, chip):
    program = read(Source("k.s", f'.amdgcn_target "{triple}"\ns_endpgm\n'))
    assert program.functions[0].target.name == chip


SPELLINGS = {
    "v_mov_b32 v1, v[010]": "v_mov_b32 v1, v8",
    "v_mov_b32 v1, v010": "v_mov_b32 v1, v10",
    "v_mov_b32 v1, v[0x10]": "v_mov_b32 v1, v16",
    "v_mov_b32 v1, v [ 0b11 ]": "v_mov_b32 v1, v3",
    "s_mov_b64 s[010:011], ttmp[010:9]": "s_mov_b64 s[8:9], ttmp[8:9]",
    "global_load_dwordx2 [v2,v3], v0, [s4,s5]": "global_load_dwordx2 v[2:3], v0, s[4:5]",
    'n = 1\n.set "n", 5\nv_mov_b32 v1, v[n]': "v_mov_b32 v1, v5",
    "v_add_f32 v1, - v2, v3": "v_add_f32 v1, -v2, v3",
    "s_waitcnt vmcnt(010)": "s_waitcnt vmcnt(8)",
    "s_waitcnt 010": "s_waitcnt vmcnt(8) expcnt(0) lgkmcnt(0)",
    "s_waitcnt vmcnt(1) vmcnt(3)": "s_waitcnt vmcnt(3)",
    "s_nop 010": "s_nop 8",
    "s_nop 3 -1": "s_nop 2",
    "ds_read_b32 v1, v0 offset:010": "ds_read_b32 v1, v0 offset:8",
    "ds_read_b32 v1, v0 offset:8 -4": "ds_read_b32 v1, v0 offset:4",
    "ds_read_b32 v1, v0 offset:8- 4": "ds_read_b32 v1, v0 offset:4",
    "global_load_dword v1, v0, s[4:5] offset:0xfffffffffffffffc": (
        "global_load_dword v1, v0, s[4:5] offset:-4"
    ),
}


def meaning(text):
    found = last_instruction(text)
    offsets = found.address and found.address.offsets
    return found.traits, found.reads, found.writes, found.counts, found.wait_states, offsets


@pytest.mark.parametrize("spelled", SPELLINGS)
def test_a_spelling_means_what_the_plain_one_does(spelled):
    assert meaning(spelled) == meaning(SPELLINGS[spelled])


@pytest.mark.skipif(not shutil.which("llvm-mc-19"), reason="needs llvm-mc-19")
def test_the_assembler_agrees_on_those_spellings():
    command = ["llvm-mc-19", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", "-o=-"]
    symbols = "n = 5\n"
    spelled, plain = (
        subprocess.check_output(command, input=(symbols + "\n".join(lines) + "\n").encode())
        for lines in (SPELLINGS, SPELLINGS.values())
    )
    assert spelled == plain


def test_two_registers_with_no_comma_are_not_one_operand():
    with pytest.raises(ptosched.Error, match="more than one operand"):
        run(kernel("", "v_cmp_lt_f32 s[0:1], v2 - v3"))
