"""A scope's figures hold for the output: when it is read again, and after ptoas has had it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from vector.kernels import kernel, random_kernel

import ptosched
from ptosched.passes.vector.versions import Versions

IN_ORDER = str(Path(__file__).parent.parent / "lit/schedule/Inputs/in-order.toml")
MASK_LIMIT = 7


def run(text, **options):
    result = ptosched.run(text, ptosched.Options(**options))
    (section,) = json.loads(result.report("json"))["sections"]
    (scope,) = section["functions"][0]["scopes"]
    return result, scope


def figures(timed):
    return timed["cycles"], vectors(timed), masks(timed)


def vectors(timed):
    return timed["peaks"]["vector"]["registers"]


def masks(timed):
    return timed["peaks"]["predicate"]["registers"]


def tails(*counts, tag=""):
    """Stores under the tail mask of each count. As written, one mask is live at a time."""
    return "".join(
        f"%m{n}, %rest{n} = pto.plt_b32 {count}{tag.format(n)} : i32 -> $M, i32\n"
        f"pto.vsts %x, %out[%c0], %m{n} : $V, $P, $M\n"
        for n, count in enumerate(counts)
    )


def loop(body, counter="%i"):
    return f"scf.for {counter} = %c0 to %c4 step %c1 {{\n{body}}}\n"


def with_counts(body):
    counts = "\n".join(f"%k{n} = arith.constant {n} : i32" for n in (1, 2, 3))
    return kernel("%x = pto.vlds %in[%c0] : $P -> $V\n" + body, "%n: i32, %when: i1", counts)


COUNTER = "%j = arith.index_cast %i : index to i32\n"
CLEANUPS = {
    "hoisted": (loop(tails("%k1", "%k2", "%k3")), 3),
    "a chain is hoisted": (loop(tails("%n", "%rest0", "%rest1")), 3),
    "varies with the loop": (loop(COUNTER + tails("%j", "%rest0", "%rest1")), 1),
    "leaves the inner loop only": (
        loop(COUNTER + loop(tails("%j", "%rest0"), "%inner")) + tails("%k1", "%k2", "%k1"),
        2,
    ),
    "held by a branch": (loop(f"scf.if %when {{\n{tails('%k1', '%k2')}}}\n"), 1),
    "a division may trap": (loop("%q = arith.divsi %k3, %n : i32\n" + tails("%q", "%rest0")), 1),
    "merged": (tails("%k1", "%k2", "%k1"), 2),
    "merged once folded": ("%sum = arith.addi %k1, %k2 : i32\n" + tails("%k3", "%k1", "%sum"), 2),
    "merged across loops": (loop(tails("%k1")) + loop(tails("%k2")) + loop(tails("%k1")), 2),
    "tagged": (tails("%k1", "%k2", "%k1", tag=" {{ptosched.copy = {} : i32}}"), 1),
}
each_cleanup = pytest.mark.parametrize(("body", "expected"), CLEANUPS.values(), ids=CLEANUPS)


@each_cleanup
def test_pressure_is_that_after_hoisting_and_merging(body, expected):
    assert masks(run(with_counts(body), sched="analyze")[1]["before"]) == expected


@each_cleanup
@pytest.mark.skipif(not os.environ.get("PTOAS_BIN"), reason="$PTOAS_BIN names no ptoas")
def test_ptoas_leaves_that_pressure(body, expected):
    flags = "--pto-arch=a5", "--pto-backend=vpto", "--emit-vpto", "-", "-o", "-"
    command = [os.environ["PTOAS_BIN"], *flags]
    cleaned = subprocess.check_output(command, input=with_counts(body), text=True)
    result = ptosched.run(cleaned, ptosched.Options(sched="analyze"))
    regions = json.loads(result.report("json"))["sections"][0]["functions"][0]["regions"]
    assert max(masks(region["before"]) for region in regions) == expected


def test_equal_loads_merge_unless_a_store_parts_them():
    def peak(between):
        body = f"""
            %x = pto.vlds %in[%c0] : $P -> $V
            %a = pto.vexp %x, %all : $V, $M -> $V
            %b = pto.vexp %a, %all : $V, $M -> $V
            %c = pto.vadd %a, %b, %all : $V, $V, $M -> $V
            {between}
            %y = pto.vlds %in[%c0] : $P -> $V
            %d = pto.vadd %c, %y, %all : $V, $V, $M -> $V
            pto.vsts %d, %out[%c0], %all : $V, $P, $M"""
        return vectors(run(kernel(body), sched="analyze")[1]["before"])

    assert peak("") == 3
    assert peak("pto.vsts %c, %out[%c64], %all : $V, $P, $M") == 2


def test_a_scope_that_hoisting_puts_over_the_limit_gets_a_warning():
    result, _ = run(
        with_counts(loop(tails("%n", *(f"%rest{n}" for n in range(7))))), sched="on", fuse=False
    )
    assert "needs 8 predicate registers" in result.diagnostics[0]


# Unrolled in full, the inner loop leaves 8 masks that do not depend on the row.
ROWS = kernel("""
    %c512 = arith.constant 512 : index
    %c17 = arith.constant 17 : index
    %width = arith.constant 500 : i32
    scf.for %row = %c0 to %c17 step %c1 {
      %first = arith.muli %row, %c512 : index
      %none = scf.for %column = %c0 to %c512 step %c64 iter_args(%left = %width) -> (i32) {
        %tail, %still = pto.plt_b32 %left : i32 -> $M, i32
        %at = arith.addi %first, %column : index
        %x = pto.vlds %in[%at] : $P -> $V
        %y = pto.vexp %x, %tail : $V, $M -> $V
        pto.vsts %y, %in[%at], %tail : $V, $P, $M
        scf.yield %still : i32
      }
    }""")


def test_unrolling_stops_short_of_what_hoisting_would_put_over_the_limit(monkeypatch):
    result, scope = run(ROWS, sched="on", unroll=True, model=IN_ORDER)
    assert masks(scope["after"]) <= MASK_LIMIT
    assert scope["after"]["cycles"] < scope["before"]["cycles"]
    assert not result.diagnostics

    monkeypatch.setattr(Versions, "survives_ptoas", lambda *_: True)
    _, unguarded = run(ROWS, sched="on", unroll=True, model=IN_ORDER)
    assert masks(unguarded["after"]) > MASK_LIMIT


RUN_TIME_COUNT = kernel(
    """
    scf.for %i = %c0 to %n step %c64 {
      %x = pto.vlds %in[%i] : $P -> $V
      %y = pto.vexp %x, %all : $V, $M -> $V
      pto.vsts %y, %in[%i], %all : $V, $P, $M
    }""",
    "%n: index",
)


def test_a_loop_and_its_remainder_share_one_count_when_read_again():
    first, claimed = run(RUN_TIME_COUNT, sched="on", unroll=True, model=IN_ORDER)
    assert first.output.count("scf.for") == 2
    _, again = run(first.output, sched="on", unroll=True, model=IN_ORDER)
    assert again["after"]["cycles"] <= again["before"]["cycles"] == claimed["after"]["cycles"]
    assert claimed["after"]["cycles"] < claimed["before"]["cycles"]


@pytest.mark.parametrize("seed", range(12))
def test_analysing_the_output_gives_the_claimed_figures(seed):
    result, claimed = run(random_kernel(seed), sched="on", unroll=True, model=IN_ORDER)
    _, again = run(result.output, sched="analyze", model=IN_ORDER)
    assert figures(again["before"]) == figures(claimed["after"])
