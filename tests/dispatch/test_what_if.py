"""Scaled kernels, levers, the policy of a recording, and explanations, on cases worked by hand."""

import json
import subprocess
from dataclasses import replace

import pytest
from dispatch.graphs import MIX, task, workload
from dispatch.recordings import files, read, write
from driver.command import CLIP, PROGRAMS, ROOT

from ptosched.dispatch.changes import by_name, task_factors
from ptosched.dispatch.detect import detect_policy
from ptosched.dispatch.model.workload import Recording, Revision
from ptosched.dispatch.sim.runtime import Setup
from ptosched.dispatch.study import Plan, checked_run, run_study

CHAIN = (
    task("A", "aic", 40, kernel="scale"),
    task("B", "aiv0", 64, "A", kernel="clip"),
    task("C", "aiv0", 5, kernel="other"),
)


def dispatch(tmp_path, tasks, *flags, **graph):
    (tmp_path / "g.json").write_text(json.dumps({"clusters": 1, **graph, "tasks": tasks}))
    command = [PROGRAMS / "ptosched-dispatch", "g.json", "--orders=1", "--report=json", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    return done, json.loads(done.stdout or "{}")


def test_scaling_gives_the_new_makespan_and_the_gain(tmp_path):
    _, report = dispatch(tmp_path, CHAIN, "--scale", "scale=0.5,B=.25")
    assert (report["makespan_us"], report["factors"]) == (36, {"scale": 0.5, "clip": 0.25})
    gain = {"before_us": 104, "makespan_us": 36, "change": -0.6538, "clear": True}
    assert report["effect"] == gain


@pytest.mark.parametrize(
    ("pair", "status", "message"),
    [
        ("clpi=0.5", 1, "no task or kernel is called 'clpi'; did you mean 'clip'?"),
        ("clip=-1", 2, "is not KERNEL=FACTOR"),
        ("clip=nan", 2, "is not KERNEL=FACTOR"),
        ("0.5", 2, "is not KERNEL=FACTOR"),
    ],
)
def test_a_wrong_scale_is_refused(tmp_path, pair, status, message):
    done, _ = dispatch(tmp_path, CHAIN, "--scale", pair)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_a_mixed_task_gains_what_its_slower_side_gains():
    work = workload([task("M", MIX, 10, kernel="cube+vec")])
    assert task_factors(work, {"cube": 0.5, "vec": 0.8}, {}) == {0: 0.8}
    assert task_factors(work, {"cube": 0.5}, {}) == {0: 1}
    assert task_factors(work, {"cube": 0.5}, {"vec": 0.7}) == {0: 0.7}


def test_one_task_of_a_kernel_is_listed_by_its_id():
    work = workload([task("A", "aic", 1, kernel="k"), task("B", "aic", 1, kernel="k")])
    assert by_name(work, {0: 0.5}) == {"A": 0.5}
    assert by_name(work, {0: 0.5, 1: 0.5}) == {"k": 0.5}


def test_factors_come_from_a_folder_of_kernels_or_from_its_report(tmp_path):
    (tmp_path / "k").mkdir()
    (tmp_path / "k/clip.pto").write_text(CLIP.read_text())
    (tmp_path / "k/bad.pto").write_text("a.use %x")
    flags = "--sched=analyze", "k", "--report=json", "--report-file=k.json"
    subprocess.run([PROGRAMS / "ptosched", *flags], cwd=tmp_path, capture_output=True)
    (kernel,) = json.loads((tmp_path / "k.json").read_text())["kernels"]
    factor = kernel["cycles_after"] / kernel["cycles"]
    assert factor < 1
    for source in ("k", "k.json"):
        done, report = dispatch(tmp_path, CHAIN, "--kernels", source)
        assert report["factors"] == {"clip": factor}
        assert report["makespan_us"] == pytest.approx(40 + 64 * factor, abs=0.001)
        assert "bad.pto:1:7: warning: use of undefined value %x; its kernels keep" in done.stderr
        assert "no estimate, and so no change, for scale, other" in done.stderr


def test_kernels_of_another_model_are_an_error(tmp_path):
    done, _ = dispatch(tmp_path, CHAIN, "--kernels", ROOT / "examples/amdgpu")
    assert done.returncode == 1
    assert "no function here is named as a kernel of the run" in done.stderr


def test_levers_are_ranked_by_their_effect(tmp_path):
    _, report = dispatch(tmp_path, CHAIN, threads=1, overheads_us={"launch": 3})
    levers = [(lever["kind"], lever["name"], lever["makespan_us"]) for lever in report["levers"]]
    assert levers[:3] == [
        ("kernel", "clip", 75),
        ("kernel", "scale", 87),
        ("overhead", "dispatch overhead", 104),
    ]
    assert {kind for kind, _, time in levers[3:] if time == 107} == {"kernel", "cores", "policy"}


def explained(changed, reference):
    return run_study(changed, Plan(["mix-strict"], range(1), reference=reference)).explanations


def test_a_faster_kernel_that_gets_work_parked_is_explained():
    def graph(prepare):
        tasks = [task("L", "aic", 80), task("S", "aic", 12), task("P", "aiv0", prepare)]
        return workload([*tasks, task("X", "aic", 60, "P")], clusters=2, threads=2)

    (why,) = explained(graph(4), graph(16))
    assert "X, on the chain that ends the run, waits 76.00 us once it is ready (0.00 us" in why
    assert "parked behind L on core 0, and pending work never moves, though core 1 is idle" in why
    assert explained(graph(16), graph(4)) == explained(graph(30), graph(16)) == []


def test_a_removed_overhead_that_only_moves_the_start_is_explained():
    tasks = [task("A", "aic", 5), task("B", "aic", 5, submit_us=50)]
    (why,) = explained(workload(tasks), workload(tasks, cold_core=10))
    assert "first kernel's start, which is 10.00 us earlier than before" in why


def recorded_under(policy, tasks, is_current=False):
    work = workload(tasks, clusters=4, threads=2, launch=1, dispatch=0.5)
    run = checked_run(work, Setup(policy))
    recording = Recording(run, True, work.machine, (), Revision(is_current, "the files say so"))
    return replace(work, recording=recording)


CROWDED = [task("many", "aic", 30, blocks=20)]


@pytest.mark.parametrize(
    ("policy", "is_current"),
    [("mix-strict", False), ("no-pending", False), ("current", True), ("current-pmu", True)],
)
def test_a_policy_is_told_from_its_run(policy, is_current):
    assert detect_policy(recorded_under(policy, CROWDED, is_current)).policy == policy


def test_a_run_with_no_call_for_pending_slots_is_not_taken_for_one_without_them():
    assert detect_policy(recorded_under("no-pending", CHAIN)).policy == "mix-strict"


@pytest.mark.parametrize(("idle_from", "policy"), [(0, "shape-outer"), (10**9, "mix-strict")])
def test_work_parked_past_idle_peers_tells_the_oldest_policy(idle_from, policy):
    work = recorded_under("mix-strict", CROWDED)
    own = [one for one in work.recording.executions if work.machine.thread_of(one.core) == 0]
    peers = [own[0]._replace(core=core, sent=0, end=idle_from) for core in (1, 3) if idle_from]
    work = replace(work, recording=work.recording._replace(executions=own + peers))
    assert detect_policy(work).policy == policy


@pytest.mark.parametrize(
    ("layout", "policy"), [("older trace", "mix-strict"), ("B", "current"), ("C", "current")]
)
def test_the_files_tell_the_age_of_the_runtime(layout, policy, tmp_path):
    run = files(layout)
    for declared in run["deps.json"]["tasks"]:
        declared.pop("early_dispatch", None)
    assert detect_policy(read(write(tmp_path, run))[0]).policy == policy


def test_wiring_by_a_thread_outweighs_the_format(tmp_path):
    run = files("B")
    run["chip_swimlane_records.json"]["aicpu_scheduler_phases"][0][0]["kind"] = "wire"
    assert detect_policy(read(write(tmp_path, run))[0]).policy == "mix-strict"


def test_a_replay_far_from_its_recording_says_where():
    work = recorded_under("mix-strict", CHAIN)
    late = [
        one._replace(sent=one.sent + 20_000, start=one.start + 20_000, end=one.end + 20_000)
        if one.task == 1
        else one
        for one in work.recording.executions
    ]
    work = replace(work, recording=work.recording._replace(executions=late))
    (why,) = run_study(work, Plan(["mix-strict"], range(1), 0, detect_policy(work))).explanations
    assert "In the recording, clip(B), on the chain that ends the run, waits 21.50 us" in why


def test_only_the_first_thread_pays_for_the_cold_run():
    work = workload([task("A", "aic", 5, blocks=2)], 2, 2, cold_run=7, cold_thread=1)
    assert sorted(one.start for one in checked_run(work, Setup())) == [1000, 8000]


def test_a_recording_shows_its_median_order_unless_one_is_named():
    def replay(*flags):
        command = [PROGRAMS / "ptosched-dispatch", ROOT / "examples/dispatch/run", "--report=json"]
        return json.loads(subprocess.check_output([*command, "--no-levers", *flags]))["replays"][0]

    each = sorted(replay(f"--seed={seed}", "--orders=1")["makespan_us"] for seed in range(3))
    assert each[0] < each[1] == replay("--orders=3")["makespan_us"] < each[2]
    assert replay("--orders=3", "--seed=0")["seed"] == 0
