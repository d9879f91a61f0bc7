"""What --sched=on changes in a tile kernel, and what it must not."""

import re

import pytest
from tiles.loops import TILE, Scheduled, kernel

import ptosched
from ptosched.passes.sync.conflicts import Conflicts
from ptosched.passes.tiles import statements
from ptosched.passes.tiles.buffers import Dataflow

COPY = "for i 0 {}; tload @in[i] a; texp a a; tstore a @out[i]; end"
TWICE = "tload @in[0] a; texp a a; tstore a @out[0]; tload @in[1] b; texp b b; tstore b @out[1]"


def is_sound(text):
    return not ptosched.run(text, ptosched.Options(check_sync=True, werror=True)).diagnostics


@pytest.mark.parametrize("target", ["a3", "a5"])
@pytest.mark.parametrize("trips", ["64", "n"])
def test_a_loop_gets_rotating_slots(trips, target):
    done = Scheduled(kernel(COPY.format(trips), target, a=0))
    # One slot each for the load, the op in place and the store.
    assert [(c["name"], c["slots"]) for c in done.changes("rotate")] == [("%a", 3)]
    assert done.ratio < 0.56
    assert is_sound(done.output)


def test_tiles_that_only_reuse_bytes_part():
    done = Scheduled(kernel(TWICE, a=0, b=0))
    assert [change["address"] for change in done.changes("move")] == [16384]
    assert done.ratio < 0.8


def test_values_that_take_turns_in_one_tile_part():
    done = Scheduled(kernel(TWICE.replace(" b", " a"), a=0))
    assert [(c["name"], c["address"]) for c in done.changes("move")] == [("%a", 16384)]
    assert done.ratio < 0.8


def test_a_kernel_with_nothing_to_gain_comes_back_as_it_was():
    text = kernel("tload @in[0] a; texp a a; tstore a @out[0]", a=0)
    done = Scheduled(text)
    assert (done.output, done.said, done.ratio) == (text, [], 1)


def test_analyze_promises_what_on_gives_and_changes_nothing():
    text = kernel(COPY.format("n"), a=0)
    promised, given = Scheduled(text, sched="analyze"), Scheduled(text)
    assert promised.output == text
    assert promised.improvement == {**given.improvement, "applied": False}
    assert promised.estimate["cycles"] == promised.improvement["cycles_before"]
    assert given.estimate["cycles"] == given.improvement["cycles_after"]


def test_scheduling_again_finds_nothing_more():
    once = Scheduled(kernel(COPY.format("n"), a=0)).output
    again = Scheduled(once)
    assert again.output == once
    assert again.said == ["remark: @k is left alone: no schedule was found that beats its own"]


def test_a_kernel_with_flags_gets_new_ones():
    text = kernel(COPY.format("n"), a=0)
    flagged = ptosched.run(text, ptosched.Options(insert_sync=True)).output
    done = Scheduled(flagged)
    assert done.changes("flags")
    assert done.output == Scheduled(text).output


def test_barriers_that_stand_for_flags_are_replaced():
    barrier = "; pto.barrier <PIPE_ALL>; "
    done = Scheduled(kernel(barrier.join(COPY.format("n").split(";")), a=0))
    assert done.output.count("PIPE_ALL") == 1
    assert done.ratio < 0.62


def test_a_kernel_whose_own_flags_race_is_left_alone():
    flagged = ptosched.run(kernel(COPY.format("n"), a=0), ptosched.Options(insert_sync=True)).output
    racing = re.sub(r".*<PIPE_MTE2>, <PIPE_V>.*\n", "", flagged)
    done = Scheduled(racing)
    assert done.output == racing
    assert "has a finding under the kernel's own flags" in done.said[0]


def test_an_unknown_op_is_named():
    text = kernel(TWICE + f'; "other.op"(%a) : ({TILE}) -> ()', a=0, b=0)
    done = Scheduled(text)
    assert done.output == text
    assert (
        "remark: @k is left alone: this 'other.op' is not known, so it may touch any tile"
        in done.said
    )


def test_a_tile_with_no_room_for_a_second_slot_is_named():
    big = "!pto.tile_buf<vec, 160x256xf32>"
    body = f"tload @out[0] big; {COPY.format('n')}; tstore big @out[0]"
    done = Scheduled(kernel(body, a=0, big=(1, big)))
    assert done.said == [
        "remark: a second slot for %a would pay, but vec has no room for its 16,384 bytes"
    ]
    assert not done.changes("rotate")


def test_the_a5_has_room_where_the_a3_has_none():
    big = "!pto.tile_buf<vec, 160x256xf32>"
    body = f"tload @out[0] big; {COPY.format('n')}; tstore big @out[0]"
    assert Scheduled(kernel(body, "a5", a=0, big=(1, big))).changes("rotate")


def test_bytes_that_nothing_wrote_stay_and_are_not_written_over():
    done = Scheduled(kernel(TWICE + "; tstore old @other[0]", a=0, b=0, old=1))
    assert [change["address"] for change in done.changes("move")] == [32768]
    assert "%old = pto.alloc_tile addr = %at_old" in done.output


def test_no_tile_moves_onto_the_slots_of_a_fifo():
    ring = """%base = arith.constant 16384 : i32
        %fifo = pto.initialize_l2l_pipe{dir_mask = 1, slot_size = 16384, slot_num = 2, flag_base = 0} (%base : i32) -> !pto.pipe
    """  # noqa: E501
    done = Scheduled(kernel(ring + TWICE, "a5", a=0, b=0))
    assert [change["address"] for change in done.changes("move")] == [49152]


@pytest.mark.parametrize(("place", "addresses"), [("false, base = 16384", [49152]), ("true", [])])
def test_no_tile_moves_onto_a_reserved_buffer(place, addresses):
    where = f"size = 32768, location = #pto.address_space<vec>, auto = {place}"
    reserve = f'%ring = pto.reserve_buffer {{name = "ring", {where}}} -> i32; '
    done = Scheduled(kernel(reserve + TWICE, a=0, b=0))
    assert [change["address"] for change in done.changes("move")] == addresses


def test_a_value_that_a_loop_carries_gets_no_second_slot():
    body = "tload @in[0] a; for i 0 n; tstore a @out[i]; tload @in[i] a; end"
    assert not Scheduled(kernel(body, a=0)).changes("rotate")


def test_the_load_that_is_needed_first_goes_first():
    body = """tload @in[0] a; tload @in[1] b; texp b b; tlog b b; tsqrt b b; texp b b
        tadd a b b; tstore b @out[0]"""
    done = Scheduled(kernel(body, a=0, b=1))
    assert re.findall(r"tload .* outs\((%\w+)", done.output) == ["%b", "%a"]


@pytest.mark.parametrize(("source", "moves"), [("in", True), ("out", False)])
def test_a_load_passes_a_store_only_of_other_bytes(source, moves):
    body = f"""tload @other[0] a; %x = pto.tgetval ins(%a, %c0 : TILE, index) outs : f32
        texpands x a; tstore a @out[0]; tload @{source}[0] b; tstore b @out[1]"""
    assert Scheduled(kernel(body, a=0, b=1)).ops.startswith("tload tload") == moves


READS_A_SCALAR = """for i 0 {}; tload @{}[i] a
    %x = pto.tgetval ins(%a, %c0 : TILE, index) outs : f32
    tmuls a x b; trowsum b tmp sum; %y = pto.tgetval ins(%sum, %c0 : COLUMN, index) outs : f32
    tmuls b y b; tstore b @out[{}]; end"""
COLUMN = "!pto.tile_buf<vec, 16x1xf32, blayout=col_major>"


def reads_a_scalar(trips, source, row):
    body = READS_A_SCALAR.format(trips, source, row).replace("COLUMN", COLUMN)
    return Scheduled(kernel(body, a=0, b=1, tmp=2, sum=(3, COLUMN)))


@pytest.mark.parametrize(("trips", "start"), [("64", "tload for"), ("n", "if tload for")])
def test_a_load_runs_a_trip_early_where_the_scalar_pipe_would_hold_it_up(trips, start):
    done = reads_a_scalar(trips, "in", "i")
    assert len(done.changes("prefetch")) == 1
    assert done.ops.startswith(f"{start} if tload tgetval")
    assert done.ratio < 0.75


def test_no_load_runs_early_if_the_loop_may_write_its_source():
    assert not reads_a_scalar("64", "out", "n").changes("prefetch")


@pytest.mark.parametrize(("trips", "start"), [("64", "tload texp for"), ("n", "if tload texp for")])
def test_what_a_loop_does_not_change_is_hoisted(trips, start):
    body = f"""for i 0 {trips}; tload @other[0] v; texp v w
        tload @in[i] a; tadd a w a; tstore a @out[i]; end"""
    done = Scheduled(kernel(body, a=0, v=1, w=1))
    assert done.ops.startswith(start)


def test_a_load_of_what_the_loop_stores_is_not_hoisted():
    body = "for i 0 64; tload @out[0] w; tload @in[i] a; tadd a w a; tstore a @out[i]; end"
    assert not Scheduled(kernel(body, a=0, w=1)).changes("hoist")


@pytest.mark.parametrize(("stored", "loads"), [("out", 1), ("in", 2)])
def test_a_tile_is_loaded_once_unless_its_source_changes(stored, loads):
    body = f"""tload @in[0] a; texp a b; tstore b @{stored}[0]
        tload @in[0] c; tlog c d; tstore d @out[1]"""
    assert Scheduled(kernel(body, a=0, b=0, c=0, d=0)).ops.count("tload") == loads


def test_ops_whose_results_nothing_reads_go():
    body = "tload @in[0] a; tdiv a a b; tdiv b b c; texp a d; tstore d @out[0]"
    assert Scheduled(kernel(body, a=0, b=1, c=2, d=3)).ops == "tload texp tstore"


def test_short_loops_are_written_out_where_that_saves_work():
    square = "alloc a{0} x; tload @in[{0}] a{0}; alloc b{0} y; tdiv a{0} a{0} b{0}"
    body = f"""texpands k sum
        for i 0 3; {square.format("i")}; tadd sum bi sum; end
        for j 0 3; {square.format("j")}; alloc c x; tmul bj sum c; tstore c @out[j]; end"""
    done = Scheduled(kernel(body, x=0, y=1, sum=2))
    assert [change["trips"] for change in done.changes("unroll")] == [3, 3]
    assert done.ops.count("tdiv") == 3


def test_each_function_of_a_file_is_scheduled_and_keeps_its_lines():
    texts = [kernel(COPY.format("n"), name="first", a=0), kernel(TWICE, name="second", a=0, b=0)]
    text = "module {\n" + "// between\n".join(texts) + "}\n"
    done = Scheduled(text)
    alone = [Scheduled(one) for one in texts]
    assert [f["estimate"]["cycles"] for f in done.functions] == [
        a.estimate["cycles"] for a in alone
    ]
    (moved,) = done.functions[1]["improvement"]["changes"]
    assert "pto.tload" in text.splitlines()[moved["line"] - 1]
    assert "// between" in done.output


def ignore_carried_data(monkeypatch):
    read = Dataflow._read

    def forgetful(self, touch, state):
        read(self, touch, state)
        self._live_into.clear()

    monkeypatch.setattr(Dataflow, "_read", forgetful)


def ignore_global_memory(monkeypatch):
    monkeypatch.setattr(statements.Statements, "conflict_in_global_memory", lambda *_: False)


@pytest.mark.parametrize(
    ("fault", "body"),
    [
        (
            ignore_global_memory,
            "tload @in[0] a; tstore a @in[1]; tload @in[1] b; tdiv b b b; tstore b @out[1]",
        ),
        (
            ignore_global_memory,
            "for i 0 64; tload @out[0] c; texp c b; tstore b @out[i]; end",
        ),
        (
            ignore_carried_data,
            "for i 0 64; if i eq 0; texpands k a; end; texp a a; tstore a @out[i]; end",
        ),
    ],
)
def test_the_interpreter_stops_a_broken_pass(fault, body, monkeypatch):
    text = kernel(body, a=0, b=1, c=2)
    fault(monkeypatch)
    done = Scheduled(text)
    assert done.output == text
    assert done.said[-1].startswith("warning: @k is left alone: its new schedule failed the check")


TWO_PASSES = """texpands k sum
    for i 0 9; alloc a x; tload @in[i] a; tadd sum a sum; end
    for j {}; alloc b x; tload @in[j] b; alloc c x; tmul b sum c; tstore c @{}[j]; end"""


@pytest.mark.parametrize(
    ("second", "stored", "loads"),
    [("0 9", "out", 1), ("3 9", "out", 1), ("1 10", "out", 2), ("0 9", "in", 2)],
)
def test_a_second_pass_reads_the_tiles_that_the_first_has_kept(second, stored, loads):
    done = Scheduled(kernel(TWO_PASSES.format(second, stored), "a5", x=0, sum=1))
    assert (done.ops.count("tload"), done.said) == (loads, [])


@pytest.mark.parametrize(("trips", "start"), [("16", "for tload for"), ("n", "if for tload for")])
def test_the_loads_that_an_outer_loop_repeats_are_made_once(trips, start):
    body = f"""for i 0 {trips}; tload @other[i] sum
        for j 0 9; alloc a x; tload @in[j] a; tadd sum a sum; end
        tstore sum @out[i]; end"""
    done = Scheduled(kernel(body, "a5", x=0, sum=1), arg={"n": 16})
    assert done.ops.startswith(start)
    assert done.ratio < 0.6


def test_a_call_that_only_works_out_a_number_is_no_obstacle():
    call = "%m = func.call @size(%other) : (!pto.ptr<f32>) -> f32; "
    callee = """func.func private @size(%p: !pto.ptr<f32>) -> f32 {
        %c0 = arith.constant 0 : index
        %x = pto.load_scalar %p[%c0] : !pto.ptr<f32> -> f32
        return %x : f32
    }\n}\n"""
    done = Scheduled(kernel(call + TWICE, a=0, b=0).removesuffix("}\n") + callee)
    assert done.changes("move")


def test_a_tile_that_a_loop_only_reads_keeps_its_bytes_to_the_loop_s_end():
    big = "!pto.tile_buf<vec, 128x256xf32>"
    body = """tload @out[0] big; tload @other[0] w
        for i 0 n; tload @in[i] a; tadd a w a; texp a b; tstore b @out[i]; end
        tstore big @out[0]"""
    done = Scheduled(kernel(body, a=0, w=1, b=2, big=(3, big)))
    assert [line for line in done.said if "no room" not in line] == []


def test_an_op_keeps_its_side_of_a_change_of_shape():
    loose = "!pto.tile_buf<vec, 16x256xf32, valid=?x?>"
    body = f"""%v = pto.alloc_tile addr = %at_a valid_row = %c16 valid_col = %c256 : {loose}
        tload @in[0] b; tdiv b b b; pto.tabs ins(%b : TILE) outs(%v : {loose})
        pto.set_validshape %v, %c1, %c256 : {loose}
        %x = pto.tgetval ins(%a, %c0 : TILE, index) outs : f32
        tmuls a x a; tstore a @out[0]; tload @in[1] c; tstore c @other[1]"""
    done = Scheduled(kernel(body, a=0, b=1, c=1))
    assert done.changes("reorder")
    assert re.findall(r"tabs|set_validshape", done.output) == ["tabs", "set_validshape"]


def test_a_plan_that_is_no_faster_with_its_flags_is_dropped(monkeypatch):
    monkeypatch.setattr("ptosched.passes.sync.planner.MAX_LAG", 1)
    text = kernel(COPY.format("n"), a=0)
    assert Scheduled(text, sched="analyze").improvement["changes"] == []


def test_the_race_check_stops_a_broken_inserter(monkeypatch):
    text = kernel(COPY.format("n"), a=0)
    monkeypatch.setattr(Conflicts, "ever", lambda *_: False)
    done = Scheduled(text)
    assert done.output == text
    assert done.said[-1].startswith("warning: @k is left alone: its new schedule failed the check")
