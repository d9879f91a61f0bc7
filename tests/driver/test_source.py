import pytest

from ptosched.ir.source import Edit, Source, Span


def test_edits_that_overlap_are_refused():
    with pytest.raises(ValueError, match=r"edits overlap at k:1:3"):
        Source("k", "abcdef").rewritten([Edit(0, 3, ["x"]), Edit(2, 4, ["y"])])


def test_moved_text_keeps_its_line_through_two_rewrites():
    once = Source("k", "a\nb\n").rewritten([Edit(0, 4, [Span(2, 4), Span(0, 2)])])
    twice = once.rewritten([Edit(0, 0, ["new\n"])])
    assert twice.text == "new\nb\na\n"
    assert [twice.line(twice.text.index(word)) for word in "ba"] == [2, 1]
