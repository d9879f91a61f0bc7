import os
import shutil
import sys
import tempfile
from pathlib import Path

import lit.formats

config = globals()["config"]
config.name = "ptosched"
config.test_format = lit.formats.ShTest()
config.suffixes = [".pto", ".s", ".mir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
scratch = tempfile.TemporaryDirectory(prefix="ptosched-lit-")
globals()["lit_config"].ptosched_scratch = scratch  # removed when lit exits
config.test_exec_root = scratch.name
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
if all(map(shutil.which, ("llc-19", "llvm-mc-19"))):
    config.available_features.add("llvm")
