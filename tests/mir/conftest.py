from functools import cache
from random import Random

import pytest

from ptosched.passes.mir import planning, schedule
from ptosched.sched.search.strategy import Strategy, list_schedule
from tools.mir_compare import KERNELS, to_ir, to_mir


@pytest.fixture(scope="session")
def compiled(tool):
    tool("clang-19"), tool("llc-19")
    return cache(
        lambda name, chip, *flags: to_mir(to_ir(KERNELS / f"{name}.cl", chip, *flags), chip)
    )


@pytest.fixture
def any_order(monkeypatch):
    """Random priorities, so that the edges alone keep the result."""
    random = Random(0)

    def shuffled(search):
        nodes = range(search._problem.graph.size)
        strategy = Strategy("random", True, [random.random() for _ in nodes], nodes, 0, False)
        return search._option(list_schedule(search._problem, strategy))

    def best(search, given):
        return given._replace(options=list(map(shuffled, search._searches)))

    monkeypatch.setattr(planning.OccupancySearch, "best", best)


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(schedule, "find_fault", lambda *_: None)
