import resource
from pathlib import Path

import pytest
from driver.command import CLIP, ptosched

from ptosched.system.files import write_whole


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out.pto"
    path.write_text("old")
    return path


def is_untouched(old):
    return old.read_text() == "old" and list(old.parent.iterdir()) == [old]


def test_the_output_may_be_the_input_and_keeps_its_mode_and_links(tmp_path):
    kernel, link = tmp_path / "my kernel.pto", tmp_path / "link.pto"
    kernel.write_text(CLIP.read_text())
    kernel.chmod(0o640)
    link.symlink_to(kernel)
    assert ptosched("--sched=on", link, "-o", link).returncode == 0
    assert kernel.read_text() == ptosched("--sched=on", CLIP).stdout
    assert link.is_symlink()
    assert kernel.stat().st_mode & 0o777 == 0o640


def test_an_error_leaves_the_old_output(old):
    assert ptosched("-o", old, input="a.use %x").returncode == 1
    assert is_untouched(old)


def test_running_out_of_room_leaves_the_old_output(old):
    done = ptosched(
        CLIP, "-o", old, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    )
    assert (done.returncode, done.stderr) == (1, f"{old}: error: cannot write it: File too large\n")
    assert is_untouched(old)


def test_an_interrupt_leaves_the_old_output(old, monkeypatch):
    def write_half(path, data):
        path.write_text("ne")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(KeyboardInterrupt):
        write_whole(old, "new")
    assert is_untouched(old)
