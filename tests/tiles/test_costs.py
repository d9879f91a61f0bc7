"""The cycles of tile ops, worked out by hand from the shipped models."""

import pytest
from sync import small
from tiles.loops import Scheduled, kernel

import ptosched
from ptosched.passes.sync import costs

A3 = (costs._MODELS / "a3.toml").read_text()
LOOSE = "!pto.tile_buf<vec, 16x256xf32, valid=?x?>"


def busy(text, **options):
    estimate = Scheduled(text, sched="analyze", **options).estimate
    return {load["pipe"]: load["busy"] for load in estimate["pipes"]}


@pytest.mark.parametrize(
    ("target", "op", "cycles"),
    [
        ("a3", "tadd a a b", 26 + 2 * 64),
        ("a3", "tabs a b", 25 + 64),
        ("a3", "tdiv a a b", 45 + 5 * 64),
        ("a5", "tadd a a b", 55 + 80),
    ],
)
def test_a_vector_op_costs_by_its_target_and_its_kind(target, op, cycles):
    assert busy(kernel(op, target, a=0, b=1)) == {"V": cycles}


def test_a_copy_costs_by_its_path():
    text = kernel("tload @in[0] a; tstore a @out[0]", a=0)
    assert busy(text) == {"MTE2": round(400 + 16384 / 58.6), "MTE3": round(400 + 16384 / 109.4)}


@pytest.mark.parametrize(("options", "rows"), [({}, 16), ({"arg": {"n": 4}}, 4)])
def test_cost_follows_the_valid_shape(options, rows):
    body = f"""%v = pto.alloc_tile addr = %at_a valid_row = %n valid_col = %c256 : {LOOSE}
        pto.tabs ins(%v : {LOOSE}) outs(%v : {LOOSE})"""
    assert busy(kernel(body, a=0), **options) == {"V": 25 + 4 * rows}


@pytest.mark.parametrize(
    ("element", "cycles"), [("f16", 6 + 2 * 4 * 8), ("f32", 6 + 2 * 8 * 8 * 2)]
)
def test_a_product_costs_by_its_fractals(element, cycles):
    text = small.kernel(
        "pto.tmatmul ins($l, $r) outs($c)",
        l=(f"left, 32x64x{element}, slayout=row_major", 0),
        r=(f"right, 64x128x{element}, slayout=col_major", 0),
        c=(f"acc, 32x128xf32, {small.NZ}, fractal=1024", 0),
    )
    assert busy(text) == {"M": cycles}


@pytest.mark.parametrize(("blocks", "rate"), [(None, 1000 / 24), (99, 1000 / 24), (2, 78.4)])
def test_cube_cores_share_global_memory(blocks, rate):
    text = small.kernel("pto.tload ins($in) outs($m)", m=f"mat, 64x64xf32, {small.NZ}")
    assert busy(text, blocks=blocks) == {"MTE2": round(400 + 16384 / rate)}


def test_an_argument_sets_the_trips():
    text = kernel("for i 0 n; tabs a a; end", a=0)
    assert busy(text, arg={"n": 1000}) == {"V": 1000 * 89}


def test_inputs_are_found_that_reach_the_work():
    text = kernel("if n sgt 500; for i 0 16; tabs a a; end; end", a=0)
    assert busy(text) == {"V": 16 * 89}


def test_a_model_file_changes_the_costs(tmp_path):
    (tmp_path / "m.toml").write_text(A3.replace("global_start = 400", "global_start = 100.5"))
    text = kernel("tload @in[0] a", a=0)
    assert busy(text, model=str(tmp_path / "m.toml")) == {"MTE2": round(100.5 + 16384 / 58.6)}


def test_a_model_of_version_1_leaves_tiles_to_the_shipped_one():
    text = kernel("tload @in[0] a", a=0)
    assert busy(text, model="generic-a5-v1") == busy(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 2", "version = 1", "'tiles' needs version = 2"),
        ("launch = 1200", 'launch = "long"', "'tiles.launch' must be a number"),
        ("launch = 1200", "launch = nan", "'tiles.launch' must be from 0 to"),
        ("bytes_per_cycle = 58.6", "bytes_per_cycle = 0", "bytes_per_cycle' must be from 0.01"),
        ('"gm ub"', '"gm vec"', "'tiles.paths.gm vec' must name two of: gm, ub"),
        (
            "[tiles.vector.other]",
            '[tiles.vector.rest]\nops = ""',
            "'tiles.vector.other' is missing",
        ),
        ('target = "a3"', 'target = "a5"', "this model is for a5, not a3"),
    ],
)
def test_a_mistake_in_the_table_is_named(old, new, message, tmp_path):
    (tmp_path / "m.toml").write_text(A3.replace(old, new))
    with pytest.raises(ptosched.Error, match=message):
        busy(kernel("tload @in[0] a", a=0), model=str(tmp_path / "m.toml"))
