"""Codes, the comments that accept findings, and kernels that must raise no alarm."""

import json
import random
import re
from itertools import product
from pathlib import Path

import pytest
from sync.small import TYPES, coded, inserted, kernel

import ptosched
from ptosched.check.sync import findings
from ptosched.ir.affine import Affine, Interval
from ptosched.ir.inequalities import System
from ptosched.ir.source import Source
from ptosched.passes.sync.synchronise import synchronise
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module

MANUAL = (Path(__file__).parents[2] / "docs/findings.md").read_text()
LOAD, EXP = "pto.tload ins($in) outs($a)", "pto.texp ins($a) outs($b)"
ACCEPT = "// ptosched: accept race"


def test_every_code_has_its_section_in_the_manual():
    others = [findings.NOT_CHECKED, findings.IMPLIED_FLAG, "unknown-code", "wrong-extract"]
    others += ["all-pipes-stopped"]
    assert sorted(re.findall(r"^### `(.*)`", MANUAL, re.M)) == sorted(findings.codes() + others)


@pytest.mark.parametrize(
    "body", [f"{LOAD}\n{ACCEPT}\n{EXP}", f"{LOAD}\n{EXP} {ACCEPT}: why", f"{ACCEPT}\n{LOAD}\n{EXP}"]
)
def test_a_comment_at_either_op_accepts_a_race_and_the_report_counts_it(body):
    result = ptosched.run(
        kernel(body, a="f", b="f"), ptosched.Options(check_sync=True, werror=True)
    )
    check = json.loads(result.report("json"))["sections"][0]["functions"][0]["check"]
    assert (check["errors"], check["warnings"], check["accepted"]) == (0, 0, 1)
    assert "accepted=1" in result.report("text")


def test_a_comment_accepts_its_own_code_at_its_own_op_and_no_more():
    tiles = dict.fromkeys("abc", "f")
    body = f"{LOAD}\n{EXP} {ACCEPT}\npto.tabs ins($a) outs($c)"
    assert coded(kernel(body, **tiles)) == ["error race"]
    body = f"{LOAD}\n{EXP} // ptosched: accept flag-left-set, rase"
    assert coded(kernel(body, **tiles)) == ["warning unknown-code", "error race"]


def test_a_comment_can_accept_what_was_not_checked():
    assert coded(kernel("pto.tnew ins($a)", a="f")) == ["warning not-checked"]
    assert coded(kernel("pto.tnew ins($a) // ptosched: accept not-checked", a="f")) == []


def test_a_flag_is_explained_by_the_hazard_that_needs_it():
    """The flag from V brings the first load to MTE3 too, but the one from MTE2 alone would do."""
    body = f"""
        {LOAD}
        MTE2->V
        {EXP}
        V->MTE3
        pto.tload ins($in) outs($c)
        MTE2->MTE3
        pto.tstore ins($a) outs($out)
        |MTE3
        pto.tstore ins($b) outs($out)
        |MTE3
        pto.tstore ins($c) outs($out)"""
    result = ptosched.run(kernel(body, a="f", b="f", c="f"), ptosched.Options(check_sync=True))
    flags = json.loads(result.report("json"))["sections"][0]["functions"][0]["flags"]
    named = {(f["source"], f["destination"]): f["hazard"]["bytes"] for f in flags}
    assert named["V", "MTE3"] == "vec[8192, 9216)"
    assert named["MTE2", "MTE3"] == "vec[16384, 17408)"


VIEW, ANY_WINDOW = "!pto.tensor_view<?x?xf32>", "!pto.partition_tensor_view<?x64xf32>"


def stores(body):
    """`store ROW COLUMN ROWS` stores a window of 64 columns, and `x = op a b` computes."""
    lines = [f"%c{n} = arith.constant {n} : index" for n in (4, 8, 16, 32, 64, 1024)]
    lines += [
        f"%v = pto.make_tensor_view %p, shape = [%c1024, %c1024], strides = [%c1024, %c1] : {VIEW}"
    ]
    for name in "idx", "num":
        lines += [
            f"%own_{name} = pto.get_block_{name}",
            f"%{name} = arith.index_cast %own_{name} : i64 to index",
        ]
    for n, word in enumerate(body.split(";")):
        match word.split():
            case ["store", row, column, rows]:
                place = f"offsets = [%{row}, %{column}], sizes = [%{rows}, %c64]"
                lines.append(f"%w{n} = pto.partition_view %v, {place} : {VIEW} -> {ANY_WINDOW}")
                lines.append(
                    f"pto.tstore ins(%a : !pto.tile_buf<{TYPES['f']}>) outs(%w{n} : {ANY_WINDOW})"
                )
            case [result, "=", op, left, right]:
                lines.append(f"%{result} = arith.{op} %{left}, %{right} : index")
            case _:
                lines.append(word)
    return kernel("\n".join(lines), arguments=", %p: !pto.ptr<f32>", a="f")


GRID = "scf.for %t = %c0 to %c32 step %c1 {{; b = addi idx t; q = divsi b c16; r = remsi b {};"
GRID += "row = muli q c4; column = muli r c64; store row column c4; }}"
RING = "m = addi n {}; s = remui n c16; t = remui m c16; x = muli s c4; y = muli t c4;"
RING += "store x c0 c4; store y c0 c4"
STRIDED = "scf.for %t = %idx to %n step %num {{; row = muli t {}; store row c0 c4; }}"


@pytest.mark.parametrize(
    ("body", "right", "wrong"),
    [
        ("rows = minsi n c8; store c0 c0 rows; store {} c0 c4", "n", "c4"),
        (GRID, "c16", "c8"),
        (RING, "c1", "c16"),
        (STRIDED, "c4", "c2"),
    ],
)
def test_related_numbers_keep_stores_apart(body, right, wrong):
    assert coded(stores(body.format(right))) == []
    assert "|MTE3" not in inserted(stores(body.format(right)))
    assert coded(stores(body.format(wrong))) == ["error race"]
    assert "|MTE3" in inserted(stores(body.format(wrong)))


def test_a_loops_bound_and_a_cores_count_keep_stores_apart():
    loop = "scf.for %t = %idx to %n step %c1 {; store t c0 c1; }"
    assert coded(stores(f"{loop}; store n c0 c1")) == []
    assert coded(stores("store idx c0 c1; store num c0 c1")) == []


@pytest.mark.parametrize(("last", "expected"), [("c32", []), ("c31", ["race"])])
def test_a_condition_keeps_stores_apart(last, expected):
    guarded = "%c31 = arith.constant 31 : index; %low = arith.cmpi sle, %n, %c31 : index;"
    guarded += f"scf.if %low {{; store n c0 c1; }}; store {last} c0 c1"
    assert [found.split()[1] for found in coded(stores(guarded))] == expected


def test_a_run_time_step_may_be_of_any_length():
    body = "scf.for %t = %c0 to %c32 step %n {; u = addi t c16; store t c0 c1; store u c0 c1; }"
    kernel = Kernel(Module(Source("k.pto", stores(body))))
    (insertion,) = synchronise(kernel, kernel.module.functions).values()
    assert "<PIPE_MTE3>" in kernel.module.source.rewritten(insertion.edits).text


def test_stores_that_other_inputs_bring_together_are_a_warning():
    assert coded(stores("store n c0 c4; store c1024 c0 c4")) == ["warning race"]


@pytest.mark.parametrize(
    ("rows", "valid", "expected"),
    [(160, "", []), (144, "", ["error race"]), (160, ", valid=?x?", ["warning race"])],
)
def test_large_products_accumulate_without_a_barrier(rows, valid, expected):
    tiles = {
        "l": (f"left, {rows}x16xf16{valid}, slayout=row_major", 0),
        "r": ("right, 16x16xf16, slayout=col_major", 0),
        "c": (TYPES["acc"].replace("16x16", f"{rows}x16"), 0),
    }
    text = kernel(
        "pto.tmatmul ins($l, $r) outs($c)\npto.tmatmul.acc ins($c, $l, $r) outs($c)", **tiles
    )
    assert coded(text) == expected
    assert inserted(text) == "tmatmul |M tmatmul.acc"


def test_the_solver_never_refutes_what_has_a_solution_and_mostly_refutes_the_rest():
    unsolvable = refuted = 0
    for seed in range(300):
        choice, system = random.Random(seed), System()
        variables = [system.variable(Interval(-3, 3)) for _ in range(3)]
        rows = [[choice.randint(-7, 7) for _ in range(4)] for _ in range(4)]
        for number, (constant, *factors) in enumerate(rows):
            form = Affine(constant)
            for variable, factor in zip(variables, factors, strict=True):
                form = form.plus(variable.times(factor))
            (system.at_most if number else system.equal)(Affine(), form)
        sums = (
            [c + a * x + b * y + d * z for c, a, b, d in rows]
            for x, y, z in product(range(-3, 4), repeat=3)
        )
        if any(values[0] == 0 and min(values) >= 0 for values in sums):
            assert system.may_hold(), seed
        else:
            unsolvable, refuted = unsolvable + 1, refuted + (not system.may_hold())
    assert refuted > 0.9 * unsolvable > 50
