"""Tile ops do what the device's library does with them."""

import json
import re

import pytest
from sync.small import NZ, findings, inserted, kernel, said

import ptosched
from ptosched.pto.dialect.optable import op_table
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.forms import CONDITIONS

ON_CHIP = "%fifo = pto.initialize_l2l_pipe {dir_mask = 1, slot_num = 4} (%i0 : i64) -> !pto.pipe"
IN_GM = (
    "%fifo = pto.initialize_l2g2l_pipe {dir_mask = 1, local_slot_num = 2} (%i0 : i64) -> !pto.pipe"
)
POP, FREE = "pto.tpop(${}, $fifo)", "pto.tfree($fifo)"


def test_every_tile_op_has_an_entry_with_a_source():
    tile_ops = {name for name, facts in op_table().items() if facts.level == "tile"}
    assert tile_ops <= set(pipetable.rules())
    entries = [
        r
        for table in (pipetable.rules(), pipetable.flag_rules())
        for own in table.values()
        for r in own
    ]
    assert all(re.search(r"\.(hpp|td|md|cpp)|npu/|comm/", entry.source) for entry in entries)
    assert {entry.match.when for entry in entries} - {""} == set(CONDITIONS)


def test_the_table_has_every_flag_and_scratch_of_the_reference(corpus):
    listed = json.loads((corpus.parent / "reference/pto-library.json").read_text())["ops"]
    for name, targets in listed.items():
        for target, entry in zip(("a3", "a5"), (targets["a2a3"], targets["a5"]), strict=True):
            if not entry or entry["flags"] == "unknown":
                continue
            own = [
                r for r in pipetable.flag_rules().get(name, ()) if r.match.target in ("", target)
            ]
            routes = {w for r in own for w in (*r.before, *r.inside, *r.after, *r.per_tile)}
            wanted = {route.replace("->", " ") for f in entry["flags"] for route in f["routes"]}
            assert routes == wanted, (name, target)
            rules = [r for r in pipetable.rules().get(name, ()) if r.match.target in ("", target)]
            assert any(r.hidden_scratch for r in rules) == bool(entry["hidden_scratch"])


@pytest.mark.parametrize(
    "move", ["tmov ins($a)", "textract ins($a, $n, $n)", "tinsert ins($a, $n, $n)"]
)
def test_moves_from_ub_to_l1_run_on_mte3(move):
    text = kernel(f"pto.tabs ins($a) outs($a)\npto.{move} outs($m)", "a5", a="f", m="mat")
    assert inserted(text) == f"tabs V->MTE3 {move.split()[0]}"


@pytest.mark.parametrize("fill", ["texpands ins($k)", "tfillpad ins($m)"])
def test_fills_of_l1_run_on_mte2(fill):
    text = kernel(f"pto.{fill} outs($m)\npto.tmov ins($m) outs($a)", m="mat", a="left")
    assert inserted(text) == f"{fill.split()[0]} MTE2->MTE1 tmov"


def test_padding_may_follow_its_load_but_a_fill_needs_a_barrier():
    load = "pto.tload ins($in) outs($m)\n"
    assert findings(kernel(load + "pto.tfillpad ins($m) outs($m)", m="mat")) == []
    (found,) = findings(kernel("pto.texpands ins($k) outs($m)\n" + load, m="mat"))
    assert found.startswith("error: WAW race")


def test_an_on_chip_slot_is_taken_and_given_back_by_its_pipe():
    body = f"{ON_CHIP}\n{POP.format('x')}\npto.tstore ins($x) outs($out)\n{FREE}"
    assert inserted(kernel(body, "a5", x=("f", None))) == "tpop V->MTE3 tstore MTE3->V tfree"
    body = f"{ON_CHIP}\n{POP.format('x')}\npto.tmov ins($x) outs($a)\n{FREE}"
    assert inserted(kernel(body, "a5", x=("mat", None), a="left")) == "tpop tmov tfree"


def test_a_free_gives_back_the_oldest_slot():
    body = "\n".join([ON_CHIP, POP.format("x"), POP.format("y"), "pto.tstore ins($y) outs($out)"])
    text = kernel(f"{body}\n{FREE}\n{FREE}", "a5", x=("f", None), y=("f", None))
    assert inserted(text) == "tpop tpop V->MTE3 tstore tfree MTE3->V tfree"


@pytest.mark.parametrize("target", ["a3", "a5"])
def test_a_pop_from_global_memory_writes_over_the_tile_that_had_its_slot(target):
    lines = [IN_GM, POP.format("x"), "pto.tabs ins($x) outs($a)", *map(POP.format, "yz"), FREE]
    text = kernel("\n".join(lines), target, a="f", x=("f", None), y=("f", None), z=("f", None))
    assert inserted(text) == "tpop MTE2->V tabs tpop V->MTE2 tpop tfree"


WIDE, ODD = "vec, 4x128xf32", "vec, 4x64xf32, valid=4x5"
OWN_FLAGS = [
    ("a3", "tshl ins($a, $b) outs($c)", {"a": "i", "b": "i", "c": "i"}, "V->S", True),
    ("a5", "tshl ins($a, $b) outs($c)", {"a": "i", "b": "i", "c": "i"}, "V->S", False),
    ("a3", "trowsum ins($a, $b) outs($c)", {"a": "i", "b": "i", "c": "i"}, "S->V", True),
    ("a3", "trowsum ins($a, $b) outs($c)", {"a": "f", "b": "f", "c": "f"}, "S->V", False),
    ("a5", "tdivs ins($a, $k) outs($c)", {"a": "i", "c": "i"}, "V->S", True),
    ("a5", "tdivs ins($a, $k) outs($c)", {"a": "vec, 4x4xi64", "c": "vec, 4x4xi64"}, "V->S", False),
    ("a3", "trowexpand ins($a) outs($c)", {"a": "col", "c": "vec, 8x64xf32"}, "V->S", True),
    ("a3", "trowexpand ins($a) outs($c)", {"a": "col", "c": "vec, 8x8xf32"}, "V->S", False),
    ("a3", "ttrans ins($a, $b) outs($c)", {"a": "f", "b": "f", "c": "vec, 64x8xf32"}, "V->S", True),
    (
        "a3",
        "ttrans ins($a, $b) outs($c)",
        {"a": "f", "b": "f", "c": "vec, 64x16xf32"},
        "V->S",
        False,
    ),
    ("a3", "trowargmax ins($a, $b) outs($c)", {"a": WIDE, "b": "f", "c": "i"}, "V->S", True),
    ("a3", "trowargmax ins($a, $b) outs($c)", {"a": "f", "b": "f", "c": "i"}, "V->S", False),
    ("a3", "tconcat ins($a, $b) outs($c)", {"a": ODD, "b": "f", "c": WIDE}, "MTE2->S", True),
    ("a3", "tconcat ins($a, $b) outs($c)", {"a": "f", "b": "f", "c": WIDE}, "MTE2->S", False),
    ("a3", "tcmps ins($a, $b) outs($c)", {"a": "f", "b": "f", "c": "i"}, "MTE2->S", True),
    ("a3", "tcmps ins($a, $k) outs($c)", {"a": "f", "c": "i"}, "MTE2->S", False),
    (
        "a5",
        "textract ins($a, $n, $n) outs($c)",
        {"a": "f", "c": "vec, 1x8xf32, valid=1x1"},
        "S->V",
        True,
    ),
    ("a5", "textract ins($a, $n, $n) outs($c)", {"a": "f", "c": "vec, 1x8xf32"}, "S->V", False),
    (
        "a3",
        "tfillpad ins($a) outs($c)",
        {"a": "vec, 4x32xi8", "c": "vec, 4x32xi8, pad=1"},
        "V->S",
        True,
    ),
    ("a3", "tfillpad ins($a) outs($c)", {"a": "f", "c": "vec, 4x64xf32, pad=1"}, "V->S", False),
    (
        "a3",
        "mscatter ins($a, $b) outs($out) {coalesce = #pto<coalesce row>}",
        {"a": "f", "b": "i"},
        "MTE3->V",
        True,
    ),
    (
        "a3",
        "mscatter ins($a, $b) outs($out) {coalesce = #pto<coalesce elem>}",
        {"a": "f", "b": "i"},
        "MTE3->V",
        False,
    ),
]


@pytest.mark.parametrize(("target", "op", "tiles", "route", "is_used"), OWN_FLAGS)
def test_id_0_must_be_down_across_an_op_that_uses_it(target, op, tiles, route, is_used):
    found = findings(kernel(f"+{route}\npto.{op}\n-{route}", target, **tiles))
    message = f"error: event 0 of {route} is still set when a library op uses it"
    assert found == ([message] if is_used else [])
    assert findings(kernel(f"+{route}:1\npto.{op}\n-{route}:1", target, **tiles)) == []


def test_a_shape_that_only_the_run_knows_makes_it_a_warning():
    tiles = {"a": "vec, 4x64xf32, valid=?x?", "b": "f", "c": WIDE}
    (found,) = findings(kernel("+V->S\npto.tconcat ins($a, $b) outs($c)\n-V->S", **tiles))
    assert found.startswith("warning: event 0 of V->S")


def test_the_inserter_never_takes_id_0_between_v_and_s():
    body = "pto.tabs ins($a) outs($a)\npto.tsetval ins($n, $k) outs($a)\npto.tabs ins($a) outs($a)"
    output = ptosched.run(kernel(body, a="f"), ptosched.Options(insert_sync=True)).output
    assert re.findall(r"set_flag.*ID(\d)", output) == ["1", "1"]


def test_flags_inside_an_op_order_what_surrounds_it():
    scatter = "pto.mscatter ins($a, $b) outs($out) {coalesce = #pto<coalesce row>}"
    body = f"pto.tload ins($in) outs($b)\n{scatter}\npto.tabs ins($a) outs($a)"
    assert findings(kernel(body, a="f", b="i")) == []
    gather = "pto.mgather ins($in, $b) outs($a) {coalesce = #pto<coalesce row>}"
    (found,) = findings(kernel(f"pto.tload ins($in) outs($b)\n{gather}", a="f", b="i"))
    assert "'pto.mgather' on S reads" in found


def test_ops_that_end_on_the_scalar_pipe_get_a_flag_from_it():
    store = "\npto.tstore ins($c) outs($out)"
    concat = kernel("pto.tconcat ins($a, $b) outs($c)" + store, a=ODD, b="f", c=WIDE)
    divide = kernel("pto.tdivs ins($a, $k) outs($c)" + store, "a5", a="i", c="i")
    assert "S->MTE3" in inserted(concat)
    assert "S->MTE3" in inserted(divide)
    (found,) = findings(divide.replace("pto.tstore", FROM_V + "pto.tstore"))
    assert found.startswith("warning: possible RAW race: 'pto.tstore' on MTE3")


FROM_V = "".join(f"pto.{end}_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]\n" for end in ("set", "wait"))


def test_tsels_writes_its_scratch_from_s_and_waits_for_nothing():
    body = "pto.tabs ins($t) outs($b)\npto.tsels ins($m, $a, $t, $k) outs($c)"
    tiles = {"t": "f", "b": "f", "m": "i", "a": "f", "c": "f"}
    assert inserted(kernel(body, **tiles)) == "tabs V->S tsels"
    assert inserted(kernel(body, "a5", **tiles)) == "tabs tsels"


def test_tquant_overwrites_its_source_on_a3():
    body = "pto.tstore ins($a) outs($out)\npto.tquant ins($a, $s) outs($c, $t)"
    assert inserted(kernel(body, a="f", s="col", c="i", t="f")) == "tstore MTE3->V tquant"


def test_row_broadcasts_of_a_column_share_the_hidden_scratch():
    body = "pto.trowexpandmul ins($a, $s) outs($a)\npto.trowexpandsub ins($b, $s) outs($b)"
    assert inserted(kernel(body, a="f", b="f", s="col")) == "trowexpandmul |V trowexpandsub"
    assert inserted(kernel(body, a="f", b="f", s="vec, 8x8xf32")) == "trowexpandmul trowexpandsub"
    assert inserted(kernel(body, "a5", a="f", b="f", s="col")) == "trowexpandmul trowexpandsub"
    over = "pto.tload ins($in) outs($t)\npto.trowexpandmul ins($a, $s) outs($a)"
    assert "MTE2->V" in inserted(kernel(over, a="f", s="col", t=("f", 195584)))


def test_scale_tiles_lie_beside_their_operands():
    scales = "scaling, 16x2x!pto.f8E8M0, slayout=row_major, fractal=32"
    tiles = {"c": "acc", "now": scales, "new": scales, "m": f"mat, 16x2x!pto.f8E8M0, {NZ}"}
    body = """
        pto.tget_scale_addr ins($a) outs($now)
        pto.tmatmul.mx ins($a, $now) outs($c)
        pto.tget_scale_addr ins($b) outs($new)
        pto.tmov ins($m) outs($new)"""
    assert "M->MTE1" in inserted(kernel(body, "a5", a=("left", 512), b=("left", 512), **tiles))
    assert "M->MTE1" not in inserted(kernel(body, "a5", a=("left", 512), b=("left", 1024), **tiles))


HAND_OVER = "pto.texp ins($a) outs($b)\npto.tabs ins($b) outs($c)"


@pytest.mark.parametrize(
    ("tile", "is_safe"),
    [
        ("big", True),
        ("vec, 15x64xf32", False),
        ("vec, 32x64xf32, valid=16x64", True),
        ("vec, 16x64xf32, valid=2x64", False),
        ("vec, 16x128xf32, valid=16x64", False),
        ("vec, 16x64xf32, valid=?x?", False),
    ],
)
def test_a_result_is_handed_over_after_16_valid_contiguous_repeats(tile, is_safe):
    assert (findings(kernel(HAND_OVER, a=tile, b=tile, c=tile)) == []) == is_safe


def test_scratch_and_earlier_trips_are_not_handed_over():
    tiles = {"a": "big", "b": "big", "c": "col"}
    (found,) = findings(
        kernel("pto.texp ins($a) outs($b)\npto.trowsum ins($a, $b) outs($c)", **tiles)
    )
    assert found.startswith("error: WAW race")
    loop = "scf.for %j = %c0 to %c2 step %c1 {\npto.texp ins($a) outs($a)\n}"
    assert findings(kernel(loop, a="big"))[0].startswith("error: RAW race")


@pytest.mark.parametrize(
    ("core", "line", "pipe"), [("vector", "|FIX", "FIX"), ("cube", "V->MTE3", "V")]
)
def test_a_pipe_that_the_core_lacks_may_not_be_named(core, line, pipe):
    assert set(findings(kernel(line, core=core))) == {
        f"warning: this core has no {pipe} pipe, and naming it can hang the core"
    }
    assert findings(kernel(line, core={"vector": "cube", "cube": "vector"}[core])) == []


def test_analysis_warns_of_a_race_and_leaves_the_error_to_the_check():
    text = kernel("V->MTE2\npto.tabs ins($a) outs($a)\npto.tstore ins($a) outs($out)", a="f")
    assert [one[:17] for one in said(text, sched="analyze")] == ["warning: RAW race"]
    assert [one[:15] for one in said(text, sched="analyze", check_sync=True)] == ["error: RAW race"]
