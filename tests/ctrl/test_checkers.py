"""The checkers reject wrong results, and the passes act on that."""

import json
import random
import re
from pathlib import Path

import pytest
from ctrl.execute import Run, read
from ctrl.nests import BOUNDS, Nest

import ptosched
from ptosched.check.ctrl.expansion import check_expansion
from ptosched.check.ctrl.state import check_state
from ptosched.ir.diagnostics import Log
from ptosched.passes.ctrl import emit, expand
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.registers import Override, registers

OPTIMIZE = ptosched.Options(optimize_ctrl=True, input_format="pto")
EXPAND = ptosched.Options(expand_mad=True, input_format="pto")
TYPES = "!pto.ptr<f32, l0a>, !pto.ptr<f32, l0b>, !pto.ptr<f32, l0c>"
SEMANTIC = f"""
func.func @f(%a: !pto.ptr<f32, l0a>, %b: !pto.ptr<f32, l0b>, %c: !pto.ptr<f32, l0c>,
             %m: i64, %k: i64, %flag: i32, %n0: index, %n1: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 16 : i64
  scf.for %i = %c0 to %n0 step %c1 {{
    pto.mad %a, %b, %c, %m, %n, %k unit_flag_value(%flag) nosat : {TYPES}, i64, i64, i64, i32
    pto.set_flag[<PIPE_M>, <PIPE_FIX>, <EVENT_ID0>]
  }}
  pto.mte_l0c_gm %c : !pto.ptr<f32, l0c>
  return
}}
"""


def state_fault(before, after):
    versions = [(Constants(module), module.functions[0]) for module in (before, after)]
    return check_state(registers()[0], *versions)


def replaced(text, old, new):
    changed, count = re.subn(old, new, text, count=1)
    assert count
    return changed


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        (r"pto.set_ctrl %ctrl :", "pto.set_ctrl %unread :", 11, "'pto.mte_l0c_gm' would see"),
        (r"slt, %c0, %n0", "slt, %c0, %n1", 8, "'pto.mad_raw' would see"),
        (r"slt, %c0, %n0", "slt, %c1, %n0", 8, "'pto.mad_raw' would see"),
        (r"cmpi slt", "cmpi ult", 8, "'pto.mad_raw' would see"),
        (r"constant 48 :", "constant 49 :", 8, "'pto.mad_raw' would see"),
        (r"scf.yield %ctrl_read ", "scf.yield %ctrl_mode ", 11, "'pto.mte_l0c_gm' would see"),
        (r"  return", "pto.set_ctrl %unread : i64\nreturn", 12, "after 'func.return' there"),
        (r"pto.set_flag.*", "", 9, "the code at 'pto.set_flag' would be different"),
        (r"(pto.set_flag.*)", r"\1 \1", 7, "'scf.for' would hold a new 'pto.set_flag'"),
        (r"constant 12 :", "constant 13 :", 8, "'arith.shli' would get another value"),
    ],
)
def test_a_wrong_optimisation_is_found_at_its_op(old, new, line, problem):
    module = read(SEMANTIC)
    before = module.reread(expand.ExpandMad().run(module, Log()).source)
    after = ptosched.run(before.source.text, OPTIMIZE).output
    assert state_fault(before, read(after)) is None
    fault = state_fault(before, read(replaced(after, old, new)))
    assert (before.line(fault.op), str(fault)[: len(problem)]) == (line, problem)


def mutated(text, chosen):
    """One access dropped, moved, or given another value, or one test replaced by another."""
    lines = text.splitlines()
    writes = [n for n, line in enumerate(lines) if "set_ctrl" in line or "scf.if %runs" in line]
    at = chosen.choice(writes)
    stem = "%ctrl" if "set_ctrl" in lines[at] else "%runs"
    others = re.findall(rf"{stem}\w*(?= =)", text)
    how = chosen.randrange(3)
    if how == 0 or stem == "%runs":
        lines[at] = re.sub(r"%\w+(?![\w ]*=)", chosen.choice(others or ["%word"]), lines[at])
    else:
        line = lines.pop(at)
        if how == 1:
            lines.insert(min(at + chosen.choice([-2, -1, 1, 2, 3]), len(lines) - 2), line)
    return "\n".join(lines)


def test_whatever_a_run_on_numbers_shows_to_be_wrong_is_rejected():
    wrong = 0
    for seed in range(100):
        text, chosen = Nest(seed).text, random.Random(seed)
        before, output = read(text), ptosched.run(text, OPTIMIZE).output
        for _ in range(4 if "set_ctrl" in output else 0):
            try:
                after = read(ptosched.run(mutated(output, chosen), name="m.pto").output)
            except ptosched.Error:  # a name is out of its scope
                continue
            for _ in range(6):
                arguments = {name[1:]: chosen.randrange(4) for name in BOUNDS}
                entry = chosen.getrandbits(64)
                if Run(before, entry, **arguments).seen != Run(after, entry, **arguments).seen:
                    assert state_fault(before, after), seed
                    wrong += 1
                    break
    assert wrong > 100


def test_guards_whose_removal_fails_its_check_are_an_error(monkeypatch):
    guarded = ptosched.run(SEMANTIC, EXPAND).output
    monkeypatch.setattr(emit.Emitter, "_compute", lambda self, builder, word, bits: word)
    with pytest.raises(ptosched.Error, match=r"k.pto:\d+:\d+: error: the guards cannot be removed"):
        ptosched.run(guarded, OPTIMIZE, name="k.pto")


def test_a_function_that_fails_its_check_is_kept_with_a_warning(monkeypatch):
    text = (Path(__file__).parents[2] / "examples/ctrl/round_trips.pto").read_text()
    monkeypatch.setattr(emit.Emitter, "_compute", lambda self, builder, word, bits: word)
    result = ptosched.run(text, OPTIMIZE, name="k.pto")
    assert result.output == text
    assert re.match(
        r"k.pto:\d+:\d+: warning: the function is left as it was", result.diagnostics[0]
    )
    (function,) = json.loads(result.report("json"))["sections"][0]["functions"]
    assert function["status"] == "check-failed"
    assert "failed its check" in result.report()


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (r"required_bits\(\d+\)", "required_bits(0)", "the guard sets other bits"),
        (r"controlled_bits\(\d+\)", "controlled_bits(-1)", "the guard sets other bits"),
        (r"constant 12 :", "constant 24 :", "the last operand holds other"),
        (r"constant 3 :", "constant 7 :", "the last operand holds other"),
        (r"constant -\d+ :", "constant 268435456 :", "the last operand holds other"),
        (r"shli %k,", "shli %m,", "the last operand holds other"),
        (r"arith.ori", "arith.xori", "the last operand holds other"),
        (r"mad_raw %a, %b", "mad_raw %b, %a", "the raw op has other pointers"),
        (r"mad_raw", "mad_mx_raw", "it is not a guard around 'pto.mad_raw'"),
        (r"EVENT_ID0", "EVENT_ID1", "'pto.set_flag' has changed"),
        (r"  return", "", "the number of ops has changed"),
    ],
)
def test_a_wrong_expansion_is_found(old, new, problem):
    after = ptosched.run(SEMANTIC, EXPAND).output
    assert check_expansion(read(SEMANTIC), read(after)) is None
    fault = check_expansion(read(SEMANTIC), read(replaced(after, old, new)))
    assert str(fault).startswith(problem)


def test_an_expansion_that_fails_its_check_is_an_error(monkeypatch):
    read_mad = expand.read_mad
    monkeypatch.setattr(expand, "read_mad", lambda *a: read_mad(*a)._replace(modes=Override(1, 0)))
    with pytest.raises(ptosched.Error, match=r"k\.pto:8:5: error: the expansion failed its check"):
        ptosched.run(SEMANTIC, EXPAND, name="k.pto")


MAD = f"pto.mad_raw %a, %b, %c, %k : {TYPES}, i64"
GUARDED = f"pto.ctrl_state_guard controlled_bits(64) required_bits(64) {{\n{MAD}\n}}"
OBSERVER = "pto.mte_l0c_gm %c : !pto.ptr<f32, l0c>"
SET, RESTORE = "pto.set_ctrl %mode : i64", "pto.set_ctrl %plain : i64"
SAVE = "%plain = pto.get_ctrl : i64\n%mode = pto.sbitset1 %plain, %six : i64, i64 -> i64"


def function(*lines):
    head = SEMANTIC[: SEMANTIC.index("  scf.for")]
    return "\n".join([head, "%six = arith.constant 6 : i64", *lines, "return }"])


def loop(counter, bound, *lines):
    return "\n".join([f"scf.for {counter} = %c0 to {bound} step %c1 {{", *lines, "}"])


def test_a_mode_that_holds_only_in_the_first_trip_is_found():
    before = function(loop("%i", "%n0", GUARDED, OBSERVER))
    right = function(SAVE, loop("%i", "%n0", SET, MAD, RESTORE, OBSERVER))
    wrong = function(SAVE, SET, loop("%i", "%n0", MAD, RESTORE, OBSERVER), RESTORE)
    assert state_fault(read(before), read(right)) is None
    assert state_fault(read(before), read(wrong)).op.name == "pto.mad_raw"


def test_a_test_of_this_trip_cannot_undo_the_write_of_the_last():
    bound, runs = "%left = arith.subi %n1, %i : index", "%runs = arith.cmpi slt, %c0, %left : index"
    before = function(loop("%i", "%n0", bound, OBSERVER, loop("%j", "%left", GUARDED)))
    inner = [f"scf.if %runs {{\n{SET}\n}}", loop("%j", "%left", MAD)]
    restore = f"scf.if %runs {{\n{RESTORE}\n}}"
    right = function(SAVE, loop("%i", "%n0", bound, runs, OBSERVER, *inner, restore))
    wrong = function(SAVE, loop("%i", "%n0", bound, runs, restore, OBSERVER, *inner), RESTORE)
    assert state_fault(read(before), read(right)) is None
    assert state_fault(read(before), read(wrong)).op.name == "pto.mte_l0c_gm"


def test_a_mode_that_reaches_into_a_region_is_found():
    region = f"scf.execute_region {{\n{OBSERVER}\nscf.yield\n}}"
    before = read(function(GUARDED, region))
    assert state_fault(before, read(function(SAVE, SET, MAD, RESTORE, region))) is None
    wrong = read(function(SAVE, SET, MAD, region, RESTORE))
    assert state_fault(before, wrong).op.name == "scf.execute_region"


@pytest.mark.parametrize(
    ("between", "reads", "writes"),
    [
        ("%sum = arith.addi %m, %k : i64", 1, 2),
        ("%v = pto.vadd %m, %m, %m : !pto.vreg<64xf32>", 1, 4),
        ("pto.tadd ins(%a, %a) outs(%a)", 2, 4),
    ],
)
def test_vector_ops_may_read_the_register_and_tile_ops_change_it(between, reads, writes):
    output = ptosched.run(function(GUARDED, between, GUARDED), OPTIMIZE).output
    assert (output.count("pto.get_ctrl"), output.count("pto.set_ctrl")) == (reads, writes)


def test_a_round_trip_that_cannot_be_bettered_keeps_its_text():
    text = function(SAVE, SET, MAD, RESTORE)
    result = ptosched.run(text, OPTIMIZE)
    assert result.output == text
    assert "status=unchanged" in result.report("text")
