"""One cube core and two vector cores at once."""

import json
import re
from pathlib import Path

import pytest
from sync.mixed_kernels import ACC, VEC, WINDOW, mixed, random_halves, search
from sync.small import coded, kernel

import ptosched

HANGS = {"error cross-core-hang", "error cross-core-deadlock"}
EXAMPLE = (Path(__file__).parents[2] / "examples/sync/mixed.pto").read_text()
INSERT = ptosched.Options(insert_sync=True)


def between(*halves, **how):
    """The findings, less the races within one core that these kernels do not trouble to avoid."""
    return {found for found in coded(mixed(*halves, **how)) if found.split()[1] != "race"}


def said(text):
    with pytest.raises(ptosched.Error) as raised:
        ptosched.run(text, ptosched.Options(check_sync=True))
    return "\n".join(raised.value.diagnostics)


def test_the_checker_agrees_with_a_search_over_all_interleavings():
    outcomes = []
    for seed in range(150):
        cube, vector, target, slots = random_halves(seed)
        found = between(";".join(cube), ";".join(vector), target=target, slots=slots)
        outcomes.append(search(cube, vector, target, slots))
        assert (bool(found & HANGS), "error cross-core-race" in found) == outcomes[-1], seed
    assert all(
        outcomes.count(kind) >= 20 for kind in [(False, False), (True, False), (False, True)]
    )


@pytest.mark.parametrize("form", ["functions", "sections", "entry", "modules"])
def test_the_halves_are_paired_in_every_form(form):
    assert between("st 0; set FIX 5", "wait MTE2 5; ld 0", form=form) == set()
    assert between("set FIX 5; st 0", "wait MTE2 5; ld 0", form=form) == {"error cross-core-race"}
    assert between("push", "pop; pop", form=form) == {"error cross-core-hang"}


def test_a_signal_to_the_other_core_and_one_back_order_a_cores_own_pipes():
    cube = "st 0; set FIX 5; wait MTE2 6; ld 0"
    assert coded(mixed(cube, "wait MTE2 5; set MTE2 6")) == []
    assert coded(mixed(cube, "set MTE2 6; wait MTE2 5")) == ["error race"]
    assert (
        coded(mixed(f"for c1000 {{; {cube}; MTE2->FIX; }}", "for c1000 {; wait V 5; set V 6; }"))
        == []
    )


def test_half_a_kernel_proves_no_hang():
    text = re.sub(r"func.func @k_aic.*?return\n}", "", mixed("push", "pop; pop"), flags=re.S)
    assert coded(text) == []


def test_two_functions_that_never_talk_are_two_kernels():
    text = mixed("st 0", "ld 0").replace("k_aic", "first").replace("k_aiv", "second")
    assert coded(re.sub(r".*initialize_pipe.*", "", text)) == []
    assert coded(mixed("st 0", "ld 0")) == ["error cross-core-race"]


def test_a_hang_shows_both_places_and_the_path():
    text = mixed("if sgt n c100 {; push; }", "if sge n c100 {; pop; }")
    lines = text.splitlines()
    pop, test = (
        next(n + 1 for n, line in enumerate(lines) if word in line) for word in ("tpop", "scf.if")
    )
    message = said(text)
    assert re.search(
        rf":{pop}:\d+: error: vector core 0 waits for ever here: it needs a tile", message
    )
    assert re.search(r":2:\d+: note: the cube goes no further than this", message)
    assert f"with %n = 100; the condition at line {test} is false" in message


def test_both_halves_see_the_same_arguments():
    assert between("for n {; push; }", "for n {; pop; }") == set()
    assert "error cross-core-hang" in between("for n {; push; }", "for m {; pop; }")


def test_halves_with_unrelated_arguments_hang_only_perhaps():
    text = mixed("for n {; push; }", "for n {; pop; pop; }")
    cube, _, vector = text.partition("func.func @k_aiv")
    vector = vector.replace("%n", "%rows").replace("%m: index", "%m: index, %more: i32")
    assert "warning cross-core-hang" in coded(f"{cube}func.func @k_aiv{vector}")


@pytest.mark.parametrize(
    ("pops", "expected"), [(100000, set()), (100001, {"error cross-core-hang"})]
)
def test_trips_that_are_left_out_still_count(pops, expected):
    assert between("for c100000 {; push; }", f"for c{pops} {{; pop; }}") == expected


def test_tiles_that_are_never_popped_are_a_warning_and_unused_sets_are_nothing():
    assert between("push; push", "pop") == {"warning fifo-tiles-left"}
    assert between("set FIX 5; set FIX 6", "wait MTE2 5") == set()


def test_the_counter_of_a_flag_holds_fifteen_sets():
    def sets_first(n):
        return between(
            f"for c{n} {{; set FIX 5; }}; set FIX 6", f"wait V 6; for c{n} {{; wait V 5; }}"
        )

    assert sets_first(15) == set()
    assert sets_first(16) == {"error cross-core-overflow"}
    side_by_side = "for c16 {; set FIX 5; }", "for c16 {; wait V 5; }"
    assert between(*side_by_side) == {"warning cross-core-overflow"}


def test_on_the_a5_only_the_first_vector_core_takes_part_in_an_unsplit_fifo():
    for target, expected in (("a5", False), ("a3", True)):
        text = mixed("for c4 {; push; }", "for c4 {; only 0 pop; only 0 free; }", target)
        assert (
            "error cross-core-hang" in coded(text.replace("split = 1", "split = 0"))
        ) == expected


def test_atomic_stores_of_two_cores_need_no_order():
    atomic = r"\g<0> {atomicType = #pto<atomic_type atomic_add>}"
    assert coded(re.sub(r"pto.tstore.*", atomic, mixed("st 0", "st 0"))) == []
    assert coded(re.sub(r"pto.tstore.*", atomic, mixed("st 0", "st 0"), count=1))


def test_a_global_entry_is_the_producers_from_its_alloc_to_its_push():
    how = "{id = 0, split = 1}"
    alloc = f"%e@ = pto.talloc_to_aiv {how} -> {WINDOW}"
    store = f"pto.tstore ins(%out : {ACC}) outs(%e0 : {WINDOW})"
    push = f"pto.tpush_to_aiv(%e0 : {WINDOW}) {how}"
    pop = f"%e@ = pto.tpop_from_aic {how} -> {WINDOW}"
    assert between(f"{alloc}; {store}; {push}", pop) == set()
    assert between(f"{alloc}; {push}; {store}", pop) == {"error fifo-use-after-release"}
    assert between(f"{alloc}; {push}; {alloc}", pop, slots=1) == {"error cross-core-hang"}


def test_ids_must_be_free_and_in_range():
    assert between("set FIX 16", "drain") == {"error cross-core-id-out-of-range"}
    assert between("push; set FIX 1", "pop") == {"warning cross-core-id-taken"}
    lowered = mixed("push; set FIX 7", "pop").replace("dir_mask = 3", "dir_mask = 3, flag_base = 4")
    assert coded(lowered) == ["error cross-core-id-taken"]


def test_a_flag_between_the_vector_cores_needs_both():
    meet = "pto.sync.set <PIPE_MTE3>, 5 {ffts_mode = 1 : i32}"
    assert between("drain; st 2", f"only 0 st 0; {meet}; wait MTE2 5; only 1 ld 0") == set()
    assert between("drain; st 2", "only 0 st 0; only 1 ld 0") == {"warning cross-core-race"}
    assert between("drain; st 2", f"only 0 {meet}; wait MTE2 5") == {"error cross-core-hang"}


@pytest.mark.parametrize(("mode", "reader", "races"), [(0, 0, True), (1, 0, False), (1, 1, True)])
def test_the_cube_writes_the_ub_of_one_vector_core(mode, reader, races):
    move = f"pto.tmov ins(%out : {ACC}) outs(%far : {VEC})"
    move += f" {{accToVecMode = #pto.acc_to_vec_mode<single_mode_vec{mode}>}}"
    cube = f"%far = pto.alloc_tile addr = %at0 : {VEC}; {move}"
    assert bool(between(cube, f"only {reader} st 0", target="a5")) == races
    signalled = f"{cube}; set FIX 5; set FIX 21", f"wait MTE3 5; only {reader} st 0"
    assert between(*signalled, target="a5") == set()


def test_syncall_orders_the_kinds_of_core_that_it_names():
    meet = "pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<{}>"
    everyone, vectors = meet.format("mix"), meet.format("aiv_only")
    assert between(f"st 0; {everyone}", f"{everyone}; ld 0") == set()
    assert between("st 0", f"{vectors}; ld 0") == {"error cross-core-race"}
    assert between("st 0", f"{everyone}; ld 0") == {"error cross-core-hang"}


def test_sets_of_one_id_from_unordered_pipes_are_not_trusted():
    assert between("set FIX 5; set MTE2 5", "wait V 5; wait V 5") == {"warning not-checked"}


def test_both_ends_of_a_fifo_must_agree():
    assert "error fifo-ends-differ" in coded(mixed("push", "pop").replace("num = 2", "num = 4", 1))


@pytest.mark.parametrize(
    ("target", "words", "expected"),
    [
        ("a5", "pop; USE; free; pop; free", set()),
        ("a5", "pop; free; USE; pop; free", {"error fifo-use-after-release"}),
        ("a5", "pop; free; free; pop", {"error fifo-free-without-pop"}),
        ("a3", "pop; free; USE; pop", set()),
        ("a3", "pop; pop; USE", {"error fifo-use-after-release"}),
    ],
)
def test_a_slot_is_used_only_while_it_is_held(target, words, expected):
    use = f"pto.texp ins(%popped0 : {VEC}) outs(%out : {VEC})"
    assert between("push; push", words.replace("USE", use), target=target, slots=1) == expected


@pytest.mark.parametrize(("base", "expected"), [(2048, []), (2047, ["error fifo-ring-overlap"])])
def test_a_ring_keeps_clear_of_tiles(base, expected):
    text = mixed("push", "pop; ld 0; free", target="a5")
    assert coded(text.replace("8192", str(base))) == expected


def test_the_inserter_reports_a_race_between_cores_and_does_not_mend_it():
    with pytest.raises(ptosched.Error, match="race between cores") as raised:
        ptosched.run(mixed("st 0", "ld 0", form="entry"), INSERT)
    assert "ptosched's own" not in "".join(raised.value.diagnostics)


def test_the_calls_of_an_entry_get_no_flags():
    output = ptosched.run(
        mixed("st 0; set FIX 5", "wait MTE2 5; ld 0", form="entry"), INSERT
    ).output
    assert "_flag" not in output[output.index("func.func @k(") :]


def block_of(text, **options):
    result = ptosched.run(text, ptosched.Options(insert_sync=True, **options))
    functions = json.loads(result.report("json"))["sections"][0]["functions"]
    (block,) = [function["block"] for function in functions if function["block"]]
    return block, functions, result


@pytest.mark.parametrize("form", ["functions", "sections", "entry"])
def test_the_estimate_adds_up_work_that_waits_for_another_core(form):
    block, _, _ = block_of(mixed("st 0; set FIX 5", "wait MTE2 5; ld 0", form=form))
    cube, *vectors = block["cores"]
    assert [core["name"] for core in vectors] == ["vector0", "vector1"]
    assert cube["waiting"] == 0
    for core in vectors:
        assert core["waiting"] == cube["end"] == cube["pipes"][0]["busy"] > 0
        assert core["end"] == cube["end"] + core["pipes"][0]["busy"]
    assert {(wait["op"], wait["cycles"]) for wait in block["waits"]} == {
        ("pto.sync.wait", cube["end"])
    }


def test_the_estimate_of_a_long_loop_grows_with_its_trips():
    short, long = (block_of(EXAMPLE, arg={"blocks": n})[0] for n in (100, 100_000))
    assert long["complete"]
    assert long["cores"][1]["end"] == pytest.approx(1000 * short["cores"][1]["end"], rel=0.03)


def test_the_trace_shows_all_cores_and_what_joins_them():
    events = json.loads(block_of(EXAMPLE)[2].report("trace"))["traceEvents"]
    last = [event for event in events if event["pid"] == events[-1]["pid"]]
    tracks = {e["tid"]: e["args"]["name"] for e in last if e["name"] == "thread_name"}
    assert {"cube M", "cube FIX", "vector0 V", "vector1 MTE3"} <= set(tracks.values())
    assert any(event["name"] == "wait in tpop_from_aic" for event in last)
    starts, ends = ([tracks[e["tid"]] for e in last if e["ph"] == phase] for phase in "sf")
    assert ("cube FIX", "vector1 V") in set(zip(starts, ends, strict=True))


CELL = "!pto.partition_tensor_view<1xi32>"
NOTIFY = f"pto.comm.tnotify(%cell, %one : {CELL}, i32) {{notifyOp = #pto<notify_op set>}}"
FENCE = "pto.fence.barrier_all #pto.fence_scope<gm>"
STORE, LOAD = "pto.tstore ins($a) outs($out)", "pto.tload ins($in) outs($a)"


def notifying(*lines):
    return kernel("\n".join(lines), arguments=f", %cell: {CELL}, %one: i32", a="f")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([STORE, NOTIFY], ["error notify-overtakes"]),
        ([STORE, "|MTE2", NOTIFY], ["error notify-overtakes"]),
        ([LOAD, NOTIFY], ["warning notify-overtakes"]),
        ([STORE, FENCE, NOTIFY], []),
        ([STORE, "|MTE3", NOTIFY], []),
        ([STORE, "MTE3->S", NOTIFY], []),
        ([NOTIFY, STORE], []),
    ],
)
def test_a_notify_must_not_overtake_its_data(lines, expected):
    assert coded(notifying(*lines)) == expected


@pytest.mark.parametrize(
    ("lines", "fences"),
    [
        ([STORE, NOTIFY, NOTIFY], 1),
        ([NOTIFY, STORE], 0),
        (["scf.for %t = %c0 to %n step %c1 {", NOTIFY, STORE, "}"], 1),
        (["scf.for %t = %c0 to %n step %c1 {", STORE, FENCE, "}", NOTIFY], 1),
        ([STORE, "scf.for %t = %c0 to %n step %c1 {", FENCE, "}", NOTIFY], 2),
        ([STORE, "scf.for %t = %c0 to %c1 step %c1 {", FENCE, "}", NOTIFY], 1),
    ],
)
def test_the_inserter_drains_the_pipes_before_a_notify(lines, fences):
    assert ptosched.run(notifying(*lines), INSERT).output.count(FENCE) == fences
