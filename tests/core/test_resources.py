import pytest
from core.regions import MODEL, problem

from ptosched.sched.timing.trackers import ENTRY, Hazard, HazardTracker, ResourceTracker


def issue_cycles(names, from_top=True):
    tracker, cycles = ResourceTracker(MODEL, from_top), [0]
    for name in names.split():
        cycles.append(tracker.earliest(MODEL.classes[name], cycles[-1]))
        tracker.issue(MODEL.classes[name], cycles[-1])
    return cycles[1:]


def test_the_issue_width_limits_a_cycle():
    assert issue_cycles("add add load add") == [0, 0, 1, 1]


def test_a_class_may_take_the_whole_width():
    assert issue_cycles("add pair send") == [0, 1, 2]


def test_a_reservation_lasts_its_cycles():
    assert issue_cycles("divide divide divide") == [0, 3, 6]


def test_a_class_that_may_use_either_unit_leaves_the_special_one_free():
    assert issue_cycles("add divide add add") == [0, 0, 1, 2]


def test_a_late_reservation_blocks_another_class_on_the_shared_resource():
    assert issue_cycles("load send send send") == [0, 0, 1, 3]


def test_from_the_bottom_a_late_reservation_meets_what_was_placed_before():
    assert issue_cycles("send send send load", from_top=False) == [0, 1, 2, 5]


def test_a_busy_unit_cannot_be_taken():
    tracker = ResourceTracker(MODEL)
    tracker.issue(MODEL.classes["divide"], 0)
    with pytest.raises(ValueError, match="no alu unit is free in cycle 2"):
        tracker.issue(MODEL.classes["divide"], 2)


def test_instructions_count_towards_wait_states():
    tracker = HazardTracker([Hazard(0, 2, 3), Hazard(ENTRY, 0, 1)])
    assert [tracker.issue(node) for node in range(3)] == [1, 0, 2]


def test_wait_states_are_the_same_from_the_bottom():
    tracker = HazardTracker([Hazard(0, 2, 3)], from_top=False)
    assert [tracker.issue(node) for node in (2, 1, 0)] == [0, 0, 2]


def test_in_order_timing_waits_for_operands_and_for_the_instruction_before():
    timing = problem("a = load", "b = add a", "c = load", "d = add c").timing
    assert [step.cycle for step in timing.steps([0, 1, 2, 3])] == [0, 6, 6, 12]
    assert (timing.cycles([0, 1, 2, 3]), timing.cycles([0, 2, 1, 3])) == (14, 9)


def test_the_bound_names_its_cause():
    assert problem("a = load", "b = add a").timing.bound() == (8, "chain", "")
    assert problem(*["divide"] * 4).timing.bound() == (12, "port", "alu")
    assert problem(*["pair"] * 5).timing.bound() == (5, "issue", "")
