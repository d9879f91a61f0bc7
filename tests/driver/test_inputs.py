"""Every language through the driver: as people save it, as they mistake it, and mutated."""

import contextlib
import json
import re
import subprocess
from pathlib import Path
from random import Random

import pytest
from driver.command import CLIP, ROOT
from driver.command import ptosched as command

import ptosched
from ptosched import Options

JOBS = {
    "vector/clip.pto": Options(sched="on"),
    # Unrolling takes less time on the in-order model.
    "vector/softmax.pto": Options(
        sched="on", unroll=True, model=str(ROOT / "examples/vector/in-order.toml")
    ),
    "sync/ring.pto": Options(insert_sync=True, check_sync=True),
    "ctrl/gemm.pto": Options(expand_mad=True, optimize_ctrl=True),
    "amdgpu/multiply_add.s": Options(sched="on"),
    "mir/scale.mir": Options(sched="on"),
}
SAVED = {
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text, _: "\ufeff" + text,
    "tabs": lambda text, _: re.sub(r"(?m)^ +", lambda m: "\t" * (len(m[0]) // 2), text),
    "no final newline": lambda text, _: text.rstrip(),
    "trailing spaces": lambda text, _: text.replace("\n", " \t\n"),
    "chinese comments": lambda text, mark: re.sub(
        r"(?m)^(?: {4}|\t).*", rf"\g<0> {mark} 注释 {{ %x", text
    ),
}


def run(name, text):
    return ptosched.run(text, JOBS[name], name=name)


def words(text, mark):
    return re.sub(f"{mark}.*|\ufeff", "", text).split()


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", JOBS)
def test_a_saved_file_gives_the_result_of_a_clean_one(name, way):
    text, mark = (ROOT / "examples" / name).read_text(), "//" if ".pto" in name else ";"
    saved = SAVED[way](text, mark)
    clean, result = run(name, text), run(name, saved)
    assert words(result.output, mark) == words(clean.output, mark) != words(text, mark)
    assert result.report("text") == clean.report("text")
    assert ptosched.run(saved, name=name).output == saved
    assert result.output.count("\r\n") == result.output.count("\n") * (way == "crlf")


@pytest.mark.parametrize("name", ["k.pto", "k.s", "k.mir"])
@pytest.mark.parametrize("text", ["", "\n", "\ufeff"])
def test_an_empty_file_comes_back(name, text):
    assert ptosched.run(text, Options(sched="on", mcpu="gfx942"), name=name).output == text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"ML\xefR\x0d", "MLIR bytecode"),
        ("module {}".encode("utf-16"), "UTF-16"),
        ("module {} // 释".encode("gbk"), "k.pto:1:14: error: not UTF-8"),
        (b"module {\r}\r", "CR alone"),
        (b"#include <a.h>\nint main() {}\n", "C, C++ or OpenCL source"),
        (b"import pypto\n", "Python source"),
        (b"define void @f() {\n  ret void\n}\n", "LLVM IR"),
        (b'{"tasks": []}', "ptosched-dispatch"),
        (b"v_mov_b32 v0, v1\n", "pass --input-format=amdgpu"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, data, cause):
    (tmp_path / "k.pto").write_bytes(data)
    done = command("k.pto", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


@pytest.mark.parametrize("example", ["vector/clip.pto", "amdgpu/multiply_add.s", "mir/scale.mir"])
def test_a_character_that_does_not_show_is_named(example):
    text = (Path(__file__).parents[2] / "examples" / example).read_text()
    with pytest.raises(ptosched.Error, match=r":1:1: error: .* colour codes"):
        ptosched.run(f"\x1b[32m{text}", name=example)
    unseen = "\u200b" if example.endswith(".pto") else "\u00a0"
    with pytest.raises(ptosched.Error, match=rf"space \(U\+{ord(unseen):04X}\)"):
        ptosched.run(text.replace(", %", f",{unseen}%"), name=example)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "k.pto").open("wb") as file:
        file.truncate(64 * 2**20 + 1)
    assert "larger than the limit of 64 MiB" in command(tmp_path / "k.pto").stderr


def mutated(text, random):
    tokens = re.findall(r"[%\w.]+|\s+|.", text)
    for _ in range(random.randrange(1, 4)):
        at, roll = random.randrange(len(tokens)), random.random()
        if roll < 0.25:
            del tokens[at : at + random.choice([1, 1, 3, 20])]
        elif roll < 0.4:
            tokens.insert(at, random.choice([*'{}()[]<>"%^#:,-', "9" * 30, "0"]))
        else:
            alike = [t for t in tokens if t[0] == tokens[at][0] or (t + tokens[at]).isdigit()]
            tokens[at] = random.choice(alike)
    return "".join(tokens)


@pytest.mark.parametrize("name", JOBS)
def test_a_mutated_file_gives_an_error_or_an_output_that_reads(name):
    text, accepted = (ROOT / "examples" / name).read_text(), 0
    for seed in range(40):
        result = None
        with contextlib.suppress(ptosched.Error):
            result = run(name, mutated(text, Random(seed)))
        if result:
            accepted += 1
            assert ptosched.run(result.output, name=name).output == result.output
            assert all(result.report(view) for view in ("json", "dot", "trace"))
            result.report("rich")
    assert 0 < accepted < 40


def test_names_stay_plain_text_in_every_report(tool):
    name = "[bold]<b>\\\\N|{:smile:\x1b[2J"
    text = CLIP.read_text().replace("@clip", f'@"{name}"')
    result = ptosched.run(text, Options(sched="analyze"))
    assert result.report("rich").startswith(name.replace("\x1b", "?"))
    assert json.loads(result.report("json"))["sections"][0]["functions"][0]["name"] == name
    assert json.loads(result.report("trace"))["traceEvents"]
    picture = subprocess.check_output([tool("dot"), "-Tsvg"], input=result.report("dot"), text=True)
    assert "[bold]&lt;b&gt;\\\\N|{:smile:?[2J" in picture
