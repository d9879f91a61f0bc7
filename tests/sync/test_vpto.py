"""The bytes that VPTO's copies, products and vector accesses touch."""

import pytest
from sync.small import findings, kernel, said

from ptosched.ir.affine import Affine
from ptosched.ir.source import Source
from ptosched.pto.analysis.pointers import Addresses
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module

SPACES = ("ub", "l1", "l0a", "l0b", "l0c", "bt", "fb")
POINTERS = "".join(f"%{s} = pto.castptr %i4096 : i64 -> !pto.ptr<f16, {s}>\n" for s in SPACES[:4])
POINTERS += "".join(f"%{s} = pto.castptr %i4096 : i64 -> !pto.ptr<f32, {s}>\n" for s in SPACES[4:])
GM = ", %gm: !pto.ptr<f16, gm>"


def touched(lines):
    """For the last op with work: each access's space, its start, and its counts and strides."""
    module = Module(Source("k.pto", kernel(POINTERS + lines, "a5", arguments=GM)))
    known, (function,) = Kernel(module), module.functions
    *_, step = (step for op in function.walk() for step in known.work(op).steps)
    found = []
    for use in step.uses:
        (place,) = Addresses(known, function).touched(use, repeated=False)
        axes = [(n and n.value, stride.value) for n, stride in place.axes if n != Affine(1)]
        found.append((place.space, place.offset.value, *axes))
    return found


def packed(**fields):
    return f"%i{sum(value << int(low[1:]) for low, value in fields.items())}"


NZ_PARA = f"pto.set_mte2_nz_para {packed(b0=1, b16=1, b32=32)} : i64\n"
LOOP3 = "pto.set_loop3_para %i1, %i0 : i64, i64\n"
FRACTALS = ("l1", 4096, (4, 1024), (20, 32), (32, 1))
CASES = {
    "nd2nz": (
        NZ_PARA + "pto.copy_gm_to_cbuf_multi_nd2nz %gm, %l1, %i0, %i512, %i0, %i20, %i64, %i0, %i0",
        [("gm", 0, (20, 512), (128, 1)), FRACTALS],
    ),
    "dn2nz": (
        "pto.mte_gm_l1_frac %gm, %l1, dn2nz, shape(%i20, %i64), src_layout(%i512),"
        " dst_group(%i1, %i1, %i32, %i0), ctrl(%i0, %i0)",
        [("gm", 0, (64, 512), (40, 1)), FRACTALS],
    ),
    "no register": (
        "pto.copy_gm_to_cbuf_multi_nd2nz %gm, %l1, %i0, %i512, %i0, %i20, %i64, %i0, %i0",
        [("gm", 0, (None, 1)), ("l1", 4096, (None, 1))],
    ),
    "operand": (
        "pto.load_cbuf_to_ca %l1, %l0a, %i1, %i2, %i2, %i3, %i4, %i2",
        [("l1", 4096 + 9 * 512, (3, 2048), (1024, 1)), ("l0a", 4096, (3, 1024), (1024, 1))],
    ),
    "transposed": (
        "pto.mte_l1_l0b %l1, %l0b, %i48, %i32, %i0, %i0 {transpose = true}",
        [("l1", 4096, (2, 1536), (1536, 1)), ("l0b", 4096, (3, 1024), (1024, 1))],
    ),
    "scales": (
        "pto.mte_l1_l0a_mx %l1, %l0a, %i32, %i128, %i0, %i0",
        [("l1", 4096, (2, 64), (64, 1)), ("l0a_mx", 256, (2, 64), (64, 1))],
    ),
    "product": (
        f"pto.mad_raw %l0a, %l0b, %l0c, {packed(b0=20, b12=24, b24=8)}",
        [("l0a", 4096, (32 * 64, 1)), ("l0b", 4096, (16 * 64, 1)), ("l0c", 4096, (32 * 64, 1))],
    ),
    "product with scales": (
        "pto.mad_mx %l0a, %l0b, %l0c, %i1, %i32, %i64",
        [
            ("l0a", 4096, (128, 1)),
            ("l0b", 4096, (32 * 128, 1)),
            ("l0c", 4096, (2048, 1)),
            ("l0a_mx", 256, (32, 1)),
            ("l0b_mx", 256, (64, 1)),
        ],
    ),
    "write-back": (
        LOOP3 + f"pto.copy_matrix_cc_to_gm %l0c, %gm, {packed(b4=40, b16=8, b32=100)},"
        f" {packed(b0=16, b43=1)}",
        [("l0c", 4096, (3, 1024), (512, 1)), ("gm", 0, (8, 200), (80, 1))],
    ),
    "columns": (
        "pto.mte_l0c_gm %l0c, %gm, %i8, %i40, %i16, %i100, %i0, %i0, nz2dn(%i1)",
        [("l0c", 4096, (3, 1024), (512, 1)), ("gm", 0, (40, 200), (16, 1))],
    ),
    "bias": (
        "pto.mte_l1_bt %l1, %bt, %i2 nburst(%i1, %i0, %i0)",
        [("l1", 4096, (64, 1)), ("bt", 4096, (128, 1))],
    ),
    "factors": (
        "pto.copy_cbuf_to_fbuf %l1, %fb, %i2, %i1, %i1, %i0",
        [("l1", 4096, (2, 128), (64, 1)), ("fb", 4096, (2, 64), (64, 1))],
    ),
    "fill": ("pto.raw_fill_l1 %l1, %i64, %i0, %i3, %i2, %i1", [("l1", 4160, (3, 96), (64, 1))]),
    "padding": (
        "pto.mte_gm_ub %gm, %ub, %i0, %i40 nburst(%i2, %i40, %i96) pad(%i0)",
        [
            ("gm", 0, (2, 40), (40, 1)),
            ("ub", 4096, (2, 96), (40, 1)),
            ("ub", 4096, (2, 96), (96, 1)),
        ],
    ),
    "padding of one row": (
        "pto.copy_gm_to_ubuf %gm, %ub, %i0, %i1, %i32, %i1, %i2, %i1, %i0, %i0, %i0",
        [("gm", 0, (32, 1)), ("ub", 4096, (32, 1)), ("ub", 4096, (64, 1))],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_copies_and_products(name):
    lines, expected = CASES[name]
    assert touched(lines) == expected


V, M = "!pto.vreg<64xf32>", "!pto.mask<b32>"
UNARY = f": {V}, {M} -> {V}"
MASKS = f"""
    %all = pto.pset_b32 "PAT_ALL" : {M}
    %five = pto.pset_b32 "PAT_VL5" : {M}
    %three, %rest = pto.plt_b32 %i3 : i64 -> {M}, i32
"""


@pytest.mark.parametrize(
    ("users", "length"),
    [
        (f"%y = pto.vdup %x, %all : {V}, {M} -> {V}", 4),
        (f'%y = pto.vdup %x, %all {{position = "HIGHEST"}} : {V}, {M} -> {V}', 256),
        (f"%y = pto.vexp %x, %three {UNARY}", 12),
        (f"%y = pto.vexp %x, %all {UNARY}\n%z = pto.vcadd %y, %five {UNARY}", 20),
        (f"%y = pto.vexp %x, %three {UNARY}\n%z = pto.vcadd %x, %all {UNARY}", 256),
        (f"%y = pto.vsel %x, %x, %three {UNARY}\n%z = pto.vsqz %y, %all {UNARY}", 256),
    ],
)
def test_a_load_counts_the_lanes_that_are_used(users, length):
    load = f"%x = pto.vlds %ub[%c2] : !pto.ptr<f16, ub> -> {V}"
    assert touched(f"{MASKS}\n{load}\n{users}") == [("ub", 4096 + 2 * 4, (length, 1))]


def test_a_store_counts_the_lanes_of_its_mask():
    store = f'pto.vsts %k, %ub[%c2], %five {{dist = "PK_B32"}} : {V}, !pto.ptr<f16, ub>, {M}'
    assert touched(MASKS + store) == [("ub", 4096 + 2 * 2, (10, 1))]


@pytest.mark.parametrize(("count", "races"), [(72, False), (73, True)])
def test_the_tail_of_a_loop_ends_where_its_count_does(count, races):
    body = f"""
        %row = pto.castptr %i0 : i64 -> !pto.ptr<f32, ub>
        %next = pto.castptr %i288 : i64 -> !pto.ptr<f16, ub>
        %count = arith.constant {count} : i32
        %c64 = arith.constant 64 : index
        %c128 = arith.constant 128 : index
        pto.mte_gm_ub %gm, %next, %i0, %i32 nburst(%i1, %i32, %i32)
        pto.vecscope {{
        %end = scf.for %j = %c0 to %c128 step %c64 iter_args(%left = %count) -> (i32) {{
        %mask, %rest = pto.plt_b32 %left : i32 -> {M}, i32
        pto.vsts %k, %row[%j], %mask : {V}, !pto.ptr<f32, ub>, {M}
        scf.yield %rest : i32
        }}
        }}"""
    found = findings(kernel(body, "a5", arguments=GM))
    assert [one[:15] for one in found] == (["error: WAW race"] if races else [])


def test_a_lowered_extract_that_overshoots_is_checked_as_reading_its_matrix():
    load = (
        NZ_PARA
        + "pto.copy_gm_to_cbuf_multi_nd2nz %gm, %l1, %i0, %i512, %i0, %i32, %i64, %i0, %i0\n"
    )
    extract = "pto.load_cbuf_to_ca %l1, %l0a, %i0, %i{}, %i2, %i2, %i2, %i2"
    assert touched(load + extract.format(2))[0] == ("l1", 6144, (2, 1024), (1024, 1))
    assert touched(load + extract.format(32))[0] == ("l1", 4096, (4, 1024), (32, 32), (32, 1))


SIMT = """
func.func @body(%from: !pto.ptr<f16, ub>, %to: !pto.ptr<f16, gm>) attributes {pto.simt_entry} {
  %zero = arith.constant 0 : index
  %x = pto.load %from[%zero] : !pto.ptr<f16, ub> -> f16
  pto.store %x, %to[%zero] : !pto.ptr<f16, gm>, f16
  return
}
func.func @k("""


@pytest.mark.parametrize("call", ["func.call @body", "pto.simt_launch @body<<<%i1, %i1, %i1>>>"])
def test_a_simt_call_reads_and_writes_what_its_body_does(call):
    def with_copy(copy):
        text = kernel(
            f"{POINTERS}{copy}\n{call}(%ub, %gm)",
            "a5",
            arguments=f"{GM}, %other: !pto.ptr<f16, gm>",
        )
        return findings(text.replace("func.func @k(", SIMT))

    assert with_copy("pto.mte_ub_gm %ub, %other, %i32 nburst(%i1, %i32, %i32)") == []
    (found,) = with_copy("pto.mte_gm_ub %other, %ub, %i0, %i32 nburst(%i1, %i32, %i32)")
    assert found.startswith("error: RAW race")


def test_a_pointer_that_went_through_an_integer_keeps_its_buffer():
    body = """
        %address = pto.ptrtoint %gm : !pto.ptr<f16, gm> -> i64
        %moved = arith.addi %address, %i{} : i64
        %again = pto.inttoptr %moved : i64 -> !pto.ptr<f16, gm>
        pto.mte_ub_gm %ub, %gm, %i32 nburst(%i1, %i32, %i32)
        %x = pto.load_scalar %again[%c0] : !pto.ptr<f16, gm> -> f16"""
    near, far = (findings(kernel(POINTERS + body.format(n), "a5", arguments=GM)) for n in (30, 32))
    assert ([one[:15] for one in near], far) == (["error: RAW race"], [])


def test_unscoped_vector_code_that_needs_flags_is_an_error():
    body = f"""{POINTERS}
        pto.mte_gm_ub %gm, %ub, %i0, %i32 nburst(%i1, %i32, %i32)
        %x = pto.vmi.load %ub[%c0] : !pto.ptr<f16, ub> -> !pto.vmi.vreg<64xf16>"""
    assert "@k needs flags" in said(kernel(body, "a5", arguments=GM), insert_sync=True)[0]
    scoped = body.replace("%x =", "pto.vecscope {\n%x =") + "\n}"
    assert said(kernel(scoped, "a5", arguments=GM), insert_sync=True) == []
