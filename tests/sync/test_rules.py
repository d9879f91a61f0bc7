"""One small kernel on each side of a rule."""

import pytest
from sync.small import TYPES, findings, inserted, kernel

import ptosched
from ptosched.passes.sync import planner

TILE = f"!pto.tile_buf<{TYPES['f']}>"
VIEW = "!pto.tensor_view<?x?xf32>"


def severities(text):
    return [said.partition(":")[0] for said in findings(text)]


def test_a_long_result_is_not_handed_over_to_a_later_trip():
    body = """
        scf.for %t = %c0 to %c2 step %c1 {{
          %first = arith.cmpi eq, %t, %c0 : index
          %second = arith.cmpi eq, %t, %c{0} : index
          scf.if %first {{
            pto.texp ins($a) outs($b)
          }}
          scf.if %second {{
            pto.tabs ins($b) outs($c)
          }}
        }}"""
    tiles = dict.fromkeys("abc", "big")
    assert "error" not in severities(kernel(body.format(0), **tiles))
    assert severities(kernel(body.format(1), **tiles)) == ["error"]


@pytest.mark.parametrize(("column", "expected"), [(0, []), (32, ["warning"])])
def test_windows_in_unknown_rows_meet_only_if_their_columns_do(column, expected):
    window = "!pto.partition_tensor_view<4x64xf32>"
    body = f"""
        %c4 = arith.constant 4 : index
        %c64 = arith.constant 64 : index
        %c256 = arith.constant 256 : index
        %far = arith.constant 4000 : index
        %column = arith.constant {column} : index
        %v = pto.make_tensor_view %p, shape = [%far, %c256], strides = [%c256, %c1] : {VIEW}
        %u = pto.partition_view %v, offsets = [%n, %column], sizes = [%c4, %c64]
          : {VIEW} -> {window}
        %w = pto.partition_view %v, offsets = [%far, %c64], sizes = [%c4, %c64] : {VIEW} -> {window}
        pto.tstore ins(%a : {TILE}) outs(%u : {window})
        pto.tstore ins(%a : {TILE}) outs(%w : {window})"""
    assert severities(kernel(body, arguments=", %p: !pto.ptr<f32>", a="f")) == expected


def test_what_the_scalar_pipe_has_waited_for_every_pipe_has():
    body = "pto.tload ins($in) outs($a)\nMTE2->S\npto.texp ins($a) outs($b)"
    assert findings(kernel(body, a="f", b="f")) == []


@pytest.mark.parametrize(("mode", "expected"), [(0, []), (1, ["error"])])
def test_a_lazy_get_buf_does_not_wait(mode, expected):
    body = f"""
        pto.get_buf "PIPE_MTE2", 0, 0
        pto.tload ins($in) outs($a)
        pto.rls_buf "PIPE_MTE2", 0, 0
        pto.get_buf "PIPE_V", 0, {mode}
        pto.texp ins($a) outs($b)
        pto.rls_buf "PIPE_V", 0, {mode}"""
    assert severities(kernel(body, "a5", a="f", b="f")) == expected


def test_a_flag_in_a_loop_that_no_run_skips_is_still_doubted():
    body = """
        %square = arith.muli %n, %n : index
        %trips = arith.addi %square, %c1 : index
        pto.tload ins($in) outs($a)
        scf.for %t = %c0 to %trips step %c1 {
          MTE2->V
        }
        pto.texp ins($a) outs($b)"""
    assert severities(kernel(body, a="f", b="f")) == ["warning"]


def test_trips_are_not_skipped_past_the_one_that_differs():
    body = """
        %many = arith.constant 90000 : index
        %odd = arith.constant 70000 : index
        scf.for %t = %c0 to %many step %c1 {
          %now = arith.cmpi eq, %t, %odd : index
          scf.if %now {
            -V->MTE2
          }
        }"""
    assert severities(kernel(body)) == ["error"]


def test_a_hole_on_a_path_that_no_run_takes_stops_the_insertion(monkeypatch):
    body = """
        %never = arith.cmpi slt, %n, %n : index
        pto.tload ins($in) outs($a)
        scf.if %never {
          pto.texp ins($a) outs($b)
        }"""
    monkeypatch.setattr(planner, "_without_subsumed", lambda pairs: [])
    with pytest.raises(ptosched.Error, match="the inserted flags fail the check"):
        ptosched.run(kernel(body, a="f", b="f"), ptosched.Options(insert_sync=True))


def test_rotating_ids_count_trips_whatever_the_step():
    body = f"""
        %c20 = arith.constant 20 : index
        %ring = pto.alloc_multi_tile addr = %i65536 : !pto.multi_tile_buf<{TILE}, count = 2>
        scf.for %t = %c0 to %c20 step %c2 {{
          %trip = arith.divui %t, %c2 : index
          %slot = arith.remui %trip, %c2 : index
          %x = pto.multi_tile_get %ring[%slot] : !pto.multi_tile_buf<{TILE}, count = 2> -> {TILE}
          pto.tload ins($in) outs(%x : {TILE})
          pto.texp ins(%x : {TILE}) outs($b)
        }}"""
    output = ptosched.run(kernel(body, b="f"), ptosched.Options(insert_sync=True)).output
    assert "%sync_trip = arith.divui %t, %c2" in output


def test_two_pipes_take_turns_to_read_an_accumulator():
    body = "pto.tstore ins($a) outs($out)\npto.tmatmul.acc ins($a, $l, $r) outs($b)"
    right = "right, 16x16xf16, slayout=col_major"
    assert (
        inserted(kernel(body, a="acc", b="acc", l="left", r=right)) == "tstore FIX->M tmatmul.acc"
    )


@pytest.mark.parametrize(("compact", "expected"), [(0, []), (2, ["error"])])
def test_a_spare_element_in_each_row_makes_a_tile_longer(compact, expected):
    body = "pto.tload ins($in) outs($a)\npto.texp ins($b) outs($b)"
    tiles = {"a": (f"{TYPES['f']}, compact={compact}", 0), "b": ("f", 1024)}
    assert severities(kernel(body, **tiles)) == expected


def test_slots_of_an_operand_buffer_lie_512_bytes_apart():
    small = "!pto.tile_buf<left, 8x16xf16, slayout=row_major>"
    ring = f"!pto.multi_tile_buf<{small}, count = 2>"
    body = f"""
        %ring = pto.alloc_multi_tile addr = %i0 : {ring}
        %x = pto.multi_tile_get %ring[%c1] : {ring} -> {small}
        pto.tmov ins($m) outs(%x : {small})
        pto.tmov ins($m) outs($next)"""
    (said,) = findings(kernel(body, m="mat", next=("left", 512)))
    assert "bytes [512, 768) of left" in said


def test_taxpy_writes_the_tile_that_it_adds_to():
    body = "pto.taxpy ins($a, $k) outs($b)\npto.tstore ins($b) outs($out)"
    assert inserted(kernel(body, a="f", b="f")) == "taxpy V->MTE3 tstore"


@pytest.mark.parametrize(
    ("source", "destination", "expected"), [(4096, 512, []), (512, 4096, ["error"])]
)
def test_loop_registers_step_a_copys_two_sides_apart(source, destination, expected):
    ub = "!pto.ptr<f32, ub>"
    body = f"""
        %no = arith.constant false
        %u = pto.castptr %i0 : i64 -> {ub}
        pto.set_loop_size_outtoub %i1, %i2 : i64, i64
        pto.set_loop1_stride_outtoub %i{source}, %i{destination} : i64, i64
        pto.set_loop2_stride_outtoub %i{source}, %i{destination} : i64, i64
        pto.copy_gm_to_ubuf %p, %u, %i0, %i1, %i256, %i0, %i0, %no, %i0, %i256, %i256
          : !pto.ptr<f32, gm>, {ub}, i64, i64, i64, i64, i64, i1, i64, i64, i64
        pto.texp ins($a) outs($a)"""
    text = kernel(body, "a5", arguments=", %p: !pto.ptr<f32, gm>", a=("f", 4096))
    assert severities(text) == expected
