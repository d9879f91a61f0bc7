"""The wait and hazard rules, against what llc inserts."""

import re
import subprocess

import pytest

import ptosched
from ptosched.amdgpu.asm.reader import read
from ptosched.check.asm.inflight import check_waits
from ptosched.check.asm.spacing import certain_faults, unsafe_replays
from ptosched.ir.source import Source
from ptosched.passes.asm.bundles import bundles_of
from ptosched.passes.asm.hazards import Hazards
from ptosched.passes.asm.obligations import Obligations
from ptosched.passes.asm.waits import insert_waits

CHIPS = ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200")
SPACES = {"global": 1, "lds": 3, "scalar": 4, "flat": 0}


def compiled(tool, chip, module):
    options = "-enable-misched=0", "-enable-post-misched=0", "-pre-RA-sched=source"
    command = [tool("llc-19"), "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}", *options]
    return subprocess.check_output(command, input=module, text=True)


def sequence(name, steps):
    """Accesses in this order, and then a read of the first one's result."""
    body, uses = [], []
    for number, step in enumerate(steps):
        space, _, action = step.partition("-")
        pointer, kind = f"ptr addrspace({SPACES[space]})", "s" if space == "scalar" else "v"
        body.append(f'%p{number} = call {pointer} asm sideeffect "", "={kind}"()')
        if action == "store":
            body.append(f"store i32 7, {pointer} %p{number}")
        elif action == "atomic":
            order = 'syncscope("wavefront") monotonic'
            body.append(f"%v{number} = atomicrmw add {pointer} %p{number}, i32 1 {order}")
        else:
            body.append(f"%v{number} = load i32, {pointer} %p{number}")
        if action != "store":
            uses.append(f'call void asm sideeffect "v_mov_b32 v99, $0", "{kind}"(i32 %v{number})')
    lines = "\n".join([*body[::2], *body[1::2], *uses])
    return f"define amdgpu_kernel void @{name}() {{\n{lines}\nret void\n}}\n"


SEQUENCES = [
    "global global global",
    "global global-store",
    "global global-atomic",
    "lds lds lds",
    "lds lds-store",
    "scalar scalar",
    "lds scalar lds",
    "global lds global lds",
    "flat global",
    "global flat",
    " ".join(["global"] * 66),
    " ".join(["lds"] * 18),
]


def waits_before_each_read(instructions):
    found, counts = [], {}
    for instruction in instructions:
        counts |= instruction.counts
        if "v99" in instruction.writes:
            found, counts = [*found, counts], {}
    return found


@pytest.mark.parametrize("chip", CHIPS)
def test_the_waits_are_those_that_llc_inserts(tool, chip):
    module = "".join(sequence(f"k{n}", steps.split()) for n, steps in enumerate(SEQUENCES))
    functions = read(Source("k.s", compiled(tool, chip, module))).functions
    for steps, function in zip(SEQUENCES, functions, strict=True):
        waits = {i for i in function.instructions() if "wait" in i.traits}
        bare = {block: bundles_of(block, waits, ()) for block in function.blocks}
        code = insert_waits(function, Obligations(), bare).values()
        ours = (i for units in code for unit in units for i in unit.instructions)
        theirs = waits_before_each_read(function.instructions())
        assert waits_before_each_read(ours) == theirs and theirs[0], steps
        assert not check_waits(function).missing


def kernel(name, body, result="i32"):
    return (
        f"define amdgpu_kernel void @{name}(ptr addrspace(1) %base) {{\n"
        "%id = call i32 @llvm.amdgcn.workitem.id.x()\n"
        "%p = getelementptr <4 x i32>, ptr addrspace(1) %base, i32 %id\n"
        "%x = load i32, ptr addrspace(1) %p\n%y = add i32 %x, %id\n%f = bitcast i32 %y to float\n"
        f"{body}\nstore {result} %r, ptr addrspace(1) %p\nret void\n}}\n"
    )


HAZARDS = {
    "select": ("%c = icmp ult i32 %y, 9\n%r = select i1 %c, i32 %x, i32 %id",),
    "first_lane": ("%r = call i32 @llvm.amdgcn.readfirstlane(i32 %y)",),
    "lane": (
        "%l = call i32 @llvm.amdgcn.readfirstlane(i32 %x)\n"
        "%r = call i32 @llvm.amdgcn.readlane(i32 %y, i32 %l)",
    ),
    "dpp": (
        "%r = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %y, i32 273, i32 15, i32 15, i1 1)",
    ),
    "trans": ("%t = call float @llvm.amdgcn.rcp.f32(float %f)\n%r = fadd float %t, %f", "float"),
    "divide": ("%r = fdiv float 3.0, %f", "float"),
    "fmas": (
        "%c = icmp eq i32 %y, 0\n"
        "%r = call float @llvm.amdgcn.div.fmas.f32(float %f, float %f, float %f, i1 %c)",
        "float",
    ),
    "wide_store": (
        "%v = insertelement <4 x i32> zeroinitializer, i32 %y, i32 0\n"
        "%q = getelementptr i8, ptr addrspace(1) %p, i32 64\n"
        "store <4 x i32> %v, ptr addrspace(1) %q\n%r = mul i32 %y, 77",
    ),
}
MFMA = (
    "%h = insertelement <2 x i32> zeroinitializer, i32 %y, i32 0\n"
    "%a = bitcast <2 x i32> %h to <4 x half>\n"
    "%r = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %a, <4 x half> %a,"
    " <4 x float> zeroinitializer, i32 0, i32 0, i32 0)",
    "<4 x float>",
)


def faults(text):
    functions = read(Source("k.s", text)).functions
    return [f for fn in functions for f in (*certain_faults(fn), *unsafe_replays(fn))]


@pytest.mark.parametrize(("chip", "paddings"), [("gfx90a", 4), ("gfx942", 8), ("gfx1100", 2)])
def test_llc_pads_just_what_the_rules_ask(tool, chip, paddings):
    """Its code has no hazard, and has one as soon as any padding is a wait state shorter."""
    kernels = HAZARDS | ({"mfma": MFMA} if chip.startswith("gfx9") else {})
    text = compiled(tool, chip, "".join(kernel(name, *parts) for name, parts in kernels.items()))
    assert not faults(text)
    padding = list(re.finditer(r"s_nop (\d)(?!\n\ts_sendmsg)|s_waitcnt_depctr 0xfff", text))
    for found in padding:
        shorter = f"s_nop {int(found[1]) - 1}" if found[1] and int(found[1]) else ""
        assert faults(text[: found.start()] + shorter + text[found.end() :]), found
    assert len(padding) >= paddings
    for function in read(Source("k.s", text)).functions if chip.startswith("gfx9") else ():
        assert Hazards(function).explained == {
            i for i in function.instructions() if "nop" in i.traits
        }


def test_llvm_code_in_the_corpus_has_no_fault_and_still_assembles(corpus, tool):
    paths = sorted(corpus.glob("amdgpu/asm/llvm--*.s"))[::3]
    for path in paths:
        result = ptosched.run(path.read_text(), ptosched.Options(sched="on"), name=path.name)
        assert not result.diagnostics, path
        command = [tool("llvm-mc-19"), "-triple=amdgcn-amd-amdhsa", f"-mcpu={path.suffixes[0][1:]}"]
        subprocess.run(command, input=result.output, text=True, check=True, capture_output=True)
    assert paths
