"""Values that depend on which loops have trips, as ordered decision trees."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple


class Split(NamedTuple):
    """`question` numbers a yes-or-no question. Larger numbers are nearer the root."""

    question: int
    no: "Cases"
    yes: "Cases"


Cases = Hashable
"""A `Split`, or any other value as a leaf. Trees that mean the same are equal."""


def answer_to(question: int) -> Cases:
    return Split(question, False, True)


def combine(function: Callable[..., Cases], *trees: Cases) -> Cases:
    """Apply a function of leaves in every case."""
    questions = [tree.question for tree in trees if isinstance(tree, Split)]
    if not questions:
        return function(*trees)
    top = max(questions)
    no, yes = (
        combine(function, *[_branch(tree, top, answer) for tree in trees])
        for answer in (False, True)
    )
    return _split(top, no, yes)


def choose(condition: Cases, if_true: Cases, if_false: Cases) -> Cases:
    return combine(lambda truth, yes, no: yes if truth else no, condition, if_true, if_false)


def either_of(first: Cases, second: Cases) -> Cases:
    """What is known of a value that is one of two: None in the cases where they differ."""
    return combine(lambda a, b: a if a == b else None, first, second)


def given(tree: Cases, true: set[int]) -> Cases:
    """The tree, where these questions are known to have the answer yes."""
    if not isinstance(tree, Split):
        return tree
    if tree.question in true:
        return given(tree.yes, true)
    return _split(tree.question, given(tree.no, true), given(tree.yes, true))


def forget(tree: Cases, is_stale: Callable[[int], bool]) -> Cases:
    """What is known whatever the answers to the stale questions are."""
    if not isinstance(tree, Split):
        return tree
    no, yes = forget(tree.no, is_stale), forget(tree.yes, is_stale)
    return either_of(no, yes) if is_stale(tree.question) else _split(tree.question, no, yes)


def leaves(tree: Cases) -> Iterator[Any]:
    pending = [tree]
    while pending:
        if isinstance(tree := pending.pop(), Split):
            pending += tree.no, tree.yes
        else:
            yield tree


def _branch(tree: Cases, question: int, answer: bool) -> Cases:
    if isinstance(tree, Split) and tree.question == question:
        return tree.yes if answer else tree.no
    return tree


def _split(question: int, no: Cases, yes: Cases) -> Cases:
    return no if no == yes else Split(question, no, yes)
