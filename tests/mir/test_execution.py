"""Code is run before and after it is scheduled, since llc's verifier passes wrong orders."""

# ruff: noqa: E501

from random import Random

import pytest
from mir.blocks import mir, scheduled
from mir.executor import BUFFER_BYTES, LANES, Wave, kernels, outcomes

from ptosched.passes.mir import describe, planning

EXEC = "implicit $exec"
HEADER = """\
machineFunctionInfo:
  isEntryFunction: true
  argumentInfo:
    kernargSegmentPtr: { reg: '$sgpr0_sgpr1' }
    workItemIDX: { reg: '$vgpr0' }
body:"""
POINTERS = {"a": "%2.sub0_sub1", "b": "%2.sub2_sub3", "c": "%2.sub4_sub5"}


def random_kernel(seed):
    """Lanes have 64 bytes each of global memory, and neighbouring words of the LDS."""
    random = Random(seed)
    pick, vectors = random.choice, ["%10", "%11", "%12", "%13", "%14.sub0", "%14.sub1"]

    def result():
        return f"{(name := pick(vectors))}:{'vreg_64' if '.' in name else 'vgpr_32'}"

    def lines():
        one, other, offset = pick(vectors), pick(vectors), 4 * random.randrange(4)
        name = pick("abc")
        place = f"%ir.{name} + {offset}, addrspace 1)"
        pointer, word = POINTERS[name], f"%ir.word + {offset}, addrspace 3)"
        return pick([
            [f"{result()} = GLOBAL_LOAD_DWORD_SADDR {pointer}, %4, {offset}, 0, {EXEC} :: (load (s32) from {place}"],
            [f"%14:vreg_64 = GLOBAL_LOAD_DWORDX2_SADDR {pointer}, %4, {offset}, 0, {EXEC} :: (load (s64) from {place}"],
            [f"GLOBAL_STORE_DWORD_SADDR %4, {one}, {pointer}, {offset}, 0, {EXEC} :: (store (s32) into {place}"],
            [f"GLOBAL_STORE_DWORDX2_SADDR %4, %14, {pointer}, {offset}, 0, {EXEC} :: (store (s64) into {place}"],
            [f"{result()} = DS_READ_B32_gfx9 %5, {offset}, 0, {EXEC} :: (load (s32) from {word}"],
            [f"DS_WRITE_B32_gfx9 %5, {one}, {offset}, 0, {EXEC} :: (store (s32) into {word}"],
            [f"{result()} = V_ADD_U32_e32 {one}, {other}, {EXEC}"],
            [f"{result()} = V_RCP_F32_e32 {one}, implicit $mode, {EXEC}"],
            [f"undef %14.sub0:vreg_64 = V_MOV_B32_e32 {offset}, {EXEC}", "%14.sub1:vreg_64 = COPY %10"],
            [f"%15:vgpr_32 = COPY {one}", "%11:vgpr_32 = COPY %15", f"{result()} = V_XOR_B32_e32 killed %15, {other}, {EXEC}"],
            [f"%6:sreg_32 = S_ADD_I32 %6, {offset}, implicit-def dead $scc"],
            ["S_CMP_LT_U32 %6, 9, implicit-def $scc", "%7:sreg_32 = S_CSELECT_B32 %6, 5, implicit killed $scc", f"{result()} = COPY %7"],
            pick([["S_BARRIER"], [f"$exec_lo = S_MOV_B32 {random.randrange(1, 16)}"]]),
        ])  # fmt: skip

    start = [
        "%3:sgpr_64 = COPY $sgpr0_sgpr1",
        "%2:sgpr_256 = S_LOAD_DWORDX8_IMM %3, 0, 0 :: (invariant load (s256), addrspace 4)",
        f"%4:vgpr_32 = V_LSHLREV_B32_e32 6, $vgpr0, {EXEC}",
        f"%5:vgpr_32 = V_LSHLREV_B32_e32 2, $vgpr0, {EXEC}",
        "%6:sreg_32 = S_MOV_B32 0",
        *(f"%{n}:vgpr_32 = V_ADD_U32_e32 {n}, %4, {EXEC}" for n in range(10, 14)),
        "%14:vreg_64 = IMPLICIT_DEF",
    ]
    text = mir(*start, *(line for _ in range(30) for line in lines())).replace("body:", HEADER)
    word = "%word = getelementptr i32, ptr addrspace(3) @tile, i32 %lane"
    return text.replace("ret void", f"{word}\n    ret void")


def keeps_results(text):
    result = scheduled(text)
    assert result.output != text and not result.diagnostics
    return outcomes(result.output) == outcomes(text)


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed):
    assert keeps_results(random_kernel(seed))


def test_random_programs_in_any_legal_order(any_order, unchecked):
    assert [seed for seed in range(25) if not keeps_results(random_kernel(seed))] == []


@pytest.mark.parametrize(("name", "chip"), [("streams", "gfx942"), ("control", "gfx1030")])
def test_opencl_kernels(compiled, name, chip):
    assert keeps_results(compiled(name, chip))


@pytest.mark.parametrize(
    ("name", "chip"),
    [("streams", "gfx1030"), ("control", "gfx942"), ("arithmetic", "gfx942"), ("tiles", "gfx1030")],
)
def test_opencl_kernels_in_any_legal_order(compiled, any_order, unchecked, name, chip):
    assert keeps_results(compiled(name, chip))


@pytest.mark.parametrize("chip", ["gfx942", "gfx1030"])
def test_the_executor_computes_what_the_source_says(compiled, chip):
    text = compiled("streams", chip)
    waves = {name: Wave(text, name, document) for name, document in kernels(text)}
    wave, space = waves["bytes"], ("GLOBAL", 0)
    for lane in LANES:
        for c in range(3):
            pixel = wave.load(space, 2 * BUFFER_BYTES + lane * 3 + c, 1)
            weight = wave.load(space, 3 * BUFFER_BYTES + 2 * (lane + c * 999), 2)
            assert wave.memory[space, BUFFER_BYTES + lane * 3 + c] == pixel * weight >> 8 & 255
    addresses = [address for wave in waves.values() for address in wave.global_addresses]
    assert all(
        0 < address // BUFFER_BYTES < 4 and address % BUFFER_BYTES < 2**20 for address in addresses
    )


def test_a_pass_that_forgets_memory_changes_results(compiled, any_order, unchecked, monkeypatch):
    monkeypatch.setattr(planning, "memory_edges", lambda *_: ())
    assert not all(keeps_results(random_kernel(seed)) for seed in range(5))
    assert not keeps_results(compiled("streams", "gfx942"))


def test_a_pass_that_forgets_undef_changes_results(any_order, unchecked, monkeypatch):
    whole = describe.Describer._reads_and_writes
    monkeypatch.setattr(
        describe.Describer,
        "_reads_and_writes",
        lambda self, operand: whole(self, operand._replace(flags=operand.flags - {"undef"})),
    )
    assert not all(keeps_results(random_kernel(seed)) for seed in range(25))
