"""Whole kernels: what they run, and the limits of shape."""

import json
import tomllib

import pytest
from ctrl.execute import ONES, Run, read

import ptosched
from ptosched.ir.limits import MAX_NESTING
from ptosched.pto.dialect import optable
from ptosched.pto.semantics import registers

ALL = ptosched.Options(
    expand_mad=True, optimize_ctrl=True, validate_emission=True, input_format="pto"
)
GUARD = "pto.ctrl_state_guard controlled_bits(7) required_bits({}) {{\npto.mad_raw %w : i64\n}}\n"
MODE_BITS = 1 << 45 | 1 << 46 | 1 << 47 | 1 << 51


def function(body, bounds=()):
    arguments = ", ".join(["%w: i64", *(f"%{name}: index" for name in bounds)])
    constants = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
    return f"func.func @f({arguments}) {{\n{constants}{body}return\n}}\n"


def loop(bound, body):
    return f"scf.for %i_{bound} = %c0 to %{bound} step %c1 {{\n{body}}}\n"


def optimized(text):
    result = ptosched.run(text, ALL)
    assert result.diagnostics == []
    return result


def test_the_gemm_nest_has_one_read_and_two_writes_outside_its_loops(corpus):
    result = optimized((corpus / "pto/cases/ctrl_gemm_nest.pto").read_text())
    (gemm,) = json.loads(result.report("json"))["sections"][0]["functions"]
    before, after = (
        [tuple(d[side].values()) for d in gemm["depths"]] for side in ("before", "after")
    )
    assert before[3] == (4, 8, 16)
    assert after == [(1, 2, 1), (0, 0, 0), (0, 0, 0), (0, 0, 0)]
    assert Run(read(result.output), ONES).accesses == 3


@pytest.mark.parametrize(("steps", "accesses"), [(0, 0), (1, 3), (5, 3), (50, 3)])
def test_the_first_step_branch_does_not_pay_for_each_step(corpus, steps, accesses):
    output = optimized((corpus / "pto/cases/ctrl_first_step_branch.pto").read_text()).output
    run = Run(read(output), ONES, steps=steps)
    seen = [ctrl for _, ctrl, *_ in run.seen if ctrl is not None]
    assert seen == [ONES & ~MODE_BITS] * steps + [ONES, ONES]
    assert run.accesses == accesses


def test_what_ptoas_emitted_is_optimised_and_then_stays(corpus):
    paths = sorted(corpus.glob("pto/ctrl/*.pto"))
    assert paths
    for path in paths:
        once = optimized(path.read_text()).output
        assert once.count("sbitset") < path.read_text().count("sbitset"), path.name
        assert optimized(once).output == once, path.name


def test_a_nest_as_deep_as_the_limit_passes_its_check():
    bounds, body = [f"n{n}" for n in range(MAX_NESTING - 3)], GUARD.format(0)
    for position, bound in enumerate(bounds):
        body = loop(bound, body + GUARD.format(position % 3))
    assert "guard" not in optimized(function(body, bounds)).output


def test_more_bounds_than_one_test_takes_stop_the_hoist():
    bounds = [f"n{n}" for n in range(9)]
    text = function(loop("n0", "".join(loop(n, GUARD.format(0)) for n in bounds[1:])), bounds)
    result = optimized(text)
    assert "loop=4 depth=1 hoisted=no cause=many-bounds" in result.report("text")
    for idle in bounds:
        trips = dict.fromkeys(bounds, 2) | {idle: 0}
        assert Run(read(result.output), ONES, **trips).seen == Run(read(text), ONES, **trips).seen


def test_a_long_row_of_loops_in_turn_passes_its_check():
    bounds = [f"n{n}" for n in range(150)]
    loops = "".join(loop(bound, GUARD.format(n % 3)) for n, bound in enumerate(bounds))
    for start in ("", GUARD.format(5)):
        assert "guard" not in optimized(function(start + loops, bounds)).output


def test_a_second_register_needs_only_data(monkeypatch):
    more = {
        "ops.toml": "[[demo]]\nnames = 'get set clear raise use'\n"
        "[[demo]]\nnames = 'guard'\nregions = true",
        "state.toml": "[MODE]\nquery = 'demo.get'\nwrite = 'demo.set'\nconsume = 'demo.use'",
    }
    entry = {
        "guard": "demo.guard",
        "guarded": "demo.use",
        "guarded_noun": "use",
        "clear_bit": "demo.clear",
        "set_bit": "demo.raise",
        "documented_bits": [0],
        "levels": {},
        "exempt": "",
    }
    load, both = optable._load, [*registers.registers()]
    monkeypatch.setattr(optable, "_load", lambda name: load(name) | tomllib.loads(more[name]))
    optable.op_table.cache_clear()
    try:
        both.append(registers._register("MODE", entry))
        monkeypatch.setattr("ptosched.passes.ctrl.optimize.registers", lambda: both)
        use = "demo.guard controlled_bits(1) required_bits(1) {\ndemo.use\n}\n"
        output = optimized(function((use + GUARD.format(0)) * 2)).output
    finally:
        optable.op_table.cache_clear()
    wanted = {"demo.get": 1, "demo.raise": 1, "demo.set": 2, "get_ctrl": 1, "set_ctrl": 2}
    assert {name: output.count(name) for name in wanted} == wanted


def test_a_mode_set_after_a_long_row_of_loops_is_still_known_to_the_check():
    bounds = [f"n{n}" for n in range(2 * 70)]
    pairs = (
        f"scf.for %once = %c0 to %c1 step %c1 {{\n{loop(a, guard)}{loop(b, guard)}}}\n"
        for n, (a, b) in enumerate(zip(bounds[::2], bounds[1::2], strict=True))
        for guard in [GUARD.format(n % 3)]
    )
    assert "guard" not in optimized(function(GUARD.format(5) + "".join(pairs), bounds)).output
