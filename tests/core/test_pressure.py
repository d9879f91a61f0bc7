from random import Random

from core.regions import instr, problem, regs
from hypothesis import given
from hypothesis import strategies as st

from ptosched.sched.instr import Reg
from ptosched.sched.pressure import BottomPressure, TopPressure, follow
from ptosched.sched.search.strategy import list_schedule, strategies


def vectors_from_top(region):
    tracker = TopPressure(region.lifetimes)
    return [tracker.current[0], *(tracker.place(n)[0] for n in range(region.graph.size))]


def test_live_ins_count_from_the_start_and_die_at_their_last_use():
    assert vectors_from_top(problem("c = add a b", "d = add a c", "send d")) == [2, 2, 1, 0]


def test_an_operand_named_twice_dies_once():
    assert vectors_from_top(problem("b = add a a", "send b")) == [1, 1, 0]


def test_a_live_out_outlives_its_last_use():
    assert vectors_from_top(problem("b = add a", "send b", live_out="a")) == [1, 2, 1]


def test_a_value_that_only_passes_through_takes_a_register():
    assert vectors_from_top(problem("a = load", "send a", live_out="x y")) == [2, 3, 2]


def test_an_unread_result_takes_a_register_for_a_moment():
    assert vectors_from_top(problem("a = load", "b = load")) == [0, 1, 1]


def test_a_view_takes_no_register_and_keeps_its_source_live():
    view = Reg("view", "value", "vector", storage=regs("a")[0])
    cast, use = instr("add a")._replace(defs=(view,)), instr("send")._replace(uses=(view,))
    assert vectors_from_top(problem("a = load", cast, "send a", use)) == [0, 1, 1, 1, 0]


def test_a_tied_operand_that_lives_on_is_copied():
    region = problem(instr("c = add a b", tied=regs("a")[0]), "send a", live_out="c")
    early, late = follow(region.lifetimes, [0, 1]), follow(region.lifetimes, [1, 0])
    assert (early.copies, early.peak[0]) == (1, 3)
    assert (late.copies, late.peak[0]) == (0, 2)


def test_from_the_bottom_pressure_starts_at_the_live_outs():
    tracker = BottomPressure(problem("c = add a b", "d = add a c", live_out="d").lifetimes)
    above = [tracker.current[0]]
    for node in (1, 0):
        tracker.place(node)
        above.append(tracker.current[0])
    assert above == [1, 2, 2]


@given(st.integers(0, 10**6))
def test_both_directions_find_the_same_peak_and_copies(seed):
    random, names, instrs = Random(seed), ["a", "m"], []
    for index in range(12):
        uses = random.choices(names, k=random.randrange(3))
        tied = regs(uses[0])[0] if uses and random.random() < 0.3 else None
        names.append(f"{uses[0][0] if tied else random.choice('vm')}{index}")
        instrs.append(instr(f"{names[-1]} = add {' '.join(uses)}", tied=tied))
    lifetimes = problem(*instrs, live_out=" ".join(random.sample(names, 2))).lifetimes
    top, bottom = follow(lifetimes, range(12)), BottomPressure(lifetimes)
    for node in reversed(range(12)):
        bottom.place(node)
    assert (bottom.peak, bottom.copies) == (top.peak, top.copies)


def test_under_mask_pressure_each_compare_moves_to_its_use():
    region = problem(*(f"m{n} = add x" for n in range(6)), *(f"send m{n}" for n in range(6)))
    assert region.excess_of(range(12)) == [0, 4]
    for strategy in strategies(region):
        order = list_schedule(region, strategy).order
        assert region.graph.allows(order)
        assert region.excess_of(order) == [0, 0], strategy.name
