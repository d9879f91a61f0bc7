"""Pairs of kernels that write the same bytes, and pairs that only look as if they did."""

import pytest
from sync.small import kernel

from ptosched.check.interpreter.compare import (
    Misplaced,
    NotRun,
    OtherResult,
    Reference,
    find_difference,
)
from ptosched.ir.source import Source
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module


def read(text):
    module = Module(Source("k.pto", text))
    return Kernel(module), module.functions[0]


def difference(old, new):
    found = find_difference(*read(old), *read(new))
    return found and type(found)


LOAD, STORE = "pto.tload ins($in) outs(${})\n", "pto.tstore ins(${}) outs($out)\n"
SUM = (
    LOAD.format("a")
    + "pto.texp ins($a) outs($b)\npto.tadd ins($a, $b) outs($c)\n"
    + STORE.format("c")
)


@pytest.mark.parametrize(
    ("addresses", "expected"),
    [
        ((4096, 0, 65536), None),
        ((0, 512, 4096), Misplaced),
        ((0, 1024, 188416 - 512), Misplaced),
        ((0, 1024, 2064), Misplaced),
    ],
)
def test_tiles_may_move_to_any_legal_place(addresses, expected):
    moved = kernel(SUM, **{name: ("f", at) for name, at in zip("abc", addresses, strict=True)})
    assert difference(kernel(SUM, a="f", b="f", c="f"), moved) is expected


def test_a_tile_may_not_move_onto_one_that_is_still_needed():
    body = LOAD.format("a") + "pto.texpands ins($k) outs($b)\n" + STORE.format("a")
    assert difference(kernel(body, a="f", b="f"), kernel(body, a="f", b=("f", 992))) is OtherResult


def test_two_names_for_the_same_bytes_must_move_together():
    body = LOAD.format("a") + STORE.format("b")
    half = "vec, 2x64xf32"
    old = kernel(body, a=("f", 0), b=(half, 512))
    assert difference(old, kernel(body, a=("f", 2048), b=(half, 2560))) is None
    assert difference(old, kernel(body, a=("f", 2048), b=(half, 2048))) is OtherResult


def test_bytes_that_nothing_wrote_must_stay_where_they_are():
    assert difference(*(kernel(STORE.format("a"), a=("f", at)) for at in (0, 1024))) is OtherResult


def test_a_partial_load_keeps_the_fill_around_it():
    body = "pto.texpands ins($k) outs($a)\n" + LOAD.format("part") + STORE.format("a")
    part = "vec, 4x64xf32, valid=3x20"
    old = kernel(body, a=("f", 0), part=(part, 0))
    assert difference(old, kernel(body, a=("f", 1024), part=(part, 1024))) is None
    assert difference(old, old.replace("pto.texpands", "// ")) is OtherResult


def test_scratch_holds_nothing_but_spoils_what_lies_there():
    body = LOAD.format("a") + "pto.trowsum ins($a, $t) outs($s)\n" + STORE.format("s")
    old = kernel(body, a="f", t="f", s="col")
    assert difference(old, kernel(body, a="f", t=("f", 65536), s="col")) is None
    kept = LOAD.format("b") + body + STORE.format("b")
    tiles = {"a": "f", "s": "col", "b": ("f", 65536)}
    assert difference(*(kernel(kept, **tiles, t=("f", at)) for at in (32768, 65536))) is OtherResult


def test_a_load_may_not_pass_a_store_to_its_bytes_nor_a_wait_for_another_core():
    fill, read_back = "pto.texpands ins($k) outs($a)\n", "pto.tload ins($out) outs($b)\n"
    use = "pto.tstore ins($b) outs($in)"
    for between in (STORE.format("a"), "pto.sync.wait <PIPE_MTE2>, 0\n", "pto.comm.twait($in)\n"):
        old = kernel(fill + between + read_back + use, a="f", b="f")
        assert (
            difference(old, kernel(fill + read_back + between + use, a="f", b="f")) is OtherResult
        )
    orders = LOAD.format("b") + fill, fill + LOAD.format("b")
    assert difference(*(kernel(o + STORE.format("b"), a="f", b="f") for o in orders)) is None


def test_a_slot_may_not_be_read_after_its_free_and_its_ring_is_taken():
    start = """%base = arith.constant 4096 : i32
        %fifo = pto.initialize_l2l_pipe {dir_mask = 1, slot_size = 1024, slot_num = 2} (%base : i32) -> !pto.pipe
        pto.tpop($x, $fifo)\n"""  # noqa: E501
    use, free = "pto.tabs ins($x) outs($a)\n", "pto.tfree($fifo)\n"

    def version(middle, at=0):
        return kernel(start + middle + STORE.format("a"), "a5", x=("f", None), a=("f", at))

    assert difference(version(use + free), version(free + use)) is OtherResult
    assert difference(version(use + free), version(use + free, 5120)) is Misplaced
    assert difference(version(use + free), version(use + free, 6144)) is None


TILE = "!pto.tile_buf<vec, 4x64xf32>"
VIEW = "!pto.partition_tensor_view<4x64xf32>"


def streamed(slots, lookahead):
    """Copies %n windows, through so many slots; with `lookahead`, each load is a trip early."""

    def at(name, trip, pointer):
        return f"""
            %{name}_slot = arith.remui {trip}, %c{slots} : index
            %{name}_byte = arith.muli %{name}_slot, %size : index
            %{name}_at = arith.index_cast %{name}_byte : index to i64
            %{name} = pto.alloc_tile addr = %{name}_at : {TILE}
            %{name}_row = arith.muli {trip}, %size : index
            %{name}_view = pto.partition_view {pointer}, offsets = [%{name}_row, %c0], sizes = [%c3, %c3] : !pto.tensor_view<?x?xf32> -> {VIEW}
        """.strip()  # noqa: E501

    def load(name, trip):
        return (
            f"{at(name, trip, '%in')}\npto.tload ins(%{name}_view : {VIEW}) outs(%{name} : {TILE})"
        )

    first = load("first", "%c0") if lookahead else ""
    return kernel(f"""
        %size = arith.constant 1024 : index
        {first}
        scf.for %j = %c0 to %n step %c1 {{
        %next = arith.addi %j, %c{int(lookahead)} : index
        {load("x", "%next")}
        {at("y", "%j", "%out")}
        pto.tstore ins(%y : {TILE}) outs(%y_view : {VIEW})
        }}""")


def test_loads_may_run_a_trip_ahead_for_any_count_if_they_have_two_slots():
    assert difference(streamed(1, False), streamed(2, True)) is None
    assert difference(streamed(1, False), streamed(1, True)) is OtherResult


@pytest.mark.parametrize("limit", ["%c2", "%big", "%never"])
def test_each_arm_of_a_branch_is_run(limit):
    body = f"""
        %big = arith.constant 5000 : index
        %never = arith.addi %n, %c1 : index
        %is = arith.cmpi eq, %n, {limit} : index
        scf.if %is {{
        pto.texp ins($a) outs($a)
        }}
        {STORE.format("a")}"""
    assert (
        difference(kernel(body, a="f"), kernel(body.replace("texp", "tabs"), a="f")) is OtherResult
    )


def test_what_cannot_be_run_is_not_called_the_same():
    text = kernel("test.twice {\npto.texp ins($a) outs($a)\n}\n" + STORE.format("a"), a="f")
    assert difference(text, text) is NotRun


def test_long_loops_are_cut_short_alike():
    body = f"%far = arith.constant 1000000 : index\nscf.for %j = %c0 to %far step %c1 {{\n{SUM}}}"
    old = kernel(body, a="f", b="f", c="f")
    assert difference(old, kernel(body, c="f", b="f", a="f")) is None
    assert difference(old, old.replace("tadd", "tsub")) is OtherResult


V, M, P = "!pto.vreg<64xf32>", "!pto.mask<b32>", "!pto.ptr<f32, ub>"


def vector(*loops, count="%count"):
    """Each loop is a list of statements, run over `count` elements; buffers are 1 KiB apart."""
    lines = [f"%{name} = pto.castptr %i{n * 1024} : i64 -> {P}" for n, name in enumerate("abc")]
    lines += ["%w = arith.constant 64 : index", "%c100 = arith.constant 100 : i32"]
    lines += ["%most = arith.constant 200 : i32", "%count = arith.minui %given, %most : i32"]
    lines += [f"%end = arith.index_cast {count} : i32 to index", "pto.vecscope {"]
    for number, statements in enumerate(loops):
        lines.append(
            f"%r{number} = scf.for %j = %c0 to %end step %w iter_args(%left = {count}) -> (i32) {{"
        )
        lines.append(f"%m, %rest = pto.plt_b32 %left : i32 -> {M}, i32")
        for target, name, source in map(str.split, statements):
            if name == "load":
                lines.append(f"%{target} = pto.vlds %{source}[%j] : {P} -> {V}")
            elif name == "store":
                lines.append(f"pto.vsts %{source}, %{target}[%j], %m : {V}, {P}, {M}")
            else:
                lines.append(f"%{target} = pto.{name} %{source}, %m : {V}, {M} -> {V}")
        lines += ["scf.yield %rest : i32", "}"]
    lines += ["}", "pto.mte_ub_gm %c, %gm, %i1024 nburst(%i1, %i0, %i0)"]
    return kernel("\n".join(lines), "a5", arguments=", %gm: !pto.ptr<f32, gm>, %given: i32")


FIRST, SECOND = ["x load a", "y vexp x", "b store y"], ["p load b", "q vabs p", "c store q"]
FORWARDED = ["x load a", "y vexp x", "q vabs y", "c store q"]


def test_loops_may_fuse_and_values_may_stay_in_registers():
    assert difference(vector(FIRST, SECOND), vector(FIRST + SECOND)) is None
    assert difference(vector(FIRST, SECOND), vector(FORWARDED)) is None
    assert difference(vector(FIRST, SECOND), vector(SECOND + FIRST)) is OtherResult


def test_a_store_may_not_be_dropped_if_a_caller_can_read_it():
    old, new = (
        vector(*loops).replace("%given: i32", f"%given: i32, %local: {P}")
        for loops in ([FIRST, SECOND], [FORWARDED])
    )
    assert difference(old, new) is OtherResult


def test_a_mask_may_be_folded_only_where_there_is_no_tail():
    def full(text):
        return text.replace("%m, %rest", f'%m = pto.pset_b32 "PAT_ALL" : {M}\n%unused, %rest')

    assert difference(vector(FORWARDED), full(vector(FORWARDED))) is OtherResult
    tail = vector(FORWARDED, count="%c100")
    assert difference(tail, full(tail)) is OtherResult
    whole = tail.replace("constant 100", "constant 128")
    assert difference(whole, full(whole)) is None


def test_lanes_are_followed_through_packing_and_conversion():
    half, narrow = "!pto.vreg<128xf16>", "!pto.ptr<f16, ub>"
    start = f"""
        %a = pto.castptr %i0 : i64 -> {P}
        %h = pto.castptr %i1024 : i64 -> {narrow}
        pto.vecscope {{
        %m = pto.pset_b32 "PAT_ALL" : {M}
        %x = pto.vlds %a[%c0] : {P} -> {V}
        %y = pto.vcvt %x, %m {{part = "EVEN"}} : {V}, {M} -> {half}
    """
    through_memory = f"""pto.vsts %y, %h[%c0], %m {{dist = "PK_B32"}} : {half}, {narrow}, {M}
        %z = pto.vlds %h[%c0] {{dist = "UNPK_B16"}} : {narrow} -> {half}"""
    end = f"""
        %v = pto.vcvt %z, %m {{part = "EVEN"}} : {half}, {M} -> {V}
        pto.vsts %v, %a[%c0], %m : {V}, {P}, {M}
        }}
        pto.mte_ub_gm %a, %gm, %i256 nburst(%i1, %i0, %i0)"""
    old, new = (
        kernel(start + middle + end, "a5", arguments=", %gm: !pto.ptr<f32, gm>")
        for middle in (through_memory, f"%z = pto.vbitcast %y : {half} -> {half}")
    )
    assert difference(old, new) is None
    assert difference(old, new.replace('"EVEN"', '"ODD"', 1)) is OtherResult


def test_an_op_computes_from_its_scalars():
    body = "%two = arith.constant 2.0 : f32\npto.texpands ins(%{} : f32) outs($a)\n"
    old, new = (kernel(body.format(name) + STORE.format("a"), a="f") for name in ("k", "two"))
    assert difference(old, new) is OtherResult


def test_an_op_that_adds_to_its_result_reads_it():
    body = LOAD.format("a") + "pto.texpands ins($k) outs($b)\npto.taxpy ins($a, $k) outs($b)\n"
    old = kernel(body + STORE.format("b"), a="f", b="f")
    assert difference(old, old.replace("pto.texpands", "// ")) is OtherResult


def test_a_store_may_not_be_lost():
    fill = "pto.texpands ins($k) outs($a)\n" + STORE.format("a")
    old = kernel(fill + "pto.tstore ins($a) outs($in)", a="f")
    found = find_difference(*read(old), *read(kernel(fill, a="f")))
    assert (type(found), found.op.name, found.is_new) == (OtherResult, "pto.tstore", False)


@pytest.mark.parametrize("number", [0, 3, 7])
def test_a_difference_on_one_input_is_found(number):
    body = f"""%m = arith.constant {number} : index
        %is = arith.cmpi eq, %n, %m : index
        pto.texpands ins($k) outs($a)
        scf.if %is {{\n//\n}}\n{STORE.format("a")}"""
    new = body.replace("//", "pto.tabs ins($a) outs($a)")
    assert difference(kernel(body, a="f"), kernel(new, a="f")) is OtherResult


def test_an_op_that_no_run_reaches_is_not_called_the_same():
    body = f"""%far = arith.constant 999 : index
        %is = arith.cmpi eq, %n, %far : index
        scf.if %is {{\n{LOAD.format("a")}{STORE.format("a")}}}"""
    version = read(kernel(body, a="f"))
    assert type(Reference(*version, forces=False).find_difference(*version)) is NotRun
    assert find_difference(*version, *version) is None
