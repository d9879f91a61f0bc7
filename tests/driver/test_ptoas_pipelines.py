"""tools/ptoas_pipelines.py, with a stand-in for ptoas and with the real one."""

import os
import subprocess
import sys

import pytest
from driver.command import ROOT

from tools.ptoas_pipelines import pipelines, run_pipeline

EXP = ROOT / "examples/sync/exp.pto"
RACE = ROOT / "examples/sync/race.pto"
SOFTMAX = ROOT / "examples/vector/softmax.pto"

STAND_IN = """#!{python}
import sys
text = sys.stdin.read()
with open({log!r}, "a") as log:
    print(*sys.argv[1:], file=log)
if {refuses}:
    sys.exit("error: no such kernel")
print(text)
"""


def run_tool(ptoas, *arguments):
    command = [sys.executable, ROOT / "tools/ptoas_pipelines.py", *arguments]
    environment = {**os.environ, "PTOAS_BIN": str(ptoas)}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture
def stand_in(tmp_path):
    """Makes a ptoas that copies its input, unless the expression `refuses` holds for it."""

    def write(refuses="False"):
        path, log = tmp_path / "ptoas", str(tmp_path / "calls")
        path.write_text(STAND_IN.format(python=sys.executable, log=log, refuses=refuses))
        path.chmod(0o755)
        return path

    return write


def test_a_kernel_passes_with_the_commands_of_the_manual(stand_in, tmp_path):
    done = run_tool(stand_in(), "--only=sync", EXP)
    assert done.stdout == "sync: 1 kernels: 1 passed, 0 refused, 0 racy, 0 failed\n"
    assert done.returncode == 0
    assert (tmp_path / "calls").read_text().splitlines() == [
        "--pto-arch=a5 --pto-level=level3 --emit-pto-ir - -o -",
        "--pto-arch=a5 --pto-level=level3 - -o -",
    ]


def test_it_fails_where_ptoas_refuses_only_our_output(stand_in, tmp_path):
    ptoas = stand_in("'pto.set_flag' in text")
    done = run_tool(ptoas, "--only=sync", "--keep", tmp_path / "kept", EXP)
    assert f"{EXP}: sync failed at last ptoas: error: no such kernel" in done.stdout
    assert done.returncode == 1
    assert "pto.set_flag" in (tmp_path / "kept/exp.sync.pto").read_text()


def test_a_kernel_that_ptoas_refuses_anyway_is_no_failure(stand_in):
    ptoas = stand_in("'@exp' in text and '--vpto-scheduler=off' in sys.argv")
    done = run_tool(ptoas, "--only=vector", EXP, SOFTMAX)
    assert done.stdout == "vector: 2 kernels: 1 passed, 1 refused, 0 racy, 0 failed\n"
    assert done.returncode == 0


def test_a_ptoas_that_refuses_everything_proves_nothing(stand_in):
    done = run_tool(stand_in("True"), EXP)
    assert "no kernel came through" in done.stdout
    assert done.returncode == 1


def test_a_race_under_the_authors_own_flags_is_listed_and_is_no_failure(stand_in):
    done = run_tool(stand_in(), "--only=sync", RACE)
    assert "sync racy at ptosched" in done.stdout
    assert "WAR race" in done.stdout
    assert done.returncode == 0


def test_a_race_that_ptosched_leaves_in_is_a_failure(stand_in):
    sync = next(pipelines(str(stand_in()), EXP.read_bytes()))
    places_no_flags = sync._replace(ours=(sys.executable, "-m", "ptosched"))
    assert run_pipeline(places_no_flags, EXP.read_bytes())[:2] == ("failed", "check")


def test_a_new_finding_is_not_hidden_by_an_old_one_of_another_code(stand_in):
    sync = next(pipelines(str(stand_in()), RACE.read_bytes()))
    assert run_pipeline(sync._replace(ours=("cat",)), RACE.read_bytes()).verdict == "racy"
    leaves_a_flag = "sed", "s/^ *return/pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID3>]\\n&/"
    outcome = run_pipeline(sync._replace(ours=leaves_a_flag), RACE.read_bytes())
    assert (outcome.verdict, outcome.message.rpartition("(")[2]) == (
        "failed",
        "new: flag-left-set)",
    )


def test_wrong_usage_is_named(stand_in, tmp_path):
    assert "$PTOAS_BIN must name a ptoas" in run_tool(tmp_path / "missing", EXP).stderr
    assert "nor a folder with .pto files" in run_tool(stand_in(), tmp_path).stderr


@pytest.mark.skipif(not os.environ.get("PTOAS_BIN"), reason="$PTOAS_BIN names no ptoas")
def test_the_examples_pass_through_the_real_ptoas():
    ring, vector = ROOT / "examples/sync/ring.pto", ROOT / "examples/vector"
    done = run_tool(os.environ["PTOAS_BIN"], EXP, ring, vector)
    assert done.stdout.splitlines() == [
        "sync: 2 kernels: 2 passed, 0 refused, 0 racy, 0 failed",
        "vector: 4 kernels: 4 passed, 0 refused, 0 racy, 0 failed",
    ]
