"""The checker must reject each kind of wrong run, and owe nothing to the simulator."""

import subprocess
import sys

import pytest
from dispatch.graphs import task, workload

from ptosched.dispatch import study
from ptosched.dispatch.check import violations
from ptosched.dispatch.model.workload import Execution
from ptosched.ir.diagnostics import InputError

WORK = workload(
    [
        task("A", "aic", 0.010, blocks=3),
        task("D", "", after="A"),
        task("S", "aic aiv1", 0.005, "D", blocks=2, sync_start=True, submit_us=0.002),
    ],
    clusters=2,
)
LEGAL = (  # task, block, part, core, sent, start, end
    Execution(0, 0, 0, 0, 0, 0, 10),
    Execution(0, 1, 0, 1, 0, 0, 10),
    Execution(0, 2, 0, 0, 0, 10, 20),
    Execution(2, 0, 0, 0, 20, 20, 25),
    Execution(2, 0, 1, 3, 20, 20, 25),
    Execution(2, 1, 0, 1, 20, 20, 25),
    Execution(2, 1, 1, 5, 20, 20, 25),
)


def changed(index, **fields):
    return [one._replace(**fields) if at == index else one for at, one in enumerate(LEGAL)]


def test_a_legal_run_passes():
    assert list(violations(WORK, LEGAL)) == []


@pytest.mark.parametrize(
    ("run", "fault"),
    [
        (LEGAL[1:], "A did not run each of its 3 subtasks once"),
        (changed(1, block=0), "A did not run each of its 3 subtasks once"),
        ([*LEGAL, LEGAL[0]._replace(core=1, start=10, end=20)], "A did not run each of its 3"),
        (changed(1, core=2), "A ran its AIC kernel on core 2"),
        (changed(4, core=2), "S ran its AIV1 kernel on core 2"),
        (changed(6, core=7), "S ran its AIV1 kernel on core 7"),
        (changed(4, core=5), "S ran block 0 on two clusters"),
        (changed(1, end=9), "A ran block 1 for the wrong time"),
        (changed(4, sent=1), "S ran block 0 before it was submitted and sent"),
        (changed(1, sent=1), "A ran block 1 before it was submitted and sent"),
        (changed(6, start=21, end=26), "S is sync_start, but its blocks did not start together"),
        (changed(1, start=11, end=21), "S started before D was complete"),
        (changed(2, start=9, end=19), "core 0 ran A and A at once, at 0.009 us"),
        (changed(3, sent=9), "core 0 held three subtasks at 0.009 us"),
    ],
)
def test_a_wrong_run_is_rejected(run, fault):
    assert next(violations(WORK, run)).startswith(fault)


def test_every_seed_of_a_study_is_checked(monkeypatch):
    monkeypatch.setattr(study, "simulate", lambda _, setup: LEGAL[setup.seed == 2 :])
    with pytest.raises(InputError, match="under current with seed 2 failed its check: A did not"):
        study.run_study(WORK, study.Plan(["current"], range(3)))


def test_the_checker_loads_nothing_of_the_simulator():
    script = "import sys, ptosched.dispatch.check; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "ptosched.dispatch.check" in loaded
    assert "ptosched.dispatch.sim" not in loaded
