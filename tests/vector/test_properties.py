import json
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vector.kernels import behaviour, random_kernel

import ptosched
from ptosched.check.vector import find_fault
from ptosched.ir.source import Source
from ptosched.passes.vector.describe import Describer, op_of
from ptosched.passes.vector.schedule import MODELS
from ptosched.passes.vector.scope import Scope
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Rewriter
from ptosched.sched.model_file import load_model
from ptosched.sched.search.strategy import Strategy, list_schedule

TIGHT = str(Path(__file__).with_name("tight.toml"))
SEEDS = st.integers(0, 10**6)


def permute(module, ops, order):
    rewriter = Rewriter(module)
    rewriter.permute(ops, order)
    return rewriter.edits()


def read(text):
    module = Module(Source("kernel.pto", text))
    op = next(op for op in module.ops() if op.name == "pto.vecscope")
    return module, Scope(Describer(module, load_model("a5", MODELS)), op)


def fault(module, source):
    after = module.reread(source)
    return find_fault(module, module.functions[0], after, after.functions[0], {})


@given(SEEDS, st.booleans())
def test_any_priority_gives_a_kernel_that_passes_the_check_and_behaves_the_same(seed, from_top):
    text, random = random_kernel(seed), Random(seed)
    module, scope = read(text)
    edits = []
    for problem in scope.problems.values():
        nodes = range(problem.graph.size)
        strategy = Strategy(
            "random", from_top, [random.randrange(99) for _ in nodes], nodes, 0, False
        )
        order = list_schedule(problem, strategy).order
        edits += permute(module, list(map(op_of, problem.instrs)), order)
    source = module.source.rewritten(edits)
    assert fault(module, source) is None
    assert behaviour(source.text) == behaviour(text)


def test_the_check_refuses_every_swap_that_changes_behaviour():
    harmful = 0
    for seed in range(25):
        text = random_kernel(seed, length=14)
        module, expected = Module(Source("kernel.pto", text)), behaviour(text)
        accesses = [op for op in module.ops() if op.name[4:7] in ("vld", "vst", "vsq", "mem")]
        for op in accesses:
            following = op.block.ops[op.block.ops.index(op) + 1 :][:1]
            for other in following:
                used = {v for inner in (other, *other.walk()) for v in inner.operands}
                if other.name == "scf.yield" or used & set(op.results):
                    continue
                source = module.source.rewritten(permute(module, [op, other], [1, 0]))
                if behaviour(source.text) != expected:
                    harmful += 1
                    assert fault(module, source), source.text
    assert harmful >= 15


@pytest.mark.parametrize("model", ["a5", TIGHT])
@settings(max_examples=5)
@given(seed=SEEDS)
def test_a_full_run_keeps_behaviour_and_is_never_rated_worse(model, seed):
    text = random_kernel(seed, length=22)
    # This interpreter knows only reordering; test_fusion.py has one that follows lanes.
    result = ptosched.run(text, ptosched.Options(sched="on", unroll=True, fuse=False, model=model))
    assert not [message for message in result.diagnostics if "failed the check" in message]
    assert behaviour(result.output) == behaviour(text)
    (scope,) = json.loads(result.report("json"))["sections"][0]["functions"][0]["scopes"]
    before, after = (
        (
            sum(
                max(0, p["registers"] - p["limit"]) for p in version["peaks"].values() if p["limit"]
            ),
            version["cycles"],
        )
        for version in (scope["before"], scope["after"])
    )
    assert after <= before
    assert scope["after"]["bound"]["cycles"] <= scope["after"]["cycles"]
