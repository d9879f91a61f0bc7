"""OpenCL kernels through clang, llc and back, with llc's verifier as a second judge."""

import sys
from pathlib import Path
from subprocess import check_output

import pytest
from mir.blocks import scheduled

from tools.mir_compare import CHIPS, builds, to_assembly, with_readable_vcc

ROOT = Path(__file__).parents[2]
# Every chip, and every file; tools/mir_compare.py runs all the pairs.
PAIRS = list(zip(CHIPS, ("arithmetic", "control", "streams", "control", "arithmetic"), strict=True))


def failed_checks(result):
    return [message for message in result.diagnostics if "failed its check" in message]


@pytest.mark.parametrize(("chip", "name"), [*PAIRS, ("gfx942", "tiles")])
def test_llc_takes_the_result_at_no_lower_occupancy(compiled, chip, name):
    text = compiled(name, chip)
    result, readable = scheduled(text), with_readable_vcc(text)
    assert failed_checks(result) == []
    assert result.output != readable
    before, after = (builds(to_assembly(each, chip)) for each in (readable, result.output))
    assert [name for name in before if after[name].waves < before[name].waves] == []


@pytest.mark.parametrize(("chip", "name"), PAIRS)
def test_random_priorities_pass_the_check_and_llc(compiled, any_order, chip, name):
    result = scheduled(compiled(name, chip))
    assert failed_checks(result) == []
    assert result.output != with_readable_vcc(compiled(name, chip))
    assert builds(to_assembly(result.output, chip))


def test_debug_information_survives(compiled):
    text = compiled("streams", "gfx942", "-g")
    result = scheduled(text)
    assert failed_checks(result) == []
    assert result.output.count("DBG_VALUE") == text.count("DBG_VALUE") > 0
    assert builds(to_assembly(result.output, "gfx942"))


def test_the_opcode_table_is_what_llvm_says(tool):
    tool("clang++-19"), tool("llvm-config-19")
    generated = check_output([sys.executable, ROOT / "tools/mir_opcodes.py"], text=True)
    assert generated == (ROOT / "ptosched/amdgpu/mir/opcodes.toml").read_text()
