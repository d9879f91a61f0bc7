"""The rules of docs/architecture.md that a change could break unnoticed."""

import ast
from pathlib import Path

import pytest

import ptosched
from ptosched.driver.pipeline import ORDERING, PASSES, build

PACKAGE = Path(ptosched.__file__).parent


def imports(folder):
    """The project's modules, and the names in them, that the folder's files import."""
    trees = (ast.parse(path.read_text()) for path in (PACKAGE / folder).rglob("*.py"))
    return {
        f"{node.module}.{name.name}".removeprefix("ptosched.")
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ptosched")
        for name in node.names
    }


def test_passes_run_in_the_order_that_they_need():
    names = [entry.name for entry in PASSES]
    assert [why for first, then, why in ORDERING if names.index(first) > names.index(then)] == []


def test_every_pass_can_be_built_from_the_options():
    for entry in PASSES:
        for input_format in entry.classes:
            assert callable(build(entry, input_format, ptosched.Options()).run)


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("ir", {"ir"}),
        ("sched", {"ir", "sched", "system"}),
        ("pto", {"ir", "sched", "pto", "check"}),
        ("amdgpu", {"ir", "sched", "amdgpu", "check"}),
    ],
)
def test_imports_point_downwards(folder, allowed):
    assert {name.split(".")[0] for name in imports(folder)} <= allowed


def test_checkers_use_no_analysis_of_a_pass():
    analyses = ("sched.", "pto.vector.", "pto.addresses", "pto.integers")
    assert [name for name in imports("check") if name.startswith(analyses)] == []
