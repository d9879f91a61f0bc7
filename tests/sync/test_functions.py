"""Sections, callers and addresses that ptoas computes."""

import re

import pytest
from sync.small import WINDOW, findings, inserted, kernel, said

import ptosched
from ptosched.passes.sync import conflicts

INSERT = ptosched.Options(insert_sync=True, werror=True)
TILE = "!pto.tile_buf<vec, 4x64xf32>"


def sections_of_flags(text):
    """The innermost section around each flag and barrier of the output."""
    around, found = [], []
    for line in ptosched.run(text, INSERT).output.splitlines():
        if "}" in line and "{" not in line:
            around.pop()
        elif line.endswith("{") and "else" not in line:
            around.append(line.strip())
        elif "PIPE_" in line and "tail" not in line:
            found.append(next((o[12:-2] for o in reversed(around) if "section" in o), None))
    return found


def test_flags_between_two_sections_of_a_core_stand_inside_them():
    body = """
        pto.section.cube {
        pto.tload ins($in) outs($m)
        }
        pto.section.vector {
        pto.tabs ins($a) outs($a)
        }
        pto.section.cube {
        pto.tmov ins($m) outs($l)
        }"""
    assert sections_of_flags(kernel(body, m="mat", a="f", l="left")) == ["cube", "cube"]


def test_flags_around_a_loop_of_sections_get_sections_of_their_own():
    body = """
        scf.for %j = %c0 to %n step %c1 {
        pto.section.cube {
        pto.tload ins($in) outs($m)
        pto.tmov ins($m) outs($l)
        }
        pto.section.vector {
        pto.tabs ins($a) outs($a)
        pto.tstore ins($a) outs($out)
        }
        }"""
    found = sections_of_flags(kernel(body, m="mat", a="f", l="left"))
    assert set(found) == {"cube", "vector"}


def test_no_flag_or_barrier_orders_one_core_after_another():
    body = """
        pto.section.cube {
        pto.tstore ins($c) outs($out)
        }
        |ALL
        pto.section.vector {
        pto.tload ins($out) outs($a)
        }"""
    (found,) = said(kernel(body, c="acc", a="f"), insert_sync=True)
    assert found.startswith("error: RAW race between cores: 'pto.tload' on MTE2")


def test_each_core_has_flags_of_its_own():
    body = "\n".join(
        f"pto.section.{c} {{\n{end}S->MTE2\n}}" for end in "+-" for c in ("cube", "vector")
    )
    assert findings(kernel(body)) == []


@pytest.mark.parametrize(("second", "races"), [("%p", True), ("%q", False)])
def test_a_caller_may_pass_one_buffer_twice(second, races):
    callee = kernel("pto.tstore ins($a) outs($out)\npto.tload ins($in) outs($b)", a="f", b="f")
    caller = f"""func.func @main(%p: {WINDOW}, %q: {WINDOW}, %k: f32, %n: index) {{
        func.call @k(%p, {second}, %k, %n) : ({WINDOW}, {WINDOW}, f32, index) -> ()
        return
    }}\n}}"""
    text = callee.rstrip()[:-1] + caller
    assert bool(said(text, check_sync=True, function="k")) == races
    assert ("MTE3->MTE2" in inserted(text)) == races


@pytest.mark.parametrize("addresses", [(0, 1024), (4096, 0, 20480)])
def test_a_select_of_addresses_rotates_as_a_multi_buffer_does(addresses):
    lines = [
        f"%slot = arith.remui %j, %c{len(addresses)} : index",
        f"%at0 = arith.addi %i{addresses[0]}, %i0 : i64",
    ]
    for slot, address in enumerate(addresses[1:], 1):
        lines.append(f"%is{slot} = arith.cmpi eq, %slot, %c{slot} : index")
        lines.append(f"%at{slot} = arith.select %is{slot}, %i{address}, %at{slot - 1} : i64")
    lines += [
        f"%x = pto.alloc_tile addr = %at{len(addresses) - 1} : {TILE}",
        f"pto.tload ins($in) outs(%x : {TILE})",
        f"pto.tabs ins(%x : {TILE}) outs($a)",
    ]
    text = kernel("\n".join(["scf.for %j = %c0 to %n step %c1 {", *lines, "}"]), a=("f", 8192))
    output = ptosched.run(text, INSERT).output
    primed = re.findall(r"set_flag\[<PIPE_V>, <PIPE_MTE2>", output.partition("scf.for")[0])
    assert len(primed) == len(addresses)


def test_what_the_checker_doubts_is_ordered_all_the_same(monkeypatch):
    body = """
        %here = pto.addptr %gm, %n : !pto.ptr<f32, gm> -> !pto.ptr<f32, gm>
        %ub = pto.castptr %i0 : i64 -> !pto.ptr<f32, ub>
        pto.mte_gm_ub %gm, %ub, %i0, %i32 nburst(%i1, %i32, %i32)
        %c64 = arith.constant 64 : index
        %far = pto.addptr %gm, %c64 : !pto.ptr<f32, gm> -> !pto.ptr<f32, gm>
        pto.mte_gm_ub %far, %ub, %i0, %i32 nburst(%i1, %i32, %i32)
        pto.store_scalar %k, %here[%c0] : !pto.ptr<f32, gm>, f32"""
    lines = body.splitlines()
    text = kernel("\n".join(lines[:3] + lines[4:]), arguments=", %gm: !pto.ptr<f32, gm>")
    monkeypatch.setattr(conflicts, "may_meet", lambda *places: False)
    assert "MTE2->S" in inserted(text)
