import json
import os
import shutil
import subprocess

import pytest
from driver.command import CLIP, PROGRAMS, ROOT, SOFTMAX, ptosched


def test_standard_input_gives_what_the_file_gives():
    piped = ptosched("--sched=on", input=CLIP.read_text())
    assert piped.stdout == ptosched("--vpto-scheduler=on", CLIP).stdout != CLIP.read_text()


@pytest.mark.parametrize("report", ["rich", "json", "dot", "trace"])
def test_a_run_gives_the_same_bytes_whatever_the_hash_seed(report):
    flags = "--sched=on", "--unroll", f"--report={report}", SOFTMAX
    if report != "json":  # Unrolling takes seconds, and JSON says the most about it.
        flags = "--sched=on", f"--report={report}", CLIP
    first, second = (ptosched(*flags, env={**os.environ, "PYTHONHASHSEED": s}) for s in "12")
    assert first.returncode == 0
    assert (first.stdout, first.stderr) == (second.stdout, second.stderr)


def test_a_report_on_standard_output_takes_the_place_of_the_ir():
    done = ptosched("--sched=analyze", "--report=json", "--report-file", "-", CLIP)
    assert json.loads(done.stdout)["version"] == 1


def test_a_closed_pipe_ends_the_run_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = ptosched(CLIP, stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--unroll", CLIP], "--unroll needs --sched=on"),
        (["--sched=on", CLIP, SOFTMAX], "several inputs need --output-dir"),
        (["--report-file", CLIP, CLIP], "would overwrite the input"),
        (["--show=edge", CLIP], "'edge' is not one of"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, message):
    done = ptosched(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_batch_goes_on_past_a_bad_input(tmp_path, jobs):
    texts = {"a/k.pto": CLIP.read_text(), "a/bad one.pto": "a.use %x", "b c/k.pto": ""}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    flags = "--sched=on", "--report=text", "--output-dir=out", f"--jobs={jobs}"
    done = ptosched(*flags, *texts, cwd=tmp_path)
    assert done.returncode == 1
    assert "a/bad one.pto:1:7: error: use of undefined value %x" in done.stderr
    written = {str(path.relative_to(tmp_path / "out")) for path in tmp_path.glob("out/*/*")}
    assert written == {"a/k.pto", "a/k.pto.report", "b c/k.pto", "b c/k.pto.report"}
    assert (tmp_path / "out/a/k.pto").read_text() == ptosched("--sched=on", CLIP).stdout


@pytest.mark.parametrize("program", ["ptosched", "ptosched-dispatch"])
def test_help_has_groups_and_examples(program):
    text = subprocess.check_output([PROGRAMS / program, "--help"], text=True)
    assert "\nOptions:" not in text
    assert f"\n  {program} " in text.partition("\nExamples:")[2]


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("ptosched --insert", "--insert-sync"),
        ("ptosched --sched an", "analyze"),
        ("ptosched-dispatch --pol", "--policy"),
    ],
)
def test_bash_completes(words, offered):
    program = words.split()[0]
    name = program.replace("-", "_")
    script = f"""eval "$(_{name.upper()}_COMPLETE=bash_source {program})"
        COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}
        _{name}_completion {program}; echo "${{COMPREPLY[@]}}" """
    environment = {**os.environ, "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=environment).decode().split() == [
        offered
    ]


def test_werror_stops_a_replay_that_has_a_warning(tmp_path):
    shutil.copytree(ROOT / "examples/dispatch/run", tmp_path / "run")
    shutil.copy(tmp_path / "run/name_map.json", tmp_path / "run/name_map_2.json")
    command = [PROGRAMS / "ptosched-dispatch", "run", "--orders=1", "-o", "report"]
    done = subprocess.run([*command, "--werror"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "run: error: several name_map files" in done.stderr
    assert not (tmp_path / "report").exists()
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
