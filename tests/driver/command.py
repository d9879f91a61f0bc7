import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(sys.executable).parent
CLIP = ROOT / "examples/vector/clip.pto"
SOFTMAX = ROOT / "examples/vector/softmax.pto"


def ptosched(*arguments, **settings):
    settings.setdefault("stdout", subprocess.PIPE)
    command = [PROGRAMS / "ptosched", *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **settings)
