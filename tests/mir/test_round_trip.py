"""What llc forgets when it reads MIR back: the kernel must come out right, or the run must fail."""

import re
from pathlib import Path

import pytest
from mir.blocks import scheduled

import ptosched
from tools.mir_compare import run, to_assembly, to_mir

PADDED = (Path(__file__).parents[2] / "examples/mir/user_sgprs.mir").read_text()
UNUSED = ("dispatch-id", "dispatch-ptr", "queue-ptr", "workgroup-id-y", "workgroup-id-z")
KERNEL = """\
target triple = "amdgcn-amd-amdhsa"
@shared = external addrspace(3) global [0 x i32]
declare void @callee()
define amdgpu_kernel void @k(ptr addrspace(1) {flag} %out) {attributes} {{
  {body}
  store i32 %value, ptr addrspace(1) %out
  ret void
}}
"""
STACK = """%slots = alloca [99 x i32], addrspace(5)
  %slot = getelementptr i32, ptr addrspace(5) %slots, i32 %value
  store volatile i32 1, ptr addrspace(5) %slot"""
READS_HIDDEN = """store volatile i32 1, ptr addrspace(3) @shared
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %field = getelementptr i8, ptr addrspace(4) %hidden, i64 {}
  %value = load i32, ptr addrspace(4) %field"""


@pytest.fixture
def llc(tool):
    tool("llc-19")


def kernel(body, unused=(), flag=""):
    attributes = " ".join(f'"amdgpu-no-{name}"' for name in unused)
    return KERNEL.format(body=body, attributes=attributes, flag=flag)


def group_id(axis):
    return f"%value = call i32 @llvm.amdgcn.workgroup.id.{axis}()"


def descriptor(assembly):
    fields = dict(re.findall(r"(?m)^\s*\.amdhsa_(\w+) (.*)", assembly))
    del fields["next_free_sgpr"], fields["next_free_vgpr"]
    return int(fields.pop("user_sgpr_count")), fields


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1102"])
@pytest.mark.parametrize(
    ("axis", "unused", "more"),
    [("x", UNUSED, ""), ("y", UNUSED[::2], ""), ("z", (), ""), ("x", UNUSED, STACK)],
    ids=["x", "y", "z", "stack"],
)
def test_the_id_is_read_where_it_arrives(llc, chip, axis, unused, more):
    ir = kernel(f"{group_id(axis)}\n  {more}", unused)
    result = scheduled(to_mir(ir, chip))
    assembly = to_assembly(result.output, chip)
    count, fields = descriptor(assembly)
    old_count, old_fields = descriptor(run("llc-19", f"-mcpu={chip}", text=ir))
    assert not result.diagnostics
    assert fields == old_fields and count in (old_count, old_count + 1)
    assert re.search(rf"mov_b32(_e32)? v\d+, s{count + 'xyz'.index(axis)}\b", assembly)


def test_a_callee_gets_the_ids_in_the_registers_of_the_calling_convention(llc):
    ir = kernel("call void @callee()\n  %value = add i32 0, 0")
    assembly = to_assembly(scheduled(to_mir(ir, "gfx1100")).output, "gfx1100")
    count, _ = descriptor(assembly)
    values = {f"s{count + index}": axis for index, axis in enumerate("xyz")}
    for result, source in re.findall(r"s_mov_b32 (s\d+), (\w+)", assembly.split("s_swappc")[0]):
        values[result] = values.get(source)
    assert [values["s12"], values["s13"], values["s14"]] == ["x", "y", "z"]


def test_preloaded_arguments_are_refused(llc):
    with pytest.raises(ptosched.Error, match=r"(?s)error: .* user SGPRs .* preload no arguments"):
        scheduled(to_mir(kernel(group_id("x"), flag="inreg"), "gfx942"))


def test_a_read_of_the_size_of_dynamic_lds_is_refused(llc):
    assert not scheduled(to_mir(kernel(READS_HIDDEN.format(12)), "gfx942")).diagnostics
    with pytest.raises(ptosched.Error, match="may read the size of its dynamic LDS"):
        scheduled(to_mir(kernel(READS_HIDDEN.format(120)), "gfx942"))


def test_a_callable_function_for_pal_is_refused(llc):
    ir = 'target triple = "amdgcn--amdpal"\ndefine amdgpu_gfx void @f() {\n  ret void\n}\n'
    with pytest.raises(ptosched.Error, match="user SGPRs for PAL"):
        scheduled(to_mir(ir, "gfx1030"))


def test_a_chip_that_llvm_19_lacks_is_refused():
    with pytest.raises(ptosched.Error, match="has no gfx950; schedule the assembly"):
        scheduled(PADDED.replace("gfx1100", "gfx950"))


def test_padding_is_added_once():
    once = scheduled(PADDED).output
    assert "COPY $sgpr16" in once and "$sgpr15" not in once.partition("body:")[2]
    assert scheduled(once).output.count("# padding") == once.count("# padding") == 6
    assert scheduled(PADDED.replace("\n", "\r\n")).output == once.replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("%1:vgpr_32 = COPY $sgpr15", "$sgpr16 = S_MOV_B32 0\n    %1:vgpr_32 = COPY $sgpr15"),
        ("S_ENDPGM 0", "S_BRANCH %bb.1\n  bb.1:\n    liveins: $sgpr15\n    S_ENDPGM 0"),
        ("S_ENDPGM 0", "S_BRANCH %bb.0"),
    ],
)
def test_an_id_that_cannot_move_is_refused(old, new):
    with pytest.raises(ptosched.Error, match="2 user SGPRs instead of 15"):
        scheduled(PADDED.replace(old, new))


def test_an_analysis_changes_nothing_and_warns():
    result = ptosched.run(PADDED, ptosched.Options(sched="analyze"), name="k.mir")
    assert result.output == PADDED
    assert re.search(r"(?s)^k.mir:18:27: warning: .*--sched=on mends this", result.diagnostics[0])
