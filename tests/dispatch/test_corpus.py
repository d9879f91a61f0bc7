"""Runs recorded on real devices."""

import shutil

import pytest
from dispatch.recordings import read

from ptosched.dispatch.changes import as_it_ran
from ptosched.dispatch.check import violations
from ptosched.dispatch.detect import detect_policy
from ptosched.dispatch.study import Plan, run_study
from ptosched.ir.diagnostics import InputError

QWEN, PAGED = "qwen3_decode_20260625", "paged_attention_20261015"


@pytest.mark.parametrize(
    ("name", "policy", "subtasks", "recorded", "tolerance"),
    [
        (QWEN, "mix-strict", 579, 956_980, 0.03),
        (PAGED, "current", 72, 34_120, 0.03),
        ("block_table_20260525", "mix-strict", 32, 149_000, 0.07),
    ],
)
def test_a_replay_is_close_to_its_recording(corpus, name, policy, subtasks, recorded, tolerance):
    work, messages = read(corpus / "dispatch" / name)
    assert detect_policy(work).policy == policy
    study = run_study(as_it_ran(work), Plan([policy], range(4)))
    (replay,) = study.replays
    assert (messages, work.subtasks, study.recorded.makespan) == ([], subtasks, recorded)
    assert list(violations(work, work.recording.executions)) == []
    assert [replay.fastest, replay.slowest] == pytest.approx([recorded] * 2, rel=tolerance)


@pytest.mark.parametrize(("timing", "deps"), [(QWEN, PAGED), (PAGED, QWEN)])
def test_files_from_different_runs(corpus, timing, deps, tmp_path):
    (records,) = (corpus / "dispatch" / timing).glob("*_records.json")
    shutil.copy(records, tmp_path)
    shutil.copy(corpus / "dispatch" / deps / "deps.json", tmp_path)
    with pytest.raises(InputError, match="come from different runs"):
        read(tmp_path)
