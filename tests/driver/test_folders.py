"""A folder as the input: its summary, its findings as JSON and SARIF, and its baseline."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from driver.command import CLIP, PROGRAMS, ROOT, ptosched
from jsonschema import Draft4Validator

from ptosched.ir.diagnostics import Diagnostic
from ptosched.ir.source import Location
from ptosched.report import summary
from ptosched.report.document import Look, Results, as_data, document, page

WAIT = ROOT / "examples/amdgpu/missing_wait.s"
SAVE = "--report=json", "--report-file=old.json"


@pytest.fixture
def model(tmp_path, monkeypatch):
    (tmp_path / "k/gpu code").mkdir(parents=True)
    shutil.copy(CLIP, tmp_path / "k")
    shutil.copy(WAIT, tmp_path / "k/gpu code")
    (tmp_path / "k/notes.txt").write_text("not a kernel")
    (tmp_path / "k/.hidden.pto").write_text("not a kernel")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "k"


def analyse(*flags):
    return ptosched("--sched=analyze", "-j1", *flags)


def test_the_summary_ranks_by_gain_and_goes_on_past_a_bad_file(model):
    (model / "bad.pto").write_text("a.use %x")
    shutil.copy(ROOT / "examples/mir/scale.mir", model)
    shutil.copy(ROOT / "examples/sync/exp.pto", model)
    done = ptosched("--sched=analyze", "k")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("k: 4 kernels in 5 files, of which 1 failed\n")
    assert done.stderr.count("k/bad.pto:1: error: use of undefined value %x") == 1
    rows = re.findall(r"(?m)^ (\w+) +\d(?:.* ([\d,]+) +[\d.]+%)?", done.stderr)
    assert {name for name, _ in rows} == {"scale", "exp", "running_sum", "clip"}
    saved = [int(cycles.replace(",", "") or 0) for _, cycles in rows]
    assert saved == sorted(saved, reverse=True) and saved[0] > 0
    assert re.search(r"running_sum .* 1 missing-wait", done.stderr)


def test_a_kernel_has_the_figures_of_its_own_report(model):
    joint = json.loads(analyse("k", "--report=json", "--report-file=-").stdout)
    alone = json.loads(analyse("k/clip.pto", "--report=json", "--report-file=-").stdout)
    assert [report["name"] for report in joint["reports"]] == [
        "clip.pto",
        "gpu code/missing_wait.s",
    ]
    assert joint["reports"][0] == alone
    (scope,) = alone["sections"][0]["functions"][0]["scopes"]
    (clip,) = (kernel for kernel in joint["kernels"] if kernel["name"] == "clip")
    assert clip["cycles"] == scope["before"]["cycles"] > scope["after"]["cycles"]
    assert (clip["cycles_after"], clip["bottleneck"]) == (scope["after"]["cycles"], "registers")
    (finding,) = joint["reports"][1]["findings"]
    assert finding["function"] == "running_sum"
    assert (finding["code"], finding["severity"], finding["line"]) == (
        "missing-wait",
        "warning",
        12,
    )


@pytest.mark.parametrize("width", [40, 100])
def test_the_summary_has_at_most_70_lines_however_much_there_is_to_say(width):
    estimate = {"cycles": 9, "limit": {"kind": "pipe", "name": "V"}, "inputs": {"%n": 1}}
    long = Diagnostic("error", Location("k.pto", 1), "long\nmessage " * 50, code="race")
    report = as_data(Results("k.pto", (), [long] * 3, [(1, "[bold]" * 30)]))
    report["sections"] = [
        {"kind": "pipes", "functions": [{"name": "[bold]" * 30, "estimate": estimate}]}
    ]
    text = page([[summary.as_rich([report] * 500, "k", "Saved")]], Look(width=width))
    assert len(text.splitlines()) < 70
    assert "and 456 more" in text and "and 1,490 more" in text and "[bold]" in text


def test_results_keep_their_places_and_are_not_read_again(model):
    for _ in range(2):
        done = ptosched("--sched=on", "k", "--output-dir=k/fast")
        assert (done.returncode, done.stderr.splitlines()[0]) == (0, "k: 2 kernels in 2 files")
    written = {path.relative_to(model / "fast").as_posix() for path in model.glob("fast/**/*.*")}
    assert written == {"clip.pto", "gpu code/missing_wait.s"}
    assert (model / "fast/clip.pto").read_text() == ptosched("--sched=on", CLIP).stdout


def test_a_terminal_shows_progress(model):
    reading, terminal = pty.openpty()
    command = [PROGRAMS / "ptosched", "--sched=analyze", "k", "--report-file=summary"]
    subprocess.run(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}, check=True)
    assert b"2/2" in os.read(reading, 1 << 16)
    os.close(reading), os.close(terminal)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("k", 2, "say what to do with the folder"),
        ("k --sched=on", 2, "need --output-dir"),
        ("k --sched=analyze --report=trace", 2, "a picture of its own"),
        ("k --sched=analyze --report-file=k/clip.pto", 2, "overwrite the input k/clip.pto"),
        ("k --sched=analyze --baseline=b --report-file=b", 2, "overwrite the baseline"),
        ("k/clip.pto --baseline=b", 2, "--baseline needs the passes"),
        ("k/clip.pto --sched=analyze --arg n=many", 2, "is not NAME=VALUE"),
        ("k --sched=analyze --arg ceiling=1,rwos=2", 1, "--arg: no input has a value %rwos"),
        ("k/clip.pto --sched=analyze --arg %ou=1", 1, "--arg: no input has a value %ou"),
        ("empty --sched=analyze", 1, "empty: error: no file in this folder ends in .pto"),
    ],
)
def test_what_cannot_be_done_is_refused(flags, status, message, model):
    Path("empty").mkdir(), Path("b").touch()
    done = ptosched(*flags.split())
    assert done.returncode == status and message in done.stderr


class TestBaseline:
    def test_lines_that_move_change_nothing(self, model):
        analyse("k", *SAVE)
        (model / "gpu code/missing_wait.s").write_text("\n\n" + WAIT.read_text())
        model.rename("elsewhere")
        assert analyse("elsewhere", "--baseline=old.json").returncode == 0

    def test_each_slower_kernel_and_new_finding_is_named(self, model):
        right = ptosched("--sched=on", WAIT).stdout
        (model / "gpu code/missing_wait.s").write_text(right)
        analyse("k", *SAVE)
        shutil.copy(WAIT, model / "gpu code")
        (model / "clip.pto").write_text(CLIP.read_text().replace("pto.vsel", "pto.vdiv", 1))
        done = analyse("k", "--baseline=old.json")
        assert done.returncode == 1
        assert re.search(r"k/clip.pto: error: clip got slower: \d+ -> \d+ simulated", done.stderr)
        assert "s:12:2: error: running_sum has a finding that the baseline has not" in done.stderr

    def test_a_new_file_may_be_slow_but_may_have_no_finding(self, model):
        (model / "gpu code/missing_wait.s").unlink()
        analyse("k", *SAVE)
        shutil.copy(CLIP, model / "another.pto")
        assert analyse("k", "--baseline=old.json").returncode == 0
        shutil.copy(WAIT, model)
        assert analyse("k", "--baseline=old.json").returncode == 1

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ('{"version": 1,\n oops', "old.json:2:2: error: not JSON"),
            ("[]", "not a JSON report of ptosched"),
            ('{"version": 2, "input": "clip.pto", "sections": []}', "in format 1"),
            ('{"version": 1, "input": "clip.pto", "sections": [{}]}', "not a JSON report"),
            ('\ufeff{"version": 1, "input": "x.pto", "sections": []}\r\n', "none of these inputs"),
        ],
    )
    def test_a_baseline_that_could_guard_nothing_is_an_error(self, text, message, model):
        Path("old.json").write_text(text)
        done = analyse("k/clip.pto", "--baseline=old.json")
        assert (done.returncode, done.stdout) == (1, "") and message in done.stderr


class TestSarif:
    @pytest.fixture
    def log(self, model):
        (model / "bad {0}.pto").write_text("%x = a.b\n%x = a.b")
        (model / "binary.s").write_bytes(b"\0")
        return json.loads(analyse(model, "--report=sarif", "--report-file=-").stdout)

    def test_it_is_valid_by_its_schema(self, log, missing):
        path = Path(sys.prefix, "share/sarif.json")
        if not path.exists():
            missing("the schema of SARIF, which .ci/run fetches,")
        validator = Draft4Validator(json.loads(path.read_text()))
        assert list(validator.iter_errors(log)) == []
        log["runs"][0]["results"][0]["level"] = "remark"
        assert not validator.is_valid(log)

    def test_each_finding_has_its_rule_and_its_place(self, log):
        def place(location):
            physical = location["physicalLocation"]
            return physical["artifactLocation"]["uri"], physical.get("region", {}).get("startLine")

        (run,) = log["runs"]
        rules = run["tool"]["driver"]["rules"]
        assert all(rules[one["ruleIndex"]]["id"] == one["ruleId"] for one in run["results"])
        assert [(r["ruleId"], r["level"], *place(r["locations"][0])) for r in run["results"]] == [
            ("invalid-input", "error", "k/bad%20%7B0%7D.pto", 2),
            ("invalid-input", "error", "k/binary.s", None),
            ("missing-wait", "warning", "k/gpu%20code/missing_wait.s", 12),
        ]
        assert place(run["results"][0]["relatedLocations"][0]) == ("k/bad%20%7B0%7D.pto", 1)

    def test_a_message_is_neither_a_link_nor_a_placeholder(self):
        said = Diagnostic("warning", Location("k.pto"), "@[x](1) {0}", code="race")
        (run,) = json.loads(document(Results("k.pto", (), [said]), "sarif"))["runs"]
        assert run["results"][0]["message"]["text"] == "@[x] (1) {{0}}"
