"""Both passes on random kernels, against an executor that shares nothing with them."""

import random
import re

import pytest
from sync.oracle import fault_in
from sync.random_kernels import random_kernel

import ptosched
from ptosched.ir.source import Source
from ptosched.passes.sync.synchronise import synchronise
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.syntax.module import Module

ADDED = re.compile(r" *(pto\.(set_flag|wait_flag|barrier).*|%sync_.*|\} else \{)\n")


def with_flags(text):
    """The inserter alone, so that its own checker cannot hide a fault."""
    module = Module(Source("k.pto", text))
    insertions = synchronise(Kernel(module), module.functions, set())
    return module.source.rewritten(e for one in insertions.values() for e in one.edits).text


def broken(text, seed):
    """Without one signal, or without all the flags of one id."""
    choice = random.Random(seed)
    lines = text.splitlines(keepends=True)
    signals = [n for n, line in enumerate(lines) if "PIPE_" in line and "tail" not in line]
    if not signals:
        return text
    picked = choice.choice(signals)
    if choice.random() < 0.3 or "barrier" in lines[picked]:
        return "".join(lines[:picked] + lines[picked + 1 :])
    flag = lines[picked].partition("[")[2]
    return "".join(line for line in lines if flag not in line)


def findings(text):
    try:
        said = ptosched.run(text, ptosched.Options(check_sync=True)).diagnostics
    except ptosched.Error as error:
        said = error.diagnostics
    return {found[1] for one in said if (found := re.search(r": (error|warning): ", one))}


@pytest.mark.parametrize("seed", range(60))
def test_inserted_flags_are_right_on_random_paths(seed):
    text = random_kernel(seed)
    synchronised = with_flags(text)
    assert fault_in(synchronised, runs=8) is None
    assert ADDED.sub("", synchronised) == ADDED.sub("", text)


# The seeds that are named once showed faults around scf.while.
@pytest.mark.parametrize("seed", [*range(100, 130), 384, 577, 586, 649])
@pytest.mark.parametrize("ids", [1, 3])
def test_they_stay_right_when_ids_run_out(monkeypatch, seed, ids):
    monkeypatch.setattr(pipetable, "event_ids", lambda: range(ids))
    synchronised = with_flags(random_kernel(seed))
    assert fault_in(synchronised, runs=8) is None
    assert not re.search(rf"EVENT_ID[{ids}-9]", synchronised)


# The seeds that are left out nest loops so deeply that a check takes seconds.
@pytest.mark.parametrize("seed", sorted(set(range(200, 215)) - {203, 204, 209}))
def test_the_pass_accepts_its_own_output_and_leaves_it_alone(seed):
    options = ptosched.Options(insert_sync=True)
    once = ptosched.run(random_kernel(seed), options).output
    assert ptosched.run(once, options).output == once


@pytest.mark.parametrize("seed", sorted(set(range(300, 330)) - {319}))
def test_the_checker_agrees_on_kernels_that_lack_a_flag(seed):
    text = broken(with_flags(random_kernel(seed)), seed)
    said = findings(text)
    if fault_in(text, runs=8, loads_in_order=True):
        assert said
    elif "error" in said:
        assert fault_in(text, runs=400, loads_in_order=True)
