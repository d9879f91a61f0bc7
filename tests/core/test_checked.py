"""A change that fails its check is rolled back, and the others are kept."""

from ptosched.ir.checked import rewrite_checked
from ptosched.ir.source import Edit, Source


def test_only_the_unit_with_a_finding_is_rolled_back():
    edits = {"first": [Edit(0, 3, ["ONE"])], "second": [Edit(4, 7, ["TWO"])]}
    checked = rewrite_checked(
        Source("k", "one two"),
        edits,
        lambda source: source.text,
        lambda unit, text: f"saw {text}" if unit == "second" else None,
    )
    assert (checked.source.text, checked.rejected) == ("ONE two", {"second": "saw ONE TWO"})
