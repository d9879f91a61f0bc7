"""The rules of docs/architecture.md that a change could break unnoticed."""

import ast
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import ptosched
from ptosched.driver.pipeline import ORDERING, PASSES, build

PACKAGE = Path(ptosched.__file__).parent
# The IR, and each target's syntax and semantics.
FOR_CHECKERS = (
    *("check.", "ir.", "amdgpu."),
    *("pto.dialect.", "pto.syntax.", "pto.semantics.", "pto.memory.", "pto.pipes."),
)


def name_of(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts)


@cache
def import_graph():
    """Each module with those that it imports, wherever in the file. A package is `x.__init__`."""
    paths = {name_of(path): path for path in PACKAGE.rglob("*.py")}

    def module_of(dotted):
        parts = dotted.split(".")[1:]
        prefixes = (parts[:n] for n in range(len(parts), -1, -1))
        names = (".".join(prefix + end) for prefix in prefixes for end in ([], ["__init__"]))
        return next(name for name in names if name in paths)

    graph = {}
    for name, path in paths.items():
        dotted = []
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                dotted += [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Import):
                dotted += [alias.name for alias in node.names]
        graph[name] = {module_of(one) for one in dotted if one.split(".")[0] == "ptosched"}
    return graph


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_modules_form_a_circle():
    assert cycle_in(import_graph()) is None


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_no_folders_form_a_circle(depth):
    def folder(module):
        return ".".join(module.split(".")[:-1][:depth])

    folders = {}
    for module, imported in import_graph().items():
        folders.setdefault(folder(module), set()).update(
            set(map(folder, imported)) - {folder(module)}
        )
    assert cycle_in(folders) is None


def forbidden_to_checkers(graph):
    reached = [module for module in graph if module.startswith("check.")]
    for module in reached:
        reached += graph[module] - set(reached)
    return [module for module in reached if not module.startswith(FOR_CHECKERS)]


def test_no_checker_reaches_a_pass_or_its_analyses():
    assert forbidden_to_checkers(import_graph()) == []


@pytest.mark.parametrize("importer", ["check.ctrl.state", "pto.semantics.registers"])
def test_a_planner_is_found_even_behind_another_module(importer):
    graph = dict(import_graph())
    graph[importer] = graph[importer] | {"passes.ctrl.placement"}
    assert "passes.ctrl.placement" in forbidden_to_checkers(graph)


def test_passes_run_in_the_order_that_they_need():
    names = [entry.name for entry in PASSES]
    assert [why for first, then, why in ORDERING if names.index(first) > names.index(then)] == []


def test_every_pass_can_be_built_from_the_options():
    for entry in PASSES:
        for input_format in entry.classes:
            assert callable(build(entry, input_format, ptosched.Options()).run)
