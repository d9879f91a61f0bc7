import json

import pytest
from dispatch.graphs import MIX, read, task

from ptosched.dispatch.model.machine import Machine, Slot
from ptosched.dispatch.read import document
from ptosched.ir.diagnostics import InputError

A = task("A", "aic", 1)


def graph(*tasks, **fields):
    return json.dumps({"tasks": tasks, **fields})


@pytest.mark.parametrize(
    ("fields", "machine"),
    [
        ({}, Machine("a2a3", 24, 3)),
        ({"version": 1, "platform": "a5"}, Machine("a5", 36, 4)),
        ({"platform": "A5", "clusters": 28.0}, Machine("a5", 28, 4)),
    ],
)
def test_the_machine(fields, machine):
    work = read(graph(A, **fields))
    assert (work.machine, any(work.overheads)) == (machine, False)


def test_ids_may_be_numbers_and_producers_may_come_later_or_twice():
    work = read(graph({**A, "id": 1, "after": [2, "2"]}, task("2", "AIV1 aic", 0.0015)))
    assert work.tasks[0].after == (1,)
    assert (work.tasks[1].mask, work.tasks[1].durations) == ((Slot.AIC, Slot.AIV1), [(2, 2)])


@pytest.mark.parametrize(("cores", "blocks"), [("aic", 2), ("aiv0", 4), (MIX, 2), ("aiv0 aiv1", 2)])
def test_a_sync_start_task_may_fill_the_machine_but_no_more(cores, blocks):
    assert read(graph(task("S", cores, blocks=blocks, sync_start=True), clusters=2)).subtasks
    with pytest.raises(InputError, match=f"S cannot fit: its {blocks + 1} .* room for {blocks} "):
        read(graph(task("S", cores, blocks=blocks + 1, sync_start=True), clusters=2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (graph(A, version=2), "this graph has version 2; ptosched reads 1"),
        (graph(A, cluster=2), "unknown field 'cluster'; did you mean 'clusters'"),
        (graph(A, clusters=0), "clusters must be a whole number from 1 to 256, not 0"),
        (graph(A, threads=True), "threads must be a whole number from 1 to 16, not true"),
        (graph(A, overheads_us={"pol": 1}), "did you mean 'poll'"),
        (graph(A, A), "two tasks have the id 'A'"),
        (graph(task("A", "aic", 1, "A")), "cycle: A after A"),
        (
            graph(task("A", "aic", 1, "B"), task("B", "", 0, "C"), task("C", "", 0, "B")),
            "B after C",
        ),
        (graph(task("load", "aic", 1, "lode")), "unknown task 'lode'; did you mean 'load'"),
        (graph(task("A", "aiv", 1)), r"cores\[0\] must be one of aic, aiv0, aiv1"),
        (graph(task("A", "aic aic", 1)), "a core is named twice"),
        (graph(task("A", "aic", -1)), "must be a number of microseconds"),
        (graph(task("A", "aic", "5")), 'must be a number of microseconds .*, not "5"'),
        (graph(task("A", "aic", float("nan"))), "not NaN"),
        (graph(task("A", "aic", [1, 2], blocks=3)), "one duration a block: 3, not 2"),
        (graph(task("A", "aic aiv0", {"aic": 1})), "has no 'aiv0'"),
        (graph(task("A", "", 1)), "a dummy, and takes no time"),
        (graph({"id": "A", "cores": ["aic"]}), r"tasks\[0\] has no 'duration_us'"),
        (graph(task("\x1b[31m", "aic", 1)), "plain characters"),
        (graph(task("A", MIX, 1, blocks=400_000)), "more than the limit of 1,000,000 subtasks"),
        ('{"tasks": [], "tasks": []}', "'tasks' is given twice"),
        ('{"tasks": [],}', "a comma may not follow the last item"),
        ('{"tasks": [] // 任务\n}', "JSON has no comments"),
        ('{"tasks": [', "was it cut short"),
        (" \r\n", "the file is empty"),
        ("[]", "the file must be an object, not a list"),
        pytest.param("9" * 5000, "too many digits", id="digits"),
        pytest.param("[" * 201 + "]" * 201, "deeper than the limit of 200", id="deep"),
        pytest.param("[" * 100_000, "deeper than the limit of 200", id="deeper"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_nesting_up_to_the_limit_is_read():
    assert read('{"tasks": [], "comment": ' + "[" * 199 + "]" * 199 + "}").tasks == []


def test_too_many_values_are_refused_before_they_are_built(monkeypatch):
    monkeypatch.setattr(document.json, "loads", None)
    with pytest.raises(InputError, match="limit of 7,000,000 keys and values"):
        read("[" + "0," * document.MAX_ITEMS + "0]")


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_an_error_points_at_the_value(start, newline):
    lines = [
        '{"comment": "after", "tasks": [{"id": "加载", "cores": []},',
        '\t{"comment": {"after": 1}, "id": "after", "cores": [], "after": ["加载", "B"]}]}',
    ]
    with pytest.raises(InputError) as caught:
        read(start + newline.join(lines))
    assert caught.value.diagnostic.location[1:] == (2, lines[1].index('"B"') + 1, lines[1])
