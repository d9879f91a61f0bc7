from random import Random

import pytest
from core.regions import instr, problem

from ptosched.ir.affine import Affine
from ptosched.sched.instr import Access, Order, Reg

FLAG = Reg("SCC", "implicit")


def edges(*instrs):
    return {(edge.first, edge.second, edge.kind) for edge in problem(*instrs).graph.edges}


def access(writes, at, size=8, space="ub", ordered=False):
    address = None if at is None else Affine(at)
    return instr("send", accesses=(Access(space, writes, address, size, ordered),))


def test_an_implicit_register_gives_all_three_kinds_of_edge():
    write, read = instr("add")._replace(defs=(FLAG,)), instr("add")._replace(uses=(FLAG,))
    assert edges(write, read, read, write) == {
        (0, 1, "data"),
        (0, 2, "data"),
        (1, 3, "anti"),
        (2, 3, "anti"),
        (0, 3, "output"),
    }


def test_unread_writes_pass_each_other_but_not_the_last_one():
    write = instr("add")._replace(defs=(FLAG,))
    assert edges(write, write, write) == {(0, 2, "output"), (1, 2, "output")}


@pytest.mark.parametrize(
    ("second", "ordered"),
    [
        (access(False, 7), True),
        (access(False, 8), False),
        (access(True, -7), True),
        (access(True, -8), False),
        (access(False, None), True),
        (access(False, 0, space="gm"), False),
        (access(False, 100, space=None), True),
        (access(False, 100, ordered=True), True),
    ],
)
def test_a_store_orders_what_may_touch_its_bytes(second, ordered):
    assert bool(edges(access(True, 0), second)) == ordered


def test_two_loads_are_free_unless_a_fence_is_between():
    load = access(False, 0)
    assert edges(load, load) == set()
    assert not problem(load, instr("send", order=Order.FENCE), load).graph.allows([2, 1, 0])


def test_nothing_crosses_a_pinned_instruction():
    graph = problem("a = add", instr("add", order=Order.PINNED), "b = add").graph
    assert not graph.allows([1, 0, 2])
    assert not graph.allows([0, 2, 1])


@pytest.mark.parametrize("places", [[None], [0, 4, 8], range(0, 80_000, 8), [None, *range(64)]])
def test_edges_grow_about_linearly(places):
    def count(size):
        random = Random(size)
        instrs = (access(random.random() < 0.5, random.choice(places)) for _ in range(size))
        return len(problem(*instrs).graph.edges)

    assert count(2000) <= 15 * max(count(200), 200)
