"""The passes on whole files: the examples, changed in many ways, and real kernels."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

import ptosched
from ptosched.passes.sync.synchronise import synchronise
from ptosched.pto.dialect.optable import op_table
from ptosched.pto.pipes import pipetable

TOP = Path(__file__).parents[2]
EXP, RING = ((TOP / "examples/sync" / name).read_text() for name in ("exp.pto", "ring.pto"))
INSERT, CHECK = ptosched.Options(insert_sync=True), ptosched.Options(check_sync=True)
LIT = sorted((TOP / "tests/lit").glob("*-sync/*.pto"))


def function_report(text, options=INSERT):
    (section,) = json.loads(ptosched.run(text, options).report("json"))["sections"]
    return section["functions"][0]


def test_every_rule_names_ops_and_pipes_that_exist():
    assert set(pipetable.rules()) <= set(op_table())
    steps = [step for rules in pipetable.rules().values() for rule in rules for step in rule.steps]
    assert {step.pipe for step in steps} == set(pipetable.PIPES)
    assert {letter for s in steps for letter in s.ins + s.outs + s.tiles} == set("rwxst-")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("  ", "\t"),
        str.rstrip,
    ],
)
def test_new_lines_follow_the_way_the_file_was_saved(saved):
    assert ptosched.run(saved(RING), INSERT).output == saved(ptosched.run(RING, INSERT).output)


def test_a_kernel_on_one_line_gets_the_same_flags():
    aliases, _, module = re.sub(r"//.*", "", RING).partition("module")
    crammed = ptosched.run(f"{aliases}module {' '.join(module.split())}", INSERT).output
    assert crammed.split() == re.sub(r"//.*", "", ptosched.run(RING, INSERT).output).split()


def test_flags_that_fail_the_check_are_not_written(monkeypatch):
    def forgetful(kernel, functions, doubts):
        return {
            f: one._replace(edits=one.edits[1:])
            for f, one in synchronise(kernel, functions, doubts).items()
        }

    monkeypatch.setattr("ptosched.passes.sync.synchronise.synchronise", forgetful)
    with pytest.raises(ptosched.Error, match="the inserted flags fail the check"):
        ptosched.run(EXP, INSERT)


def test_a_second_slot_moves_the_limit_from_the_buffer_to_a_pipe():
    single, double = (function_report(text)["estimate"] for text in (EXP, RING))
    assert (single["limit"]["kind"], single["limit"]["name"]) == ("buffer", "%x")
    assert (double["limit"]["kind"], double["limit"]["name"]) == ("pipe", "MTE2")
    assert double["cycles"] == single["limit"]["cycles"] < single["cycles"]


def test_the_trace_joins_pipes_by_their_flags():
    events = json.loads(ptosched.run(EXP, INSERT).report("trace"))["traceEvents"]
    names = [e for e in events if e["name"] == "thread_name"]
    tracks = {(e["pid"], e["tid"]): e["args"]["name"] for e in names}
    for phase, side in (("s", 0), ("f", 1)):
        ends = [event for event in events if event["ph"] == phase]
        assert len(ends) == 7 + 7 + 6 + 6
        for end in ends:
            assert tracks[end["pid"], end["tid"]] == end["name"].split()[0].split("->")[side]


def test_the_graph_can_be_drawn(tool):
    graph = ptosched.run(EXP, INSERT).report("dot")
    drawn = subprocess.run([tool("dot"), "-Tsvg"], input=graph, text=True, capture_output=True)
    assert drawn.stdout.count('class="edge"') == 4


def test_names_stay_plain_text():
    report = ptosched.run(EXP.replace("@exp", '@"[bold]x"'), INSERT).report("rich")
    assert "Pipes of @[bold]x" in report


def test_loops_may_be_nested_deeply():
    # Only a run can tell that they make no trips.
    opening = "%none = arith.xori %rows, %rows : index\n"
    opening += "".join(f"scf.for %i{n} = %c0 to %none step %c1 {{\n" for n in range(60))
    text = EXP.replace("    scf.for", opening + "scf.for").replace("return", "}\n" * 60 + "return")
    assert function_report(text)["check"]["all_paths"]


def mutated(text, seed):
    choice = random.Random(seed)
    tokens = re.findall(r"[%\w.!]+|\s+|.", re.sub(r"//.*", "", text))
    words = [n for n, token in enumerate(tokens) if re.match(r"[%\w!]", token)]
    for at in choice.choices(words, k=choice.randint(1, 3)):
        alike = [tokens[n] for n in words if tokens[n][:1] == tokens[at][:1]]
        numbers = ["0", "-1", "9" * 18] * tokens[at].isdigit()
        tokens[at] = choice.choice([*alike[:8], *numbers, ""])
    return "".join(tokens)


@pytest.mark.parametrize("path", LIT, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_mutated_kernels_get_a_result_or_a_diagnostic(path):
    for seed in range(6):
        try:
            result = ptosched.run(mutated(path.read_text(), seed), [INSERT, CHECK][seed % 2])
        except ptosched.Error as error:
            assert any(": error: " in line for line in error.diagnostics)
        else:
            assert json.loads(result.report("json"))["sections"]


def test_real_kernels_gain_only_lines_and_pass_the_check(corpus):
    for path in sorted((corpus / "pto/sync").glob("*.pto"))[::80]:
        text = path.read_text()
        lines = iter(ptosched.run(text, INSERT).output.replace("} else {", "}").splitlines())
        assert all(line in lines for line in text.replace("} else {", "}").splitlines())


def test_the_hard_cases_need_no_stop_of_all_pipes(corpus):
    for path in sorted((corpus / "pto/cases").glob("sync_*.pto")):
        report = function_report(path.read_text())
        assert (report["barriers"]["ALL"], report["merged"]) == (1, 0)
