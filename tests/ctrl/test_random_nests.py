"""Properties of --optimize-ctrl on seeded random nests, judged by running them on numbers."""

import json
import random
import re
import subprocess
from functools import cache

import pytest
from ctrl.execute import Run, read
from ctrl.nests import BOUNDS, Nest

import ptosched

OPTIMIZE = ptosched.Options(optimize_ctrl=True, validate_emission=True, input_format="pto")
SEEDS = range(150)


@cache
def optimized(seed, without=()):
    text = Nest(seed, without).text
    result = ptosched.run(text, OPTIMIZE)
    assert result.diagnostics == []
    return text, result


def runs(before, after, seed, count=8):
    chosen, modules = random.Random(seed), (read(before), read(after))
    for _ in range(count):
        arguments = {name[1:]: chosen.choice([0, 0, 1, 1, 2, 3]) for name in BOUNDS}
        entry, word = chosen.getrandbits(64), chosen.getrandbits(64)
        yield [Run(module, entry, word=word, **arguments) for module in modules]


def test_every_op_sees_what_it_saw():
    for seed in SEEDS:
        text, result = optimized(seed)
        for before, after in runs(text, result.output, seed):
            assert after.seen == before.seen, seed


@pytest.mark.parametrize("without", [("branch",), ("loop",)])
def test_no_path_runs_more_accesses(without):
    """Only a mode under a branch in a loop is set on trust, so each is left out in turn."""
    for seed in range(100):
        text, result = optimized(seed, without)
        for before, after in runs(text, result.output, seed):
            assert after.seen == before.seen, seed
            assert after.accesses <= before.accesses, seed


def test_a_loop_is_reported_as_hoisted_exactly_if_it_has_no_access_left():
    verdicts = set()
    for seed in SEEDS:
        text, result = optimized(seed)
        old, new = read(text), read(result.output)
        loops = [[op for op in module.ops() if op.name == "scf.for"] for module in (old, new)]
        is_clear = {
            old.line(was): not any(op.name.endswith("et_ctrl") for op in now.walk())
            for was, now in zip(*loops, strict=True)
        }
        for function in json.loads(result.report("json"))["sections"][0]["functions"]:
            for loop in function["loops"]:
                assert loop["hoisted"] == is_clear[loop["line"]], seed
                verdicts.add(loop["blocker"] and loop["blocker"]["cause"])
    assert verdicts >= {None, "mixed", "observer", "write", "clobber", "bounds", "region"}


def test_a_second_run_is_safe_and_adds_nothing():
    for seed in SEEDS[:50]:
        once = optimized(seed)[1].output
        twice = ptosched.run(once, OPTIMIZE)
        assert twice.diagnostics == []
        for before, after in runs(once, twice.output, seed, 4):
            assert after.seen == before.seen, seed
            assert after.accesses <= before.accesses, seed


LAYOUTS = {
    "crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
    "tabs": lambda text: text.replace("  ", "\t"),
    "one line": lambda text: text.replace("\n", " "),
    "no indentation": lambda text: re.sub(r"(?m)^ +", "", text),
    "comments after": lambda text: text.replace("\n", " // 矩阵 }\n"),
    "comments above": lambda text: re.sub(r"(?m)^( *)(?=\S)", r"\1// 注\n\1", text),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_nothing_but_layout(layout):
    def tokens(text):
        return re.sub(r"//.*|\ufeff", "", text).split()

    for seed in SEEDS[:25]:
        text, plain = optimized(seed)
        given = LAYOUTS[layout](text)
        output = ptosched.run(given, OPTIMIZE).output
        assert tokens(output) == tokens(plain.output), seed
        assert output.count("//") == given.count("//"), seed
        assert layout != "crlf" or "\n" not in output.replace("\r\n", "")


def test_mlir_accepts_the_result(tool):
    text = "// -----\n".join(optimized(seed)[1].output for seed in SEEDS)
    command = [tool("mlir-opt-19"), "--allow-unregistered-dialect", "--split-input-file"]
    done = subprocess.run(command, input=text, text=True, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert "scf.if" in done.stdout
