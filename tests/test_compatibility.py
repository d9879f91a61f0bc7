"""Files of release 0.1.0 still open, and today's reports have every key that its reports had.

The folder has that release's own models and graph, and its reports on the examples, less their
white space. Never write them again with a later release.
"""

import json
import subprocess
from pathlib import Path

import pytest
from driver.command import PROGRAMS, ROOT

OLD = Path(__file__).with_name("release-0.1.0")
REPORTS = {
    "clip.json": "ptosched --sched=analyze examples/vector/clip.pto",
    "exp.json": "ptosched --sched=analyze examples/sync/exp.pto",
    "gemm.json": "ptosched --expand-mad --optimize-ctrl examples/ctrl/gemm.pto",
    "missing_wait.json": "ptosched --sched=analyze examples/amdgpu/missing_wait.s",
    "run-replay.json": "ptosched-dispatch --orders=2 examples/dispatch/run",
}


def run(command, *more):
    program, *arguments = command.split()
    flags = "--report=json", "--report-file=-"
    command = [PROGRAMS / program, *arguments, *flags, *more]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def old(name):
    return json.loads((OLD / name).read_text())


def keys(value, path=""):
    """Each path to a value, with its type. The keys of `inputs` are the kernel's own names."""
    if isinstance(value, dict) and not path.endswith(".inputs"):
        kind = f"<{value['kind']}>" if path == ".sections[]" else ""
        return {one for key, item in value.items() for one in keys(item, f"{path}{kind}.{key}")}
    if isinstance(value, list):
        return {one for item in value for one in keys(item, f"{path}[]")}
    return set() if value is None else {(path, type(value).__name__.replace("float", "int"))}


@pytest.mark.parametrize("name", REPORTS)
def test_no_key_of_a_report_has_gone_or_changed_its_type(name):
    today = json.loads(run(REPORTS[name]).stdout)
    assert today["version"] == old(name)["version"]
    # A tile kernel no longer gets a section on the vector code that it does not have.
    gone = {path for path, _ in keys(old(name)) - keys(today)}
    assert {path for path in gone if name != "exp.json" or "<schedule>" not in path} == set()


def test_a_graph_gives_the_figures_that_it_gave():
    today = json.loads(run("ptosched-dispatch --orders=2", OLD / "layer.json").stdout)
    then = old("layer-replay.json")
    for key in ("policy", "makespan_us", "tasks", "subtasks", "machine", "bounds"):
        assert today[key] == then[key]
    for replay, earlier in zip(today["replays"], then["replays"], strict=True):
        assert {key: replay[key] for key in earlier} == earlier


@pytest.mark.parametrize(
    ("model", "example", "name"),
    [
        ("a5.toml", "vector/clip.pto", "a5"),
        ("in-order.toml", "vector/clip.pto", "in-order"),
        ("gfx942.toml", "amdgpu/multiply_add.s", "gfx942"),
    ],
)
def test_a_model_file_opens_and_is_used(model, example, name, tmp_path):
    renamed = (OLD / model).read_text().replace(f'name = "{name}"', 'name = "mine"', 1)
    (tmp_path / model).write_text(renamed)
    done = run(f"ptosched --sched=on --werror examples/{example}", "--model", tmp_path / model)
    assert done.returncode == 0, done.stderr
    (section,) = (s for s in json.loads(done.stdout)["sections"] if s["kind"] == "schedule")
    assert section["functions"][0]["model"] == "mine"


def test_a_model_file_without_tile_costs_still_serves_a_tile_kernel():
    done = run(REPORTS["exp.json"], "--model", OLD / "a5.toml")
    assert json.loads(done.stdout)["sections"][0]["functions"][0]["estimate"]["cycles"] > 0


def test_a_report_serves_as_a_baseline(tmp_path):
    done = run(REPORTS["clip.json"], "--baseline", OLD / "clip.json")
    assert done.returncode == 0 and "another release wrote it" in done.stderr
    faster = old("clip.json")
    faster["sections"][0]["functions"][0]["scopes"][0]["before"]["cycles"] = 9
    (tmp_path / "faster.json").write_text(json.dumps(faster))
    done = run(REPORTS["clip.json"], "--baseline", tmp_path / "faster.json")
    assert done.returncode == 1 and "clip got slower: 9 -> " in done.stderr
