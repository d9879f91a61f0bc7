"""Streams that are closed or lose their reader, outputs that are not files, and signals.

Every FIFO, link and process here is the test's own.
"""

import os
import select
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from driver.command import CLIP, PROGRAMS, ROOT, SOFTMAX, ptosched

GRAPH = ROOT / "examples/dispatch/layer.json"
# Each way to name an output, as a command that lacks only the name.
WRITERS = {
    "-o": [PROGRAMS / "ptosched", CLIP, "-o"],
    "report": [PROGRAMS / "ptosched", "--sched=analyze", "--report=text", CLIP, "--report-file"],
    "dispatch": [PROGRAMS / "ptosched-dispatch", GRAPH, "--orders=1", "--report=json", "-o"],
}
PATIENCE = 60
needs_proc = pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc")


@pytest.fixture(params=WRITERS)
def writer(request):
    return WRITERS[request.param]


@pytest.fixture
def expected(writer):
    return subprocess.check_output([*writer, "-"])


def run(command, **settings):
    settings = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **settings}
    return subprocess.run(command, timeout=PATIENCE, **settings)


def test_a_fifo_is_written_to_and_stays(tmp_path, writer, expected):
    os.mkfifo(fifo := tmp_path / "fifo")
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert run([*writer, fifo]).returncode == 0
        assert reader.read() == expected
    assert stat.S_ISFIFO(fifo.stat().st_mode)


@needs_proc
@pytest.mark.parametrize("process", ["self", str(os.getpid())], ids=["its own", "another's"])
def test_an_open_stream_keeps_what_it_holds(tmp_path, writer, expected, process):
    log, link = tmp_path / "log", tmp_path / "link"
    with log.open("ab", buffering=0) as stream:
        stream.write(b"before\n")
        link.symlink_to(f"/proc/{process}/fd/{stream.fileno()}")
        assert run([*writer, link], pass_fds=[stream.fileno()]).returncode == 0
        stream.write(b"after\n")
    assert log.read_bytes() == b"before\n" + expected + b"after\n"
    assert link.is_symlink()


def test_a_loop_of_links_is_an_error(tmp_path, writer):
    (link := tmp_path / "link").symlink_to(link)
    done = run([*writer, link])
    assert done.returncode == 1 and f"{link}: error: cannot write it".encode() in done.stderr
    assert link.is_symlink()


@pytest.mark.parametrize("name", ["", "new/"])
def test_a_name_that_is_no_file_is_wrong_usage(tmp_path, writer, name):
    assert run([*writer, name], cwd=tmp_path).returncode == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("closed", [(0,), (1,), (2,), (0, 1, 2)], ids=str)
def test_a_closed_stream_that_is_not_needed_is_no_error(tmp_path, closed):
    for flags in (["-o", "clip.pto"], [SOFTMAX, "-j2", "--output-dir=out"]):
        command = [PROGRAMS / "ptosched", "--check-sync", CLIP, *flags]
        done = run(command, cwd=tmp_path, preexec_fn=lambda: list(map(os.close, closed)))
        assert done.returncode == 0
    assert (tmp_path / "clip.pto").read_text() == CLIP.read_text()
    assert (tmp_path / "out/clip.pto").read_text() == CLIP.read_text()


@pytest.mark.parametrize("program", ["ptosched", "ptosched-dispatch"])
@pytest.mark.parametrize(("closed", "message"), [(0, b"<stdin>: error"), (1, b"<stdout>: error")])
def test_a_closed_stream_that_is_needed_is_an_error(program, closed, message):
    with (CLIP if program == "ptosched" else GRAPH).open() as given:
        done = run([PROGRAMS / program, "-"], stdin=given, preexec_fn=lambda: os.close(closed))
    assert done.returncode == 1 and done.stderr.startswith(message)


def test_the_output_is_written_when_the_report_has_lost_its_reader(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [PROGRAMS / "ptosched", "--sched=analyze", CLIP, "-o", tmp_path / "k.pto"]
    assert run(command, stderr=writing).returncode == 0
    os.close(writing)
    assert (tmp_path / "k.pto").read_text() == CLIP.read_text()


def test_pipes_that_do_not_block_lose_nothing():
    text = CLIP.read_bytes() + b"// more than a pipe holds\n" * 20_000

    def unblock():
        os.set_blocking(0, False)
        os.set_blocking(1, False)

    done = run([PROGRAMS / "ptosched"], input=text, stdout=subprocess.PIPE, preexec_fn=unblock)
    assert (done.returncode, done.stdout) == (0, text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("k.pto new/k.pto --output-dir=new", "would overwrite the input new/k.pto"),
        ("k.pto k.pto.report --report=text --output-dir=.", "overwrite the input k.pto.report"),
        ("k.pto k.pto.report --report=text --output-dir=out", "overwrite the report of k.pto"),
        ("k.pto --model=new/k.pto --output-dir=new", "would overwrite the model file"),
        ("k.pto --model=new/k.pto -o new/k.pto", "would overwrite the model file"),
    ],
)
def test_no_output_overwrites_another_file_of_the_run(tmp_path, arguments, message):
    (tmp_path / "new").mkdir()
    texts = {tmp_path / name: f"// {name}\n" for name in ("k.pto", "new/k.pto", "k.pto.report")}
    for path, text in texts.items():
        path.write_text(text)
    done = ptosched(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == texts


def test_a_batch_may_replace_its_own_inputs(tmp_path):
    for name in ("a.pto", "b.pto"):
        (tmp_path / name).write_text(CLIP.read_text())
    assert ptosched("--sched=on", "a.pto", "b.pto", "--output-dir=.", cwd=tmp_path).returncode == 0
    assert (tmp_path / "b.pto").read_text() == ptosched("--sched=on", CLIP).stdout


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGKILL"])
def test_workers_end_with_their_parent(tmp_path, name):
    """Each worker is held reading a FIFO. Their standard error ends when the last of them does."""
    number, fifos = getattr(signal, name), [tmp_path / "a.pto", tmp_path / "b.pto"]
    for fifo in fifos:
        os.mkfifo(fifo)

    def heed():  # A shell has its background jobs ignore some signals.
        for each in (signal.SIGINT, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)

    command = [PROGRAMS / "ptosched", "-j2", "--output-dir", tmp_path / "out", *fifos]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed) as parent,
        fifos[0].open("w"),
        fifos[1].open("w"),
    ):
        parent.send_signal(number)
        assert parent.wait(PATIENCE) == -number
        assert select.select([parent.stderr], [], [], PATIENCE)[0]
        assert parent.stderr.read() == b""


@pytest.mark.parametrize("name", ["k.pto", "k.s", "k.mir"])
@pytest.mark.parametrize("mode", ["on", "analyze"])
def test_an_empty_file_gets_a_remark(tmp_path, name, mode):
    (tmp_path / name).touch()
    done = ptosched(f"--sched={mode}", "--werror", name, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith(f"{name}: remark: there is no ")
