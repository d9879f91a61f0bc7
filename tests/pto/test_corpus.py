"""The reader and the vector scheduler on real kernels."""

import json
import re

import pytest

import ptosched
from ptosched.ir.source import Source
from ptosched.pto.syntax.module import Module


def ops_as_mlir_counts_them(module):
    ops = module.ops()
    terminators = sum(module.has_implicit_terminator(b) for op in ops for b in op.blocks())
    is_one_module = [op.name for op in module.top.ops] == ["builtin.module"]
    return len(ops) + terminators + (not is_one_module)


def test_each_source_file_has_as_many_ops_as_mlir_finds(corpus):
    folder = corpus / "pto/source"
    counts = dict(line.split("\t") for line in (folder / "op-counts.tsv").read_text().splitlines())
    found = {
        name: str(ops_as_mlir_counts_them(Module(Source(name, (folder / name).read_text()))))
        for name in counts
    }
    assert found == counts


@pytest.fixture
def case(corpus):
    def schedule(name, **options):
        text = (corpus / f"pto/cases/sched_{name}.pto").read_text()
        result = ptosched.run(text, ptosched.Options(sched="on", werror=True, **options))
        function = json.loads(result.report("json"))["sections"][0]["functions"][0]
        lines = [line.strip() for line in result.output.splitlines() if "//" not in line]
        return function, lines

    return schedule


def peaks(function, side, kind):
    return [r[side]["peaks"][kind]["registers"] for r in function["regions"]]


def places(lines, pattern):
    return [index for index, line in enumerate(lines) if re.search(pattern, line)]


def test_hidden_squeeze_state(case):
    _, lines = case("hidden_squeeze_state")
    order = re.findall(r"pto\.(sprclr|vsqz|vstur|vstar)\b", "\n".join(lines))
    assert order[2:] == ["vstur", "vsqz", "vstur", "vstar"]


def test_independent_chains(case, request):
    in_order = request.config.rootpath / "examples/vector/in-order.toml"
    function, lines = case("independent_chains", model=str(in_order))
    (region,) = function["regions"]
    assert not [edge for edge in region["edges"] if edge["kind"] == "memory"]
    assert max(places(lines, "vlds")) < min(places(lines, "vsts"))
    assert region["after"]["cycles"] < region["before"]["cycles"]


def test_live_across_loop(case):
    function, _ = case("live_across_loop")
    assert peaks(function, "before", "vector")[1] == 28
    assert max(peaks(function, "after", "vector")) <= 32


def test_mask_fanout(case):
    function, _ = case("mask_fanout")
    assert peaks(function, "before", "predicate") == [10]
    assert max(peaks(function, "after", "predicate")) <= 7
    assert not function["rewrites"]


def test_shared_accumulator(case):
    function, lines = case("shared_accumulator")
    assert [(r["before"]["copies"], r["after"]["copies"]) for r in function["regions"]] == [(3, 2)]
    assert max(places(lines, "vmuls")) < max(places(lines, "vmula"))


def test_stage_by_stage(case):
    function, _ = case("stage_by_stage")
    assert peaks(function, "before", "vector") == [40]
    assert max(peaks(function, "after", "vector")) <= 32


def test_true_footprints(case):
    function, lines = case("true_footprints")
    assert places(lines, "vsts.*->")[0] < places(lines, "%seen =")[0]
    assert places(lines, r"vsts.*%h\[%c128\]")[0] < places(lines, "%thinned =")[0]
    assert sum(e["kind"] == "memory" for r in function["regions"] for e in r["edges"]) >= 2
