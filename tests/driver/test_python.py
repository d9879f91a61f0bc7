import dataclasses
import pickle

import pytest
from driver.command import CLIP, ROOT
from driver.command import ptosched as command

import ptosched
from ptosched import cli


def test_it_does_what_the_command_does():
    result = ptosched.run(CLIP.read_text(), ptosched.Options(sched="on"), name=str(CLIP))
    done = command("--sched=on", "--report=rich", CLIP)
    assert (result.output, result.report()) == (done.stdout, done.stderr)


def test_each_option_has_the_name_and_default_of_the_command():
    given = cli.main.make_context("ptosched", []).params
    defaults = dataclasses.asdict(ptosched.Options())
    assert {name: given[name] for name in defaults} == defaults


def test_an_error_has_the_diagnostics_and_crosses_processes():
    with pytest.raises(ptosched.Error) as raised:
        ptosched.run("a.use %x", name="k.pto")
    expected = ["k.pto:1:7: error: use of undefined value %x\na.use %x\n      ^"]
    assert pickle.loads(pickle.dumps(raised.value)).diagnostics == expected


def test_a_wrong_option_is_refused():
    with pytest.raises(ValueError, match="sched must be one of: off, analyze, on"):
        ptosched.Options(sched="yes")


def test_werror_makes_an_error_of_a_warning():
    text = (ROOT / "examples/amdgpu/missing_wait.s").read_text()
    assert ": warning: " in ptosched.run(text, ptosched.Options(sched="analyze")).diagnostics[0]
    with pytest.raises(ptosched.Error, match=r"error: v1 is read while"):
        ptosched.run(text, ptosched.Options(sched="analyze", werror=True))
