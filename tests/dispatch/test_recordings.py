import pytest
from dispatch import recordings
from dispatch.recordings import ATTEND, JOIN, LAYOUTS, LOAD, PROJECT, files, read, ticks, write

from ptosched.dispatch.changes import Changes
from ptosched.dispatch.check import violations
from ptosched.dispatch.metrics import makespan
from ptosched.dispatch.model.machine import Machine
from ptosched.dispatch.model.workload import Shape
from ptosched.ir.diagnostics import InputError, Log

RECORDS, DEPS = "chip_swimlane_records.json", "deps.json"


def durations(task):
    return [[time / 1000 for time in block] for block in task.durations]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_workload(layout, tmp_path):
    work, messages = read(write(tmp_path, files(layout)))
    assert messages == []
    # A trace does not say whether there was a third thread, which would have had no cluster.
    assert work.machine == Machine("a2a3", clusters=2, threads=3 if "trace" in layout else 2)
    assert [(task.label, task.shape, task.after, durations(task)) for task in work.tasks] == [
        ("load(r1t1)", Shape.AIV, (), [[4], [6]]),
        ("attend_cube+attend_vec(r1t2)", Shape.MIX, (0,), [[20, 19, 19], [30, 27, 27]]),
        ("r1t3", Shape.DUMMY, (1,), []),
        ("project(r1t4)", Shape.AIC, (2,), [[10], [11], [12]]),
    ]
    # Time starts with the schedulers' first turn, at 5.
    assert [task.submit for task in work.tasks] == [0, 0, 0, 2000]
    assert sorted(one.sent for one in work.recording.executions)[-3:] == [53000, 54000, 56000]
    assert makespan(work.recording.executions) == 70_000
    assert list(violations(work, work.recording.executions)) == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_overheads_come_from_the_recording(layout, tmp_path):
    work, _ = read(write(tmp_path, files(layout)))
    costs = work.overheads
    assert (costs.launch, costs.cold_core, costs.switch, costs.notice) == (1000, 2000, 2000, 1000)
    assert (costs.dispatch, costs.cold_thread, costs.cold_run) == (1000, 4000, 0)
    assert work.overhead_sources["launch"] == "measured"


class TestCosts:
    def costs(self, tmp_path, phases):
        """Thread 0 has three busy cores from 24 to 44, and none after 84."""
        run = files("B")
        run[RECORDS]["aicpu_scheduler_phases"] = [
            [
                {"kind": kind, "loop_iter": turn, "tasks_processed": items}
                | {"start_cycles": ticks(start), "end_cycles": ticks(end)}
                for kind, start, end, turn, items in phases
            ]
        ]
        return read(write(tmp_path, run))[0].overheads

    def test_idle_turns_give_the_loop_and_the_poll(self, tmp_path):
        # The gaps have turns of 2 with three busy cores, of 1 with one, and of 0.5 with none.
        marks = ((24, 10), (33, 14), (90, 70), (96, 80))
        costs = self.costs(tmp_path, [("release", at, at + 1, turn, 0) for at, turn in marks])
        assert (costs.loop, costs.poll) == (500, 500)

    def test_a_complete_phase_holds_one_sweep(self, tmp_path):
        phases = [("complete", 25, 26, 1, 1), ("complete", 26, 28.3, 2, 2)]
        assert self.costs(tmp_path, phases).retire == 1000

    def test_with_two_sweeps_a_turn_it_holds_half_the_polling(self, tmp_path):
        phases = [("complete", 25, 26, 1, 1), ("complete", 26, 28.14, 1, 2)]
        assert self.costs(tmp_path, phases).retire == 995

    def test_the_first_phase_of_a_turn_holds_a_sweep_where_wiring_is_recorded(self, tmp_path):
        assert self.costs(tmp_path, [("wire", 25, 28.3, 1, 10)]).wire == 300

    def test_level_2_takes_costs_from_the_gaps_between_stamps(self, tmp_path):
        run = files("B")
        del run[RECORDS]["aicpu_scheduler_phases"], run[RECORDS]["aicpu_orchestrator_phases"]
        work, messages = read(write(tmp_path, run))
        assert (work.overheads.dispatch, work.overheads.retire) == (1000, 900)
        assert messages == [
            "remark: without scheduler phases the overheads are rough; record at level 4"
        ]

    def test_level_1_falls_back_on_published_figures(self, tmp_path):
        run = files("B")
        run[RECORDS] |= {"aicpu_tasks": [], "aicpu_scheduler_phases": []}
        work, _ = read(write(tmp_path, run))
        assert set(work.overhead_sources.values()) == {"published"}
        assert (work.overheads.launch, work.recording.has_send_times) == (350, False)


class TestOlderAndNewerFiles:
    def shapes(self, work):
        return [(task.shape.name, task.blocks) for task in work.tasks]

    def test_without_kernel_ids_and_block_num_the_rows_tell(self, tmp_path):
        run = files("A")
        run[DEPS]["tasks"] = [{"task_id": task["task_id"]} for task in run[DEPS]["tasks"]]
        work, messages = read(write(tmp_path, run))
        assert self.shapes(work) == [("AIV", 2), ("MIX", 2), ("DUMMY", 0), ("AIC", 3)]
        assert messages == [
            "warning: no rows for r1t3; taken for dummies, but the rows may be lost"
        ]

    def test_version_1_has_only_pairs(self, tmp_path):
        run = files("A") | {DEPS: {"version": 1, "edges": recordings.EDGES}}
        assert [task.after for task in read(write(tmp_path, run))[0].tasks] == [
            (),
            (0,),
            (1,),
            (2,),
        ]

    def test_fanout_stands_in_for_deps_json_with_a_warning(self, tmp_path):
        records = files("A")["l2_perf_records.json"]
        for row in records["tasks"]:
            row["fanout"] = {LOAD: [ATTEND], ATTEND: [PROJECT]}.get(row["task_id"], [])
        work, (message,) = read(write(tmp_path, {"perf_swimlane_20260401.json": records}))
        assert [task.after for task in work.tasks] == [(), (0,), (1,)]
        assert message.startswith("warning: 'fanout' omits consumers")

    @pytest.mark.parametrize(("flag", "after"), [("retain", ()), ("something new", (2,))])
    def test_only_an_edge_that_merely_retains_orders_nothing(self, flag, after, tmp_path):
        run = files("B")
        run[DEPS]["edges"][-1]["flags"] = [flag]
        assert read(write(tmp_path, run))[0].tasks[3].after == after

    def test_a_trace_in_which_one_thread_fed_both_clusters(self, tmp_path):
        run = files("newer trace")
        for event in run["merged_swimlane_1.json"]["traceEvents"]:
            if event.get("cat") == "scheduler":
                event["tid"] = 3000
        assert read(write(tmp_path, run))[0].machine.threads == 1

    def test_arrows_show_the_edges_between_dummies(self, tmp_path):
        run = files("newer trace")
        marker = {"ph": "X", "pid": 4, "tid": 19000, "ts": 57, "dur": 0}
        run["merged_swimlane_1.json"]["traceEvents"] += [
            {**marker, "id": 1, "args": {"task_id": JOIN}},
            {**marker, "id": 2, "args": {"task_id": 9}},
            {"ph": "s", "name": "dependency", "id": 7, "bind_id": 1},
            {"ph": "f", "name": "dependency", "id": 7, "bind_id": 2},
        ]
        tasks = read(write(tmp_path, run))[0].tasks
        assert [tasks[task.after[0]].id for task in tasks if task.id == "t9"] == ["r1t3"]

    def test_five_columns_and_a5s_clock(self, tmp_path):
        run = files("B")
        run[RECORDS]["metadata"]["clock_freq_hz"] = 10**9
        run[RECORDS]["aicore_tasks"] = [row[:5] for row in run[RECORDS]["aicore_tasks"]]
        work, _ = read(write(tmp_path, run))
        assert (work.machine.platform, makespan(work.recording.executions)) == ("a5", 3500)

    def test_the_early_flag_is_read(self, tmp_path):
        run = files("C")
        run[DEPS]["tasks"][0]["early_dispatch"] = True
        flags = [task.early_dispatch for task in read(write(tmp_path, run))[0].tasks]
        assert flags == [True, False, False, False]

    def test_a_task_with_a_false_predicate_is_a_dummy(self, tmp_path):
        run = files("B")
        run[DEPS]["tasks"][2]["kernel_ids"] = [3, -1, -1]
        run[RECORDS]["aicpu_scheduler_phases"][0] += [{"kind": "predicated_skip", "task_id": JOIN}]
        work, messages = read(write(tmp_path, run))
        assert (work.tasks[2].shape, messages) == (Shape.DUMMY, [])

    def test_another_runtime_gets_a_warning(self, tmp_path):
        run = files("B")
        run[RECORDS]["metadata"]["orchestrator_source"] = "host"
        assert "recorded under host_build_graph" in read(write(tmp_path, run))[1][0]

    def test_a_task_that_a_drain_sent_starts_together_where_it_fits(self, tmp_path):
        run = files("B")
        run[RECORDS]["aicpu_scheduler_phases"][0][1]["kind"] = "drain"
        work, _ = read(write(tmp_path, run))
        for clusters, fits in (2, True), (1, False):
            log = Log()
            changed = Changes(clusters=clusters).apply(work, log)
            assert [task.sync_start for task in changed.tasks] == [False, fits, False, False]
            assert any("do not fit" in one.message for one in log.diagnostics) != fits

    @pytest.mark.parametrize("name", ["attend_vec", "r1t2", str(ATTEND)])
    def test_a_task_goes_by_its_kernel_and_by_either_id(self, name, tmp_path):
        work, _ = read(write(tmp_path, files("B")))
        changed = Changes(sync_start=[name]).apply(work, Log())
        assert [task.sync_start for task in changed.tasks] == [False, True, False, False]

    def test_the_first_thread_to_send_pays_more_than_the_others(self, tmp_path):
        run = files("B")
        run[RECORDS]["aicpu_scheduler_phases"][1][0]["start_cycles"] = ticks(20)
        overheads = read(write(tmp_path, run))[0].overheads
        assert (overheads.cold_thread, overheads.cold_run) == (1000, 3000)

    def test_a_drain_is_parted_into_its_barrier_and_its_sending(self, tmp_path):
        def phase(kind, start, end, turn, items):
            times = {"start_cycles": ticks(start), "end_cycles": ticks(end)}
            return {"kind": kind, "loop_iter": turn, "tasks_processed": items, **times}

        run = files("B")
        run[RECORDS]["aicpu_scheduler_phases"] = [
            [
                phase("dispatch", 5, 11, 1, 2),
                phase("drain", 17, 24, 2, 1),
                phase("drain_prepare", 21, 23, 2, 3),
                phase("drain_publish", 23, 24, 2, 3),
                phase("dispatch", 58, 60, 3, 5),  # which counts the drain's three again
            ]
        ]
        overheads = read(write(tmp_path, run))[0].overheads
        assert (overheads.drain, overheads.dispatch) == (4000, 1000)


class TestFolders:
    @pytest.mark.parametrize("name", ["", RECORDS, DEPS])
    def test_the_folder_or_a_file_in_it(self, name, tmp_path):
        folder = write(tmp_path / "a run [1]", files("B"))
        assert read(folder / name)[0].subtasks == 11

    @pytest.mark.parametrize("inner", ["dfx_outputs", "dfx_outputs/rank0/d1"])
    def test_the_folder_above_pyptos(self, inner, tmp_path):
        write(tmp_path / inner, files("C"))
        assert read(tmp_path)[0].subtasks == 11

    def test_records_are_preferred_to_the_trace(self, tmp_path):
        work, _ = read(write(tmp_path, files("older trace") | files("B")))
        assert work.source.endswith(RECORDS)

    def test_several_runs_must_be_told_apart(self, tmp_path):
        for rank in (0, 1):
            write(tmp_path / f"dfx_outputs/rank{rank}/d0", files("C"))
        with pytest.raises(InputError, match=r"several runs are here; name one of .*rank0.*rank1"):
            read(tmp_path)

    @pytest.mark.parametrize(
        ("missing", "message"), [(DEPS, "--enable-dep-gen"), (RECORDS, "no timing file is here")]
    )
    def test_a_missing_file_is_named(self, missing, message, tmp_path):
        run = files("B")
        del run[missing]
        with pytest.raises(InputError, match=message):
            read(write(tmp_path, run))


class TestLostRows:
    def without(self, tmp_path, table, *rows):
        run = files("B")
        run[RECORDS][table] = [row for at, row in enumerate(run[RECORDS][table]) if at not in rows]
        return read(write(tmp_path, run))

    def test_a_lost_block_gets_its_kernels_median(self, tmp_path):
        work, messages = self.without(tmp_path, "aicore_tasks", 8)
        assert durations(work.tasks[3]) == [[11], [12], [11]]
        assert (
            "warning: rows were lost for r1t4; each gets its kernel's median duration" in messages
        )

    def test_a_lost_part_of_a_mix_block(self, tmp_path):
        work, _ = self.without(tmp_path, "aicore_tasks", 2)
        assert sorted(durations(work.tasks[1])) == [[30, 19, 19], [30, 27, 27]]

    def test_a_wholly_lost_task_still_runs(self, tmp_path):
        work, messages = self.without(tmp_path, "aicore_tasks", 0, 1)
        assert (work.tasks[0].blocks, "r1t1" in messages[-1]) == (2, True)

    def test_a_lost_scheduler_row(self, tmp_path):
        work, messages = self.without(tmp_path, "aicpu_tasks", 0)
        assert (work.subtasks, messages) == (
            11,
            ["warning: rows were lost: the file shows gaps for 1"],
        )

    @pytest.mark.parametrize("capture", [{"dropped": 3}, {"truncated": True}])
    def test_a_stream_that_owns_up(self, capture, tmp_path):
        run = files("C")
        run[RECORDS]["scheduler_records"]["streams"][1]["capture"] = capture
        assert read(write(tmp_path, run))[1][0].startswith("warning: rows were lost")


def more_tasks(run):
    extra = [{"task_id": str(task), "kernel_ids": [3, -1, -1]} for task in range(4)]
    run[DEPS]["tasks"] += extra


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda run: run[RECORDS]["aicore_tasks"][0].__setitem__(1, 77),
            "come from different runs: task t77 ran, but is not among the tasks",
        ),
        (
            lambda run: run[DEPS]["tasks"][0].update(kernel_ids=[0, -1, -1]),
            "different runs: task r1t1 ran on an AIV0, but has no kernel for one",
        ),
        (
            lambda run: run[DEPS]["tasks"][3].update(block_num=2),
            "different runs: task r1t4 ran 3 blocks, but its block_num is 2",
        ),
        (
            lambda run: run[DEPS].update(edges=[[PROJECT, LOAD]]),
            "different runs: task r1t1 ended before its producer r1t4 started",
        ),
        (more_tasks, "different runs: 4 of 7 kernel tasks never ran here"),
        (lambda run: run[RECORDS]["aicore_tasks"][3].__setitem__(6, 2), r"epochs \[1, 2\]"),
        (
            lambda run: run[DEPS]["edges"].append([PROJECT, ATTEND]),
            r"deps.json:\d+:\d+: error: .* cycle: r1t2 after r1t4 after r1t3 after r1t2",
        ),
        (lambda run: run[DEPS]["edges"].append([LOAD, 9]), "unknown task t9"),
        (lambda run: run[DEPS]["tasks"].append(run[DEPS]["tasks"][0]), "r1t1 is listed twice"),
        (lambda run: run[RECORDS]["aicore_tasks"][0].__setitem__(4, 0), "ends before it starts"),
        (lambda run: run[RECORDS]["aicore_tasks"][0].__setitem__(3, 0), "is a time corrupt"),
        (lambda run: run[RECORDS]["aicore_tasks"][0].__setitem__(0, 6), "from 0 to 5, not 6"),
        (lambda run: run[RECORDS].update(aicore_tasks=[]), "no subtask is recorded"),
    ],
)
def test_errors_name_the_cause(change, message, tmp_path):
    run = files("C")
    change(run)
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, run))
