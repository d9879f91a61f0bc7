"""Fusion of lowered code: what it does, what stops it, and that its checks bite."""

import json

import pytest
from vector.lowered import Tiles, flag, function, random_kernel, scope, stored_words

import ptosched
from ptosched.ir.source import Source
from ptosched.passes.vector.cleanup import regrouped_reductions
from ptosched.passes.vector.describe import Describer
from ptosched.passes.vector.fusion import barriers, forwarding, scopes
from ptosched.passes.vector.schedule import MODELS
from ptosched.pto.syntax.module import Module
from ptosched.sched.model_file import load_model
from ptosched.sched.search import Budget

TILES = Tiles(16, 128)
WIDE = Tiles(4, 1024)
CHAIN = WIDE.kernel(scope(WIDE.exp("b", "a"), WIDE.add("c", "b", "a"), WIDE.add("d", "c", "c")))


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(
        Budget, "__init__", lambda self, work, effort=1: vars(self).update(work=0, effort=1)
    )


class Run:
    def __init__(self, text, **options):
        result = ptosched.run(text, ptosched.Options(**{"sched": "on", **options}))
        self.output, self.diagnostics = result.output, "\n".join(result.diagnostics)
        sections = json.loads(result.report("json"))["sections"]
        report = next(one for one in sections if one["kind"] == "schedule")["functions"][0]
        self.said = "\n".join(rewrite["description"] for rewrite in report["rewrites"])
        self.cycles = [sum(s[k]["cycles"] for s in report["scopes"]) for k in ("before", "after")]

    def count(self, *names):
        return tuple(self.output.count(name) for name in names)


def fused(text, **options):
    run = Run(text, **options)
    assert "failed the check" not in run.diagnostics
    assert "does not accept" not in run.said
    return run


def findings(text):
    try:
        said = ptosched.run(text, ptosched.Options(check_sync=True)).diagnostics
    except ptosched.Error as error:
        said = error.diagnostics
    return [message for message in said if ": remark: " not in message]


def test_a_chain_becomes_one_flat_loop_with_no_counted_mask():
    run = fused(CHAIN)
    assert run.count("scf.for", "pto.vlds", "pto.vsts", "plt_", "mem_bar") == (1, 1, 1, 0, 0)
    assert run.cycles[1] < run.cycles[0]
    assert stored_words(run.output, 0) == stored_words(CHAIN, 0)
    assert findings(CHAIN) and not findings(run.output)


def test_no_fuse_leaves_the_loops_apart():
    assert fused(CHAIN, fuse=False).count("scf.for") == (6,)


def test_analyze_says_what_on_would_do():
    analyzed, applied = fused(CHAIN, sched="analyze"), fused(CHAIN)
    assert analyzed.output == CHAIN
    assert (analyzed.said, analyzed.cycles) == (applied.said, applied.cycles)
    assert "fuses" in analyzed.said


LIGHT = scope(*[TILES.add("b", "a", "a")] * 2, TILES.add("c", "b", "a"), TILES.add("d", "c", "c"))
COPY_OF_B = flag("V", "MTE3", 1) + TILES.store("b") + "pto.barrier <PIPE_MTE3>\n"


@pytest.mark.parametrize(
    ("text", "stores"),
    [
        pytest.param(TILES.kernel(LIGHT), 1, id="no one"),
        pytest.param(TILES.kernel(LIGHT, COPY_OF_B), 2, id="a copy"),
        pytest.param(function(LIGHT), 3, id="the caller"),
        pytest.param(TILES.kernel(LIGHT, '"other.op"() : () -> ()\n'), 3, id="an unknown op"),
        pytest.param(TILES.kernel(LIGHT, "pto.sync.set <PIPE_V>, 0\n"), 3, id="another core"),
    ],
)
def test_a_store_stays_if_anyone_may_read_it(text, stores):
    run = fused(text)
    assert "fuses" in run.said
    assert run.count("pto.vsts") == (stores,)


def test_a_store_stays_for_the_next_trip_of_a_loop_around_it():
    body = scope(TILES.add("b", "b", "a"), TILES.add("c", "b", "a"), TILES.add("d", "c", "c"))
    text = TILES.kernel(f"scf.for %t = %k0 to %count step %k1 {{\n{body}}}\n")
    output = fused(text).output
    assert output.count("pto.vsts") == 2
    assert stored_words(output, 3) == stored_words(text, 3)


def test_scopes_join_over_flags_and_a_copy_that_waits_for_one_follows_it():
    small = Tiles(1, 128)
    first, second = scope(small.exp("b", "a")), scope(small.add("d", "b", "a"))
    between = flag("V", "MTE3", 1) + small.store("b") + "pto.barrier <PIPE_MTE3>\n"
    text = small.kernel(first, between, second)
    output = fused(text).output
    assert output.count("pto.vecscope") == 1
    assert output.index("pto.vecscope") < output.index("<EVENT_ID1>") < output.index("ubuf_to_gm")
    assert stored_words(output, 0) == stored_words(text, 0)
    assert not findings(output)


def test_scopes_stay_apart_if_the_second_waits_for_the_first():
    reload = flag("V", "MTE2") + TILES.load("a") + flag("MTE2", "V", 1)
    run = fused(TILES.kernel(scope(TILES.exp("b", "a")), reload, scope(TILES.add("d", "a", "b"))))
    assert run.count("pto.vecscope") == (2,)
    assert "waits for the scope before it" in run.said


@pytest.mark.parametrize(("orders_a_copy", "scopes_left"), [(False, 1), (True, 2)])
def test_a_scope_passes_a_barrier_only_if_the_race_check_agrees(orders_a_copy, scopes_left):
    first, second = scope(TILES.add("b", "a", "a")), scope(TILES.add("d", "b", "a"))
    copy = TILES.store("b") + "pto.barrier <PIPE_MTE3>\n" if orders_a_copy else ""
    text = TILES.kernel(first, "pto.barrier <PIPE_ALL>\n", second, copy)
    output = fused(text).output
    assert output.count("pto.vecscope") == scopes_left
    assert not findings(output)


def test_accesses_that_separate_scopes_kept_in_order_get_a_barrier():
    first = scope(TILES.add("b", "a", "a"), TILES.add("b", "b", "a"))
    run = fused(TILES.kernel(first, scope(TILES.add_first_row("d", "b", "b"))))
    assert run.count("pto.vecscope", 'pto.mem_bar "VST_VLD"') == (1, 1)
    assert "must wait for the store" in run.said
    assert not findings(run.output)


def test_code_with_barriers_is_fused_and_keeps_those_that_it_needs():
    ops = TILES.add("b", "a", "a"), TILES.add("c", "b", "a"), Tiles(1, 576).narrow("c", "c")
    text = ptosched.run(
        TILES.kernel(scope(*ops), result="c"), ptosched.Options(insert_sync=True)
    ).output
    assert not findings(text)
    run = fused(text)
    assert "fuses" in run.said
    assert not findings(run.output)


def test_a_row_stays_in_registers_through_a_reduction_that_ptoas_cannot_regroup():
    tiles = Tiles(16, 192)
    ops = tiles.exp("b", "a"), tiles.sum_rows("s", "b"), tiles.scale_rows("d", "b", "s")
    text = tiles.kernel(scope(*ops))
    run = fused(text, unroll=True)
    assert "fuses" in run.said
    assert stored_words(run.output, 0) == stored_words(text, 0)
    assert most_regrouped(run.output) == 0


def most_regrouped(text):
    module = Module(Source("k.pto", text))
    return regrouped_reductions(Describer(module, load_model("a5", MODELS)), module.functions[0])


def test_unrolling_brings_no_reductions_together():
    tiles = Tiles(1, 1024)
    run = fused(tiles.kernel(scope(tiles.sum_rows("d", "a"))), unroll=True)
    assert "ptoas would regroup" in run.said
    assert most_regrouped(run.output) == 0


def test_a_value_stays_in_its_register_through_packing_and_unpacking():
    ops = TILES.narrow("b", "a"), TILES.widen("c", "b"), TILES.add("d", "c", "a")
    assert fused(TILES.kernel(scope(*ops))).count("PK_B32", "UNPK_B16", "pto.vcvt") == (0, 0, 2)


def test_loops_with_a_run_time_tail_share_one_count():
    tiles = Tiles(4, 1024, valid="%count")
    text = tiles.kernel(
        scope(tiles.add("b", "a", "a"), tiles.add("c", "b", "a"), tiles.add("d", "c", "b"))
    )
    run = fused(text)
    assert run.count("plt_b32", "pto.vsts") == (1, 1)
    for count in (0, 1, 64, 100, 1024):
        assert stored_words(run.output, count) == stored_words(text, count)


def test_stores_under_a_computed_mask_both_stay():
    start = """%all = pto.pset_b32 "PAT_ALL" : $M
%x = pto.vlds %a[%k0] : $P -> $V
%y = pto.vexp %x, %all : $V, $M -> $V
%m = pto.vcmp %x, %y, %all, "lt" : $V, $V, $M -> $M
"""
    stores = (f"pto.vsts {value}, %d[%k0], %m : $V, $P, $M\n" for value in ("%x", "%y"))
    assert fused(Tiles(1, 64).kernel(scope(start, *stores))).count("pto.vsts") == (2,)


def test_a_narrower_store_is_not_forwarded():
    wide, narrow = Tiles(1, 64), Tiles(1, 40)
    text = wide.kernel(scope(narrow.exp("b", "a")), scope(wide.exp("d", "b")))
    assert stored_words(fused(text).output, 0) == stored_words(text, 0)


@pytest.mark.parametrize(("other_writer", "leaves"), [("", True), (TILES.load("d"), False)])
def test_a_fill_leaves_the_loop_if_its_bytes_are_its_own(other_writer, leaves):
    trip = (
        scope(TILES.fill("d")) + flag("V", "MTE3") + TILES.store("d") + "pto.barrier <PIPE_ALL>\n"
    )
    trip += f"{other_writer}pto.barrier <PIPE_ALL>\n"
    output = fused(function(f"scf.for %t = %k0 to %count step %k1 {{\n{trip}}}\n")).output
    assert (output.index("pto.vecscope") < output.index("scf.for %t")) == leaves


def test_comments_in_a_fused_scope_are_kept():
    assert "// the sum" in fused(CHAIN.replace("%z = pto.vadd", "// the sum\n%z = pto.vadd")).output


def test_the_interpreter_stops_a_wrong_forwarding(monkeypatch):
    monkeypatch.setattr(forwarding, "covers", lambda have, wanted: True)
    wide, narrow = Tiles(1, 64), Tiles(1, 40)
    text = wide.kernel(scope(narrow.exp("b", "a")), scope(wide.exp("d", "b")))
    run = Run(text)
    assert "@kernel is not fused: the result failed the check" in run.diagnostics
    assert run.count("pto.vecscope") == (2,)


def test_the_interpreter_stops_the_loss_of_a_store_that_is_read(monkeypatch):
    monkeypatch.setattr(scopes.Function, "live_after", lambda self, chain: 0)
    assert "failed the check" in Run(CHAIN).diagnostics


def test_the_race_check_stops_a_missing_barrier(monkeypatch):
    monkeypatch.setattr(barriers, "weakest_kinds", lambda orderings: [])
    text = TILES.kernel(scope(TILES.add("b", "a", "a")), scope(TILES.add_first_row("d", "b", "b")))
    assert Run(text).count("pto.vecscope") == (2,)


@pytest.mark.parametrize("seed", range(12))
def test_random_kernels_store_the_same_words(seed):
    text = random_kernel(seed)
    run = fused(text)
    assert run.cycles[1] <= run.cycles[0]
    for count in (0, 3, 70) if "%count" in text.partition("{\n%")[2] else (0,):
        assert stored_words(run.output, count) == stored_words(text, count)
