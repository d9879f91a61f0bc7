"""The rewriter changes what it is told to, and leaves all other text as it was."""

import pytest

from ptosched.ir.source import Source
from ptosched.pto.semantics.control import loop_of
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.rewriter import Rewriter

TEXT = """\
func.func @k(%n: index) {
  %one = arith.constant 1 : index   // odd spacing
  // doubles it
  %two = arith.addi %one, %one : index  // the sum
  scf.for %i = %one to %n step %one {
    %x:2 = test.pair %i, %two

    test.use %x#1
  }
  scf.if %n {
  }
  return
}
"""


def rewrite(change, text=TEXT):
    module = Module(Source("k.pto", text))
    rewriter = Rewriter(module)
    change(rewriter, {op.name.rpartition(".")[2]: op for op in module.ops()})
    return module, module.reread(rewriter.source())


def changed(change):
    return rewrite(change)[1].source.text


def test_with_no_change_the_source_is_the_same_object():
    before, after = rewrite(lambda rewriter, ops: None)
    assert after.source is before.source


def test_an_erased_op_takes_its_line_and_leaves_its_comments():
    assert changed(lambda r, ops: r.erase(ops["use"])) == TEXT.replace("    test.use %x#1\n", "")

    def erase_sum(rewriter, ops):
        rewriter.replace_uses(ops["addi"].results[0], ops["constant"].results[0])
        rewriter.erase(ops["addi"])

    expected = TEXT.replace("%two = arith.addi %one, %one : index", "").replace("%two", "%one")
    assert changed(erase_sum) == expected


def test_a_moved_op_takes_its_comments_and_the_indentation_of_its_new_place():
    moved = "  // doubles it\n  %two = arith.addi %one, %one : index  // the sum\n"
    inside = "".join(f"  {line}\n" for line in moved.splitlines())
    expected = TEXT.replace(moved, "").replace("    %x:2", inside + "    %x:2")
    assert changed(lambda r, ops: r.before(ops["pair"]).move(ops["addi"])) == expected


def test_changes_inside_a_moved_op_travel_with_it():
    def change(rewriter, ops):
        rewriter.at_start(ops["if"].blocks()[0]).move(ops["for"])
        three = rewriter.before(ops["pair"]).constant(3)
        rewriter.set_operand(ops["pair"], 1, three)

    assert changed(change).endswith("""\
  scf.if %n {
    scf.for %i = %one to %n step %one {
      %c3 = arith.constant 3 : index
      %x:2 = test.pair %i, %c3

      test.use %x#1
    }
  }
  return
}
""")


def test_a_clone_renames_all_that_it_defines():
    def change(rewriter, ops):
        mapping = {ops["addi"].results[0]: loop_of(ops["for"]).upper}
        rewriter.after(ops["for"]).clone(ops["for"], mapping, "_b")

    copy = """\
  scf.for %i_b = %one to %n step %one {
    %x_b:2 = test.pair %i_b, %n

    test.use %x_b#1
  }
"""
    assert changed(change) == TEXT.replace("  scf.if", copy + "  scf.if")


def test_ops_can_be_wrapped_in_a_loop():
    def change(rewriter, ops):
        loop = loop_of(ops["for"])
        new = rewriter.wrap_in_loop([ops["use"]], loop.lower, loop.counter, loop.step)
        rewriter.set_operand(ops["use"], 0, new.counter)

    wrapped = "scf.for %i_1 = %one to %i step %one {\n      test.use %i_1\n    }"
    assert changed(change) == TEXT.replace("test.use %x#1", wrapped)


def test_a_new_loop_carries_values():
    def change(rewriter, ops):
        one = ops["constant"].results[0]
        loop = rewriter.replace(ops["addi"]).loop(one, one, one, [one])
        loop.body.yields([loop.body.arith("muli", loop.carried[0], loop.counter)])
        rewriter.replace_uses(ops["addi"].results[0], loop.results[0])

    assert changed(change) == TEXT.replace(
        "%two = arith.addi %one, %one : index",
        """%last = scf.for %i_1 = %one to %one step %one iter_args(%carried = %one) -> (index) {
    %muli = arith.muli %carried, %i_1 : index
    scf.yield %muli : index
  }""",
    ).replace("%two", "%last")


def test_a_new_else_comes_before_what_follows_its_branch():
    def change(rewriter, ops):
        rewriter.after(ops["if"]).op("test.after")
        rewriter.new_else(ops["if"]).op("test.otherwise")

    assert "  } else {\n    test.otherwise\n  }\n  test.after\n  return" in changed(change)


@pytest.mark.parametrize(
    "saved", [lambda t: t.replace("\n", "\r\n"), lambda t: t.replace("  ", "\t")]
)
def test_new_lines_follow_the_way_the_file_was_saved(saved):
    def change(rewriter, ops):
        rewriter.before(ops["for"]).branch(ops["constant"].results[0]).move(ops["for"])

    assert rewrite(change, saved(TEXT))[1].source.text == saved(changed(change))


def test_an_op_keeps_its_id_when_it_moves_and_a_clone_gets_its_own():
    def change(rewriter, ops):
        rewriter.before(ops["constant"]).clone(ops["constant"], {})
        rewriter.before(ops["pair"]).move(ops["addi"])
        rewriter.erase(ops["use"])

    before, after = rewrite(change)
    found = {op.name: after.counterpart(op, before) for op in before.ops()}
    assert found["arith.addi"].parent is found["scf.for"]
    assert found["arith.constant"].results[0].name == "%one"
    assert found["test.use"] is None
    assert after.line(after.functions[0].blocks()[0].ops[0]) == 2


def test_an_op_cannot_move_to_two_places():
    with pytest.raises(ValueError, match="moved twice"):
        changed(lambda r, ops: [r.before(ops[at]).move(ops["addi"]) for at in ("pair", "use")])
