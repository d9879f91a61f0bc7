"""Each rule of the dispatcher, on a graph worked by hand.

With N clusters, cluster c has the cores c, N + 2c and N + 2c + 1.
"""

import pytest
from dispatch.graphs import MIX, replay, task

from ptosched.dispatch.sim.policies import POLICIES

every_policy = pytest.mark.parametrize("policy", POLICIES)


class TestCores:
    def test_a_thread_fills_only_its_own_clusters_lowest_first(self):
        run = replay([task("A", "aic", 5, blocks=5)], clusters=5, threads=2)
        assert run.cores["A"] == [0, 2, 4, 1, 3]

    def test_a_vector_task_takes_either_vector_core(self):
        run = replay([task("A", "aiv1", 5), task("B", "aiv1", 5)])
        assert (run.cores, run.makespan) == ({"A": [1], "B": [2]}, 5)

    def test_a_mix_block_takes_the_named_cores_of_one_cluster(self):
        run = replay([task("M", "aic aiv1", 5, blocks=2)], clusters=2)
        assert run.cores["M"] == [0, 3, 1, 5]

    def test_two_vector_cores_make_a_mix_task_which_waits_for_the_whole_cluster(self):
        tasks = [task("A", "aic", 10), task("M", "aiv0 aiv1", 5, submit_us=1)]
        assert replay(tasks, "no-pending").starts["M"] == [10, 10]

    def test_a_thread_without_clusters_does_no_harm(self):
        assert replay([task("A", "aic", 5, blocks=3)], threads=3).starts["A"] == [0, 5, 10]

    def test_each_block_and_core_has_its_own_duration(self):
        tasks = [task("M", "aic aiv0", [{"aic": 3, "aiv0": 7}, 2]), task("B", "aiv0", 1, "M")]
        assert replay(tasks).starts == {"M": [0, 0, 3, 7], "B": [9]}


class TestSlots:
    def test_a_core_holds_two_subtasks(self):
        run = replay([task("A", "aic", 10, blocks=4)])
        assert (run.sent["A"], run.starts["A"]) == ([0, 0, 10, 20], [0, 10, 20, 30])

    def test_the_pending_slot_opens_when_the_acknowledgement_is_seen(self):
        run = replay([task("A", "aic", 10, blocks=2)], launch=2, notice=1)
        assert run.sent["A"] == [0, 3]

    def test_a_finish_shows_only_when_the_pending_subtask_has_started(self):
        tasks = [task("A", "aic", 10), task("B", "aic", 10), task("C", "aiv0", 1, "A")]
        assert replay(tasks, switch=4).starts == {"A": [0], "B": [14], "C": [14]}

    def test_pending_work_is_never_moved(self):
        tasks = [task("L", "aic", 100), task("S", "aic", 10), task("X", "aic", 10)]
        run = replay(tasks, clusters=2)
        assert (run.cores["X"], run.starts["X"]) == ([0], [100])

    def test_a_pending_mix_block_starts_at_once_on_the_idle_cores(self):
        tasks = [task("A", "aic", 10), task("M", MIX, 5, submit_us=1)]
        assert replay(tasks).starts["M"] == [10, 1, 1]


class TestQueues:
    def test_a_task_with_blocks_left_goes_to_the_tail(self):
        run = replay([task("A", "aic", 10, blocks=2), task("B", "aic", 10)], "no-pending")
        assert run.starts == {"A": [0, 20], "B": [10]}

    def test_a_consumer_waits_for_every_block(self):
        tasks = [task("A", "aic", [5, 30, 9]), task("B", "aiv0", 1, "A")]
        assert replay(tasks, clusters=3, threads=3).starts["B"] == [30]

    def test_the_private_stack_comes_before_the_shared_queue(self):
        tasks = [task("P", "aic", 10), task("Q", "aic", 10), task("C", "aic", 10, "P")]
        assert replay(tasks, "no-pending").starts == {"P": [0], "C": [10], "Q": [20]}

    def test_consumers_are_stacked_newest_first_and_flushed_in_that_order(self):
        tasks = [task("P", "aiv0", 1), *(task(name, "aic", 10, "P") for name in "ABC")]
        assert replay(tasks, "no-pending").starts == {"P": [0], "A": [1], "C": [11], "B": [21]}

    def test_a_flush_before_the_pending_stage_puts_the_stack_behind_the_queue(self):
        tasks = [*(task(name, "aic", 10) for name in "PQR"), task("C", "aic", 10, "P")]
        assert replay(tasks, "mix-strict").starts["C"] == [30]
        assert replay(tasks, "shape-outer").starts["C"] == [20]

    def test_the_stack_overflows_at_64(self):
        tasks = [task("P", "aiv0", 1), *(task(f"c{n}", "aic", 10, "P") for n in range(70))]
        starts = replay(tasks, "no-pending").starts
        # c69 to c6 are stacked, so c6 is on top; c5 to c0 reach the queue before the flush.
        assert [starts[name] for name in ("c6", "c5", "c0", "c69")] == [[1], [11], [61], [71]]

    def test_even_threads_serve_aic_first_and_odd_ones_aiv(self):
        def first_sent(producer_durations):
            tasks = [
                task("P", "aic", producer_durations),
                task("C", "aic", 1, "P"),
                task("V", "aiv0", 1, "P"),
            ]
            sent = replay(tasks, clusters=2, threads=2, dispatch=1).sent
            return min("CV", key=sent.get)

        assert (first_sent([20, 5]), first_sent([5, 20])) == ("C", "V")

    @every_policy
    def test_a_dummy_passes_on_its_dependencies(self, policy):
        tasks = [task("A", "aic", 7), task("D", "", after="A"), task("B", "aiv0", 1, "D")]
        assert replay(tasks, policy, clusters=2, threads=2).starts == {"A": [0], "D": [], "B": [7]}

    @pytest.mark.parametrize(("policy", "start"), [("mix-strict", 16), ("current", 8)])
    def test_dummies_are_completed_a_few_a_turn(self, policy, start):
        tasks = [*(task(f"d{n}", "") for n in range(20)), task("A", "aic", 1)]
        assert replay(tasks, policy, retire=1).starts["A"] == [start]


class TestMixPriority:
    # M1 runs and M2 is pending, so M3 stays in the queue until 10. The AIV1 has nothing to do.
    WAITING_MIX = (*(task(f"M{n}", "aic aiv0", 10) for n in (1, 2, 3)), task("V", "aiv0", 4))

    def test_idle_mix_goes_first(self):
        assert replay([task("A", "aic", 10), task("M", MIX, 5)]).starts["A"] == [5]

    def test_waiting_mix_holds_back_idle_cores(self):
        assert replay(self.WAITING_MIX).starts["V"] == [10]

    def test_under_shape_outer_it_does_not(self):
        assert replay(self.WAITING_MIX, "shape-outer").starts["V"] == [0]

    def test_waiting_mix_holds_back_pending_slots(self):
        tasks = [
            task("A", "aic", 50, blocks=2),
            task("V", "aiv0", 20, blocks=2),
            task("M", MIX, 1, submit_us=1),
            task("W", "aiv0", 5, submit_us=2),
        ]
        assert replay(tasks, "shape-outer").sent["W"] == [2]
        assert replay(tasks, "mix-strict").sent["W"] == [50]

    def test_pending_mix_is_considered_although_mix_waits(self):
        assert replay(self.WAITING_MIX).sent["M2"] == [0, 0]

    def test_shape_outer_fills_pending_aic_before_idle_aiv(self):
        tasks = [task("A", "aic", 50), task("B", "aic", 1, submit_us=5)]
        tasks.append(task("V", "aiv0", 1, submit_us=5))
        assert replay(tasks, "shape-outer", dispatch=1).sent == {"A": [1], "B": [6], "V": [7]}
        assert replay(tasks, "mix-strict", dispatch=1).sent == {"A": [1], "V": [6], "B": [7]}


class TestPeers:
    # Thread 0 is running L when P's end releases X. Thread 1 has an idle AIC.
    IDLE_PEER = (task("L", "aic", 100), task("P", "aiv0", 5), task("X", "aic", 100, "P"))

    def on_two_threads(self, tasks, policy="mix-strict", **more):
        return replay(tasks, policy, clusters=2, threads=2, **more)

    def test_a_pending_fill_is_left_to_a_peer_with_an_idle_core(self):
        run = self.on_two_threads(self.IDLE_PEER)
        assert (run.cores["X"], run.makespan) == ([1], 105)

    def test_shape_outer_never_asks(self):
        run = self.on_two_threads(self.IDLE_PEER, "shape-outer")
        assert (run.cores["X"], run.makespan) == ([0], 200)

    def test_pending_mix_is_left_to_a_peer_with_an_idle_cluster(self):
        tasks = [*self.IDLE_PEER[:2], task("X", MIX, 100, "P")]
        assert self.on_two_threads(tasks).starts["X"] == [5, 5, 5]
        assert self.on_two_threads(tasks, "shape-outer").starts["X"] == [100, 5, 5]

    def test_an_idle_core_of_another_shape_does_not_count(self):
        tasks = [*self.IDLE_PEER, task("S", "aic", 10)]
        assert self.on_two_threads(tasks).makespan == 200
        assert self.on_two_threads(tasks, "no-pending").makespan == 110

    @pytest.mark.parametrize(("lag", "makespan"), [(0, 120), (9, 120), (11, 200)])
    def test_a_peer_that_still_looks_busy_gets_work_parked(self, lag, makespan):
        # S leaves thread 1 idle at 10, and thread 0 releases X at 20.
        tasks = [
            task("L", "aic", 100),
            task("S", "aic", 10),
            task("P", "aiv0", 20),
            task("X", "aic", 100, "P"),
        ]
        assert self.on_two_threads(tasks, lag=lag).makespan == makespan

    @pytest.mark.parametrize(("lag", "sent", "makespan"), [(0, 3, 20), (6, 6, 20), (30, 13, 23)])
    def test_a_peer_that_still_looks_idle_delays_a_pending_fill(self, lag, sent, makespan):
        run = self.on_two_threads([task("A", "aic", 10, blocks=4)], lag=lag, launch=3)
        assert (run.sent["A"], run.makespan) == ([0, 0, sent, sent], makespan)

    def test_the_flush_between_the_stages_lets_a_peer_start_sooner(self):
        # When P ends, thread 0 stacks X and W. Only thread 1 has an idle AIC, and no AIV idles.
        tasks = [
            task("L", "aic", 100),
            task("P", "aiv0", 20, submit_us=5),
            task("B", "aiv0", 100, blocks=3, submit_us=8),
            task("N", "aiv0", 100, submit_us=15),
            task("X", "aic", 1, "P"),
            task("W", "aiv0", 1, "P", blocks=2),
        ]
        run = self.on_two_threads(tasks, dispatch=1)
        assert (run.cores["X"], run.sent["X"], run.sent["W"]) == ([1], [27], [27, 28])

    def test_seeds_change_which_thread_wins_a_race(self):
        tasks = [task("A", "aic", 1, submit_us=50)]
        runs = [self.on_two_threads(tasks, "current", seed=seed) for seed in range(12)]
        assert {run.cores["A"][0] for run in runs} == {0, 1}

    def test_with_overheads_seeds_change_where_a_thread_is_in_its_loop(self):
        tasks = [task("A", "aic", 1, submit_us=50.5)]
        starts = [replay(tasks, loop=1, seed=seed).starts["A"][0] for seed in range(6)]
        assert starts[0] == 51
        assert len(set(starts)) == 6
        assert all(50.5 <= start <= 51.5 for start in starts)


class TestSyncStart:
    def test_it_launches_at_once_where_it_fits(self):
        tasks = [task("L", "aiv0", 50), task("S", "aic", 5, blocks=2, sync_start=True)]
        assert replay(tasks, clusters=2).starts["S"] == [0, 0]

    @every_policy
    def test_it_drains_when_it_needs_other_threads(self, policy):
        tasks = [task("L", "aic", 30), task("S", "aic", 5, blocks=2, sync_start=True, submit_us=1)]
        run = replay(tasks, policy, clusters=2, threads=2)
        assert (run.cores["S"], run.starts["S"]) == ([0, 1], [30, 30])

    @every_policy
    def test_a_drain_stops_all_other_dispatch(self, policy):
        tasks = [
            task("L", "aic", 30),
            task("S", "aic", 5, blocks=2, sync_start=True, submit_us=1),
            task("V", "aiv0", 1, submit_us=2),
        ]
        assert replay(tasks, policy, clusters=2, threads=2).starts["V"] == [30]

    def test_pending_work_still_runs_during_a_drain(self):
        tasks = [
            task("A", "aic", [30, 5, 10]),
            task("S", "aic", 5, blocks=2, sync_start=True, submit_us=1),
        ]
        assert replay(tasks, clusters=2).starts == {"A": [0, 0, 30], "S": [40, 40]}

    def test_later_tasks_overtake_it_into_pending_slots(self):
        tasks = [
            task("A", "aiv0", 10, blocks=2),
            task("S", "aiv0", 5, blocks=2, sync_start=True, submit_us=1),
            task("B", "aiv0", 7, submit_us=2),
        ]
        assert replay(tasks).starts == {"A": [0, 0], "B": [10], "S": [17, 17]}

    def test_it_means_nothing_for_one_block(self):
        tasks = [task("A", "aic", 10), task("S", "aic", 5, sync_start=True)]
        assert replay(tasks).sent["S"] == [0]

    @pytest.mark.parametrize(("policy", "start"), [("mix-strict", 4), ("current", 2)])
    def test_one_thread_sends_a_drained_task_until_each_sends_its_share(self, policy, start):
        tasks = [task("S", "aic", 5, blocks=4, sync_start=True)]
        assert replay(tasks, policy, clusters=4, threads=2, dispatch=1).starts["S"] == [start] * 4

    @pytest.mark.parametrize(("blocks", "start"), [(4, 3), (2, 0)])
    def test_the_barrier_is_paid_only_for_a_drain(self, blocks, start):
        tasks = [task("S", "aic", 5, blocks=blocks, sync_start=True)]
        assert replay(tasks, clusters=4, threads=2, drain=3).starts["S"] == [start] * blocks


class TestCosts:
    CHAIN = (task("A", "aic", 10), task("B", "aic", 10, "A"))

    @pytest.mark.parametrize(
        ("cost", "starts"),
        [
            ("launch", [3, 16]),
            ("cold_core", [3, 13]),
            ("dispatch", [3, 16]),
            ("notice", [0, 13]),
            ("retire", [0, 13]),
            ("release", [0, 13]),
            ("cold_thread", [3, 16]),
            ("wire", [6, 16]),
            ("poll", [0, 12]),  # polls end at 3, 6, 9 and 12
            ("loop", [3, 15]),
            ("switch", [0, 10]),  # nothing is pending
        ],
    )
    def test_each_cost_on_a_chain(self, cost, starts):
        run = replay(self.CHAIN, **{cost: 3})
        assert run.starts["A"] + run.starts["B"] == starts

    def test_busy_cores_are_polled_one_after_another(self):
        # A turn takes 3, and reads core 0 at 1, 4, 7 and 10. It ends at 12.
        tasks = [task("A", "aic", 8), task("L", "aic", 99, blocks=2), task("B", "aiv0", 1, "A")]
        assert replay(tasks, clusters=3, poll=1).starts["B"] == [12]

    @every_policy
    def test_nothing_runs_before_it_is_submitted(self, policy):
        tasks = [task("A", "aic", 1), task("B", "aic", 1, "A", submit_us=20)]
        assert replay(tasks, policy).starts["B"] == [20]

    def test_thread_0_wires_30_tasks_a_turn(self):
        tasks = [task(f"t{n}", "aic", 100) for n in range(40)]
        assert replay(tasks, wire=1).starts["t0"] == [30]

    def test_a_small_batch_waits_32_turns_while_more_may_come(self):
        tasks = [task("A", "aic", 1), task("B", "aic", 1, submit_us=500)]
        assert replay(tasks, loop=1).starts["A"] == [33]
        assert replay(tasks[:1], loop=1).starts["A"] == [1]


class TestCurrent:
    def test_without_a_private_stack_the_newest_consumer_goes_first(self):
        tasks = [task("P", "aiv0", 1), task("A", "aic", 5, "P"), task("B", "aic", 5, "P")]
        assert replay(tasks, "mix-strict").starts["A"] == [1]
        assert replay(tasks, "current").starts["A"] == [6]

    def test_mix_needs_only_the_cores_in_its_mask(self):
        tasks = [task("A", "aic", 10, blocks=2), task("M", "aiv0 aiv1", 5, submit_us=1)]
        assert replay(tasks, "mix-strict").starts["M"] == [10, 10]
        assert replay(tasks, "current").starts["M"] == [1, 1]

    def test_a_mix_task_that_does_not_fit_lets_one_that_does_go_by(self):
        tasks = [
            task("A", "aic", 10, blocks=2),
            task("M", MIX, 5, submit_us=1),
            task("N", "aiv0 aiv1", 5, submit_us=2),
        ]
        assert replay(tasks, "current").starts["N"] == [2, 2]

    def test_a_batch_is_sent_together(self):
        tasks = [task("A", "aic", 10, blocks=3)]
        assert replay(tasks, "mix-strict", clusters=3, dispatch=1).sent["A"] == [1, 2, 3]
        assert replay(tasks, "current", clusters=3, dispatch=1).sent["A"] == [3, 3, 3]

    def test_the_orchestrator_wires_so_the_first_task_need_not_wait(self):
        tasks = [task(f"t{n}", "aic", 100) for n in range(40)]
        assert replay(tasks, "current", wire=1).starts["t0"] == [1]

    def test_sync_start_goes_before_mix(self):
        tasks = [task("M", MIX, 10), task("S", "aiv0", 5, blocks=2, sync_start=True)]
        assert replay(tasks, "mix-strict").starts["S"] == [10, 10]
        assert replay(tasks, "current").starts["S"] == [0, 0]


class TestEarlyDispatch:
    PRODUCER = task("P", "aic", 10, early_dispatch=True)

    def test_a_consumer_is_sent_ahead_and_starts_when_its_producer_completes(self):
        tasks = [self.PRODUCER, task("C", "aiv0", 5, "P")]
        early, late = (replay(tasks, policy, dispatch=2) for policy in ("current", "mix-strict"))
        assert (early.sent["C"], early.starts["C"]) == ([4], [12])
        assert (late.sent["C"], late.starts["C"]) == ([14], [14])

    def test_every_producer_needs_the_flag(self):
        tasks = [self.PRODUCER, task("Q", "aiv0", 3), task("C", "aiv0", 5, "P Q")]
        assert replay(tasks, "current").sent["C"] == [10]

    def test_the_producer_must_have_sent_all_its_blocks(self):
        tasks = [{**self.PRODUCER, "blocks": 3}, task("C", "aiv0", 5, "P")]
        run = replay(tasks, "current")
        assert (run.sent["C"], run.starts["C"]) == ([10], [30])

    def test_ready_work_goes_first(self):
        tasks = [self.PRODUCER, task("R", "aic", 10, blocks=2), task("C", "aiv0", 5, "P")]
        assert replay(tasks, "current").sent["C"] == [10]

    def test_a_staged_consumer_holds_its_cores(self):
        tasks = [
            self.PRODUCER,
            task("C", "aiv0", 5, "P", blocks=2),
            task("R", "aiv0", 1, submit_us=1),
        ]
        assert replay(tasks, "mix-strict").starts["R"] == [1]
        assert replay(tasks, "current").starts["R"] == [15]

    def test_a_staged_task_does_not_let_its_own_consumers_go_early(self):
        tasks = [
            self.PRODUCER,
            task("C", "aiv0", 5, "P", early_dispatch=True),
            task("D", "aiv0", 5, "C"),
        ]
        assert replay(tasks, "current").sent == {"P": [0], "C": [0], "D": [10]}

    @pytest.mark.parametrize("threads", [1, 2])
    def test_an_early_sync_start_task_may_use_pending_slots(self, threads):
        tasks = [self.PRODUCER, task("S", "aic", 5, "P", blocks=2, sync_start=True)]
        run = replay(tasks, "current", clusters=2, threads=threads)
        assert (run.sent["S"], run.starts["S"]) == ([0, 0], [10, 10])
