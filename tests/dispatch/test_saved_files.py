"""Files as people save them."""

import json

import pytest
from dispatch.graphs import task
from dispatch.recordings import LAYOUTS, files, read, write

from ptosched.ir.diagnostics import InputError
from ptosched.ir.limits import MAX_FILE_BYTES

GRAPH = {"comment": "注意力层", "tasks": [task("加载", "aic", 2), task("B", "aiv0", 3, "加载")]}


@pytest.mark.parametrize("layout", [*LAYOUTS, "graph"])
def test_windows_habits_change_nothing(layout, tmp_path):
    contents = {"my graph.json": GRAPH} if layout == "graph" else files(layout)
    folder = write(tmp_path / "我的 run", contents)
    source = folder / "my graph.json" if layout == "graph" else folder
    clean, _ = read(source)
    for name, content in contents.items():
        text = json.dumps(content, indent="\t", ensure_ascii=False).replace("\n", "  \r\n")
        (folder / name).write_bytes(text.encode("utf-8-sig"))
    saved, messages = read(source)
    assert (saved.tasks, saved.overheads, messages) == (clean.tasks, clean.overheads, [])


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_other_encodings_are_named(encoding, tmp_path):
    (tmp_path / "g.json").write_bytes(json.dumps(GRAPH, ensure_ascii=False).encode(encoding))
    with pytest.raises(InputError, match="not UTF-8 text"):
        read(tmp_path / "g.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("module {\n}\n", "1:1: error: not JSON"),
        ('{"traceEvents": []}', "this trace is not a merged swimlane"),
        ('{"callable_id_to_name": {}}', "not a graph, timing records or a merged trace"),
    ],
)
def test_other_kinds_of_file_are_named(text, message, tmp_path):
    (tmp_path / "g.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "g.json")


def test_a_file_past_the_size_limit(tmp_path):
    with (tmp_path / "g.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        read(tmp_path / "g.json")
