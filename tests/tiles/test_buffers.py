"""Which tiles must move together, and which may not move at all."""

import pytest
from tiles.loops import kernel

from ptosched.ir.source import Source
from ptosched.passes.tiles.buffers import Dataflow
from ptosched.passes.tiles.statements import Statements
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module

HALF = "!pto.tile_buf<vec, 8x256xf32>"
SHORT = "!pto.tile_buf<vec, 16x256xf32, valid=8x256>"
LOOSE = "!pto.tile_buf<vec, 16x256xf32, valid=?x?>"


def dataflow(body, **tiles):
    module = Module(Source("k.pto", kernel(body, **tiles)))
    return Dataflow(Statements(Kernel(module), module.functions[0]))


def groups(buffers):
    """Each buffer as the names of its tiles, with a `!` if it has to stay."""
    return " ".join(
        "".join(tile.name[1:] for tile in buffer.tiles) + ("" if buffer.is_movable else "!")
        for buffer in dict.fromkeys(buffers.values())
    )


@pytest.mark.parametrize(
    ("body", "tiles", "expected"),
    [
        ("tload @in[0] a; tstore b @out[0]; tload @in[1] c; tstore c @out[1]", {}, "ab c"),
        ("tload @in[0] a; tload @in[1] b; tstore c @out[0]", {}, "a bc"),
        ("tstore a @out[0]; tload @in[0] b; tstore c @out[1]", {}, "a! bc"),
        ("tload @in[0] a; if n eq 1; tload @in[1] b; end; tstore c @out[0]", {}, "abc"),
        (
            "tload @in[0] a; if n eq 1; texpands k b; else; texpands k c; end; tstore c @out[0]",
            {},
            "a bc",
        ),
        ("tload @in[0] a; for i 0 4; tstore b @out[i]; tload @in[i] c; end", {}, "abc"),
        ("tload @in[0] a; for i 0 n; tload @in[i] b; end; tstore c @out[0]", {}, "abc"),
        ("tload @in[0] a; for i 0 2; tload @in[i] b; end; tstore c @out[0]", {}, "a bc"),
        ("tload @in[0] a; texpands k b; tstore c @out[0]", {"b": (0.5, HALF)}, "abc"),
        ("tload @in[0] a; texpands k b; tstore c @out[0]", {"b": (0, SHORT)}, "abc"),
        (
            "texpands k a; texpands k b; tstore c @out[0]",
            {"b": (0, SHORT), "c": (0, SHORT)},
            "a bc",
        ),
        (
            "texpands k a; texpands k b; tstore c @out[0]",
            {"a": (0, HALF), "b": (0.25, HALF)},
            "abc!",
        ),
    ],
)
def test_tiles_at_one_address_go_together_where_data_flows(body, tiles, expected):
    assert groups(dataflow(body, **{"a": 0, "b": 0, "c": 0, **tiles}).buffers) == expected


def test_an_op_in_place_stays_so_though_its_values_differ():
    flow = dataflow("tload @in[0] a; texp a b; tstore b @out[0]", a=0, b=0)
    assert (groups(flow.buffers), groups(flow.values)) == ("ab", "a b")


@pytest.mark.parametrize(("trip", "expected"), [("0", "x ab"), ("1", "x ab!")])
def test_a_sum_that_the_first_trip_starts_is_never_unwritten(trip, expected):
    body = f"for i 0 4; tload @in[i] x; if i eq {trip}; tabs x a; else; tadd b x b; end; end"
    assert groups(dataflow(body + "; tstore b @out[0]", x=1, a=0, b=0).buffers) == expected


@pytest.mark.parametrize(("rows_read", "expected"), [("%n", "a bc"), ("%c16", "abc")])
def test_a_run_time_shape_covers_only_a_read_of_the_same_shape(rows_read, expected):
    def tile(name, rows):
        return (
            f"%{name} = pto.alloc_tile addr = %at_a valid_row = {rows} valid_col = %c256 : {LOOSE}"
        )

    body = f"""
        texpands k a; {tile("b", "%n")}; {tile("c", rows_read)}
        pto.texpands ins(%k : f32) outs(%b : {LOOSE})
        pto.tabs ins(%c : {LOOSE}) outs(%c : {LOOSE})"""
    assert groups(dataflow(body, a=0).buffers) == expected
