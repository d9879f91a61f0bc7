"""OpenCL kernels through clang, llc and back, with llc's verifier as a second judge."""

import sys
from functools import cache
from pathlib import Path
from random import Random
from subprocess import check_output

import pytest
from mir.blocks import scheduled

from ptosched.passes.mir.planning import OccupancySearch
from ptosched.sched.search.strategy import Strategy, list_schedule
from tools.mir_compare import CHIPS, KERNELS, builds, to_assembly, to_ir, to_mir, with_readable_vcc

ROOT = Path(__file__).parents[2]
# Every chip, and every file; tools/mir_compare.py runs all the pairs.
PAIRS = list(zip(CHIPS, ("arithmetic", "control", "streams", "control", "arithmetic"), strict=True))


@pytest.fixture(scope="module")
def compiled(tool):
    tool("clang-19"), tool("llc-19")
    return cache(
        lambda chip, name, *flags: to_mir(to_ir(KERNELS / f"{name}.cl", chip, *flags), chip)
    )


def failed_checks(result):
    return [message for message in result.diagnostics if "failed its check" in message]


@pytest.mark.parametrize(("chip", "name"), [*PAIRS, ("gfx942", "tiles")])
def test_llc_takes_the_result_at_no_lower_occupancy(compiled, chip, name):
    text = compiled(chip, name)
    result, readable = scheduled(text), with_readable_vcc(text)
    assert failed_checks(result) == []
    assert result.output != readable
    before, after = (builds(to_assembly(each, chip)) for each in (readable, result.output))
    assert [name for name in before if after[name].waves < before[name].waves] == []


@pytest.mark.parametrize(("chip", "name"), PAIRS)
def test_random_priorities_pass_the_check_and_llc(compiled, monkeypatch, chip, name):
    random = Random(0)

    def any_order(search):
        nodes = range(search._problem.graph.size)
        strategy = Strategy("random", True, [random.random() for _ in nodes], nodes, 0, False)
        return search._option(list_schedule(search._problem, strategy))

    def best(search, given):
        return given._replace(options=list(map(any_order, search._searches)))

    monkeypatch.setattr(OccupancySearch, "best", best)
    result = scheduled(compiled(chip, name))
    assert failed_checks(result) == []
    assert result.output != with_readable_vcc(compiled(chip, name))
    assert builds(to_assembly(result.output, chip))


def test_debug_information_survives(compiled):
    text = compiled("gfx942", "streams", "-g")
    result = scheduled(text)
    assert failed_checks(result) == []
    assert result.output.count("DBG_VALUE") == text.count("DBG_VALUE") > 0
    assert builds(to_assembly(result.output, "gfx942"))


def test_the_opcode_table_is_what_llvm_says(tool):
    tool("clang++-19"), tool("llvm-config-19")
    generated = check_output([sys.executable, ROOT / "tools/mir_opcodes.py"], text=True)
    assert generated == (ROOT / "ptosched/amdgpu/mir/opcodes.toml").read_text()
