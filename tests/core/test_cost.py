import pytest

from ptosched.sched.cost import Cost


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (Cost(99), Cost(100)),
        (Cost(500, excess=(0, 1)), Cost(100, excess=(1, 1))),
        (Cost(99, copies=9), Cost(100)),
        (Cost(100), Cost(100, copies=1)),
        (Cost(100, other_cycles=(5,)), Cost(100, other_cycles=(6,))),
    ],
)
def test_registers_come_before_cycles_and_cycles_before_copies(better, worse):
    assert better.beats(worse)
    assert not worse.beats(better)
    assert better.rank < worse.rank


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Cost(100), Cost(100)),
        (Cost(100, excess=(1, 0)), Cost(100, excess=(0, 5))),
        (Cost(50, other_cycles=(6,)), Cost(100, other_cycles=(5,))),
    ],
)
def test_a_trade_is_no_gain(one, other):
    assert not one.beats(other)
    assert not other.beats(one)


def test_a_margin_asks_for_a_real_gain():
    assert not Cost(995).beats(Cost(1000), margin=0.01)
    assert Cost(980).beats(Cost(1000), margin=0.01)
