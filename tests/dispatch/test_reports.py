import json

import pytest
from dispatch.graphs import read, task, workload
from dispatch.recordings import files, write
from dispatch.recordings import read as read_recording

from ptosched.dispatch import export, study, tables

# X is parked behind L from 5 to 100, and the other AIC idles from 10.
PARKED = (
    task("L", "aic", 100),
    task("P", "aiv0", 5),
    task("S", "aic", 10),
    task("D", "", after="P"),
    task("X", "aic", 100, "D", kernel="[bold]项目\\"),
)


def conducted(work, policies=("mix-strict", "no-pending")):
    return study.run_study(work, study.Plan(policies, range(1)))


@pytest.fixture
def parked():
    return conducted(workload(PARKED, clusters=2, threads=2))


def test_the_whole_json_report_of_a_graph_worked_by_hand(parked):
    report = json.loads(export.as_json(parked))
    assert set(report.pop("overheads_us").values()) == {0}
    aiv_waits = {"aiv": {"mean": 0, "longest": 0}}
    assert report == {
        "version": 1,
        "input": "graph.json",
        "policy": "mix-strict",
        "makespan_us": 200,
        "tasks": 5,
        "subtasks": 4,
        "machine": {"platform": "a2a3", "clusters": 2, "threads": 2},
        "seeds": [0],
        "peer_lag_us": 0,
        "overhead_sources": {},
        "bounds": {
            "critical_path_us": 105,
            "critical_path": ["P", "X"],
            "work_us": 105,
            "work_core_type": "aic",
        },
        "recorded": None,
        "detected_policy": None,
        "factors": None,
        "effect": None,
        "levers": [],
        "explanations": [],
        "replays": [
            {
                "policy": "mix-strict",
                "seed": 0,
                "makespan_us": 200,
                "fastest_us": 200,
                "slowest_us": 200,
                "use": {"aic": 0.525, "aiv": round(5 / 800, 4)},
                "waiting_us": {"aic": {"mean": 31.667, "longest": 95}, **aiv_waits},
                "parked_us": {"aic": 90, "aiv": 0},
            },
            {
                "policy": "no-pending",
                "seed": 0,
                "makespan_us": 110,
                "fastest_us": 110,
                "slowest_us": 110,
                "use": {"aic": 0.9545, "aiv": 0.0114},
                "waiting_us": {"aic": {"mean": 1.667, "longest": 5}, **aiv_waits},
                "parked_us": {"aic": 0, "aiv": 0},
            },
        ],
    }


def test_the_trace_has_a_bar_a_subtask_an_arrow_through_the_dummy_and_counters(parked):
    events = json.loads(export.as_trace(parked))["traceEvents"]
    titles = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert titles == ["mix-strict (simulated)", "no-pending (simulated)"]
    events = [event for event in events if event["pid"] == 1]
    tracks = {one["tid"]: one["args"]["name"] for one in events if one["name"] == "thread_name"}

    def drawn(phase, *keys):
        found = (event for event in events if event["ph"] in phase)
        return sorted((tracks[event["tid"]], *(event[key] for key in keys)) for event in found)

    assert drawn("X", "ts", "dur", "name") == [
        ("AIC_0", 0, 100, "L"),
        ("AIC_0", 100, 100, "[bold]项目\\(X)"),
        ("AIC_1", 0, 10, "S"),
        ("AIV_2", 0, 5, "P"),
    ]
    assert drawn("sf", "ph", "ts") == [("AIC_0", "f", 100), ("AIV_2", "s", 0)]
    for counter, samples in {
        "AIC parked": [(10, 1), (100, 0)],
        "AIC busy": [(0, 2), (10, 1), (100, 1), (200, 0)],
    }.items():
        assert [(e["ts"], e["args"]["value"]) for e in events if e["name"] == counter] == samples


def test_a_recording_stands_beside_its_replay(tmp_path):
    result = conducted(read_recording(write(tmp_path, files("B")))[0])
    recorded = json.loads(export.as_json(result))["recorded"]
    assert (recorded["makespan_us"], recorded["use"]["aic"]) == (70, round(83 / 140, 4))
    assert json.loads(export.as_trace(result))["traceEvents"][0]["args"] == {"name": "recorded"}


def test_names_are_not_markup(parked):
    assert "P > [bold]项目\\(X)" in tables.render(parked, terminal=False)


@pytest.mark.parametrize("columns", [60, 80, 140])
def test_the_rich_report_fits_the_terminal_and_keeps_its_figures(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "xterm")
    work = workload([task("A", "aic", 1234567.89)])
    page = tables.render(
        study.run_study(work, study.Plan(study.EVERY_POLICY[:4], range(1))), terminal=True
    )
    lines = tables.Text.from_ansi(page).plain.splitlines()
    assert max(map(len, lines)) <= columns
    assert sum("1234567.89" in line for line in lines) == 6


def test_an_empty_graph_has_every_report():
    result = conducted(read('{"tasks": []}'))
    assert json.loads(export.as_json(result))["makespan_us"] == 0
    assert "0 tasks" in tables.render(result, terminal=False)
    assert {event["ph"] for event in json.loads(export.as_trace(result))["traceEvents"]} == {"M"}


@pytest.mark.parametrize(
    ("blocks", "policies", "orders"), [(100, 4, 8), (10_000, 4, 2), (25_001, 1, 3), (200_000, 1, 1)]
)
def test_a_larger_input_gets_fewer_replays(blocks, policies, orders):
    work = workload([task("A", "aic", 1, blocks=blocks)])
    chosen = study.usual_policies(work, "mix-strict")
    assert (chosen[0], len(chosen)) == ("mix-strict", policies)
    assert study.usual_orders(work, policies) == orders
