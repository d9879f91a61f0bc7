"""Damaged inputs give a result or an error with a place: never a traceback or a failed check."""

import json
import random
from pathlib import Path

import pytest
from dispatch.recordings import LAYOUTS, files

from ptosched.dispatch import export, study, tables
from ptosched.dispatch.changes import Changes
from ptosched.dispatch.read.load import load
from ptosched.ir.diagnostics import InputError, Log

GRAPH = Path(__file__).parents[2] / "examples/dispatch/layer.json"
ODD_VALUES = (None, True, -1, 0, 1, 2, 5, 0.5, 700, 2**32 + 2, 2**64 - 1, 1e400, "", "aic", [], {})
ROUNDS = 100


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated(content, chance):
    for _ in range(chance.choice([1, 1, 3])):
        if not (everywhere := list(places(content))):
            break
        (parent, key), (other, other_key) = chance.choices(everywhere, k=2)
        way = chance.randrange(4)
        if way == 0:
            del parent[key]
        else:
            new = (other[other_key], chance.choice(ODD_VALUES))[way > 1]
            parent[key] = json.loads(json.dumps(new))
    data = json.dumps(content).encode()
    if chance.random() < 0.15:
        at = chance.randrange(len(data))
        data = data[:at] + chance.randbytes(chance.randrange(3)) + data[at + chance.randrange(9) :]
    return data


def is_accepted(path, seed):
    try:
        workload = Changes().apply(load(str(path), Log()), Log())
    except InputError as error:
        assert str(error).startswith(str(path))
        return False
    policy = study.EVERY_POLICY[seed % len(study.EVERY_POLICY)]
    result = study.run_study(workload, study.Plan([policy], range(seed, seed + 1)))
    assert json.loads(export.as_json(result))["makespan_us"] >= 0
    assert "traceEvents" in json.loads(export.as_trace(result))
    assert seed % 5 or policy in tables.render(result, terminal=False)
    return True


@pytest.mark.parametrize("layout", [*LAYOUTS, "graph"])
def test_mutated_inputs(layout, tmp_path):
    is_graph = layout == "graph"
    clean = {"graph.json": json.loads(GRAPH.read_bytes())} if is_graph else files(layout)
    texts, accepted = {name: json.dumps(content) for name, content in clean.items()}, 0
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        (name,) = chance.choices(list(texts), [len(text) for text in texts.values()])
        (tmp_path / name).write_bytes(mutated(json.loads(texts[name]), chance))
        accepted += is_accepted(tmp_path / "graph.json" if is_graph else tmp_path, seed)
    assert 0 < accepted < ROUNDS
