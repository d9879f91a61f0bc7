"""The seven scenarios with which hw-native-sys/simpler tested strict MIX priority (its PR 855).

They give no durations, so every kernel takes 10 here. In the six SPMD ones each task depends on
the one before. `M8` is a MIX task of 8 blocks, `V8` an AIV task, and `*` marks sync_start.
"""

import pytest
from dispatch.graphs import MIX, replay, task

from ptosched.dispatch.sim.policies import POLICIES

SPMD = {
    "multiblock_mix": ("M2 M8 M12 M24 M48", 60),  # M48 takes two waves
    "sync_start": ("M2* M8* M2 M12*", 40),
    "sync_start_stress": (6 * (4 * "M4 " + 2 * "M12* " + 2 * "V8* " + "V4 "), 540),
    "sync_start_edge": ("M1* M8* M9* M23* M1", 50),
    "sync_start_aiv": ("V4* V16* V4 V24*", 40),
    "starvation": (2 * (6 * "M4 " + "M6* ") + 6 * "M4 ", 200),
}
COSTS = {"loop": 0.2, "poll": 0.1, "dispatch": 0.5, "retire": 0.5, "launch": 0.6, "switch": 0.8}


def chain(words):
    return [
        task(
            f"t{at}",
            MIX if word[0] == "M" else "aiv0",
            10,
            f"t{at - 1}" if at else "",
            blocks=int(word[1:].rstrip("*")),
            sync_start=word.endswith("*"),
        )
        for at, word in enumerate(words.split())
    ]


def mixed(iterations):
    masks = (MIX, "aic", "aiv0", "aiv0 aiv1", "aic aiv0")
    return [task(f"{mask}/{at}", mask, 10) for at in range(iterations) for mask in masks]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("name", SPMD)
def test_spmd_without_overheads(name, policy):
    words, makespan = SPMD[name]
    assert replay(chain(words), policy, clusters=24, threads=3).makespan == makespan


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("name", SPMD)
def test_spmd_with_overheads_starts_only_sync_tasks_together(name, policy):
    tasks = chain(SPMD[name][0])
    run = replay(tasks, policy, lag=2, seed=1, clusters=24, threads=3, **COSTS)
    assert run.makespan > SPMD[name][1]
    for one in (one for one in tasks if one["blocks"] > 1):
        together = len(set(run.starts[one["id"]])) == 1
        assert together == one["sync_start"] or (policy.startswith("current") and together)


@pytest.mark.parametrize("policy", ["mix-strict", "current", "no-pending"])
def test_mixed_example_once(policy):
    # The three MIX tasks take a cluster each. That leaves one AIC and one AIV idle.
    assert replay(mixed(1), policy, clusters=3, threads=3).makespan == 10


@pytest.mark.parametrize(
    ("policy", "overtakes"), [("mix-strict", False), ("no-pending", False), ("shape-outer", True)]
)
def test_mixed_example_four_times(policy, overtakes):
    run = replay(mixed(4), policy, clusters=3, threads=3)
    last_mix = max(times[0] for times in run.sent.values() if len(times) > 1)
    first_single = min(times[0] for times in run.sent.values() if len(times) == 1)
    assert (first_single < last_mix) == overtakes
    assert run.makespan >= 40  # 12 AIC subtasks on 3 cores
