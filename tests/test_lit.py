import subprocess
import sys
from pathlib import Path

import pytest

LIT = Path(__file__).with_name("lit")
FOLDERS = sorted(p.name for p in LIT.iterdir() if p.is_dir() and p.name != "__pycache__")


def lit(*paths):
    command = [Path(sys.executable).with_name("lit"), "--verbose", "--succinct", *paths]
    return subprocess.run(command, capture_output=True, text=True)


def files(folder, needs_llvm):
    paths = (path for path in sorted((LIT / folder).iterdir()) if path.is_file())
    return [path for path in paths if (b"REQUIRES: llvm" in path.read_bytes()) == needs_llvm]


@pytest.mark.parametrize("folder", FOLDERS)
def test_lit(folder):
    done = lit(*files(folder, needs_llvm=False))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("folder", [f for f in FOLDERS if files(f, needs_llvm=True)])
def test_lit_with_llvm(folder, tool):
    tool("llc-19"), tool("llvm-mc-19")
    done = lit(*files(folder, needs_llvm=True))
    assert done.returncode == 0, done.stdout + done.stderr
