"""Check every kernel under a folder that its author has synchronised, and count the findings.

Meant for the test/ folder of a checkout of PTOAS. A kernel counts once for each code that it has.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

from ptosched.ir.diagnostics import InputError, Log
from ptosched.ir.source import Source
from ptosched.passes.sync.check import CheckSync
from ptosched.pto.syntax.module import Module
from ptosched.pto.syntax.spelling import without_comments

_WAITS = re.compile(r"pto\.(wait_flag|wait_event|get_buf|mem_bar|sync\.wait|wait_\w+_block)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    counts: Counter[str] = Counter()
    for path in sorted(parser.parse_args().folder.rglob("*.pto")):
        text, log = path.read_text(encoding="utf-8"), Log()
        if not _WAITS.search(without_comments(text)):
            continue
        try:
            CheckSync().run(Module(Source(str(path), text)), log)
        except InputError:
            counts["not read"] += 1
            continue
        found = [one for one in reversed(log.diagnostics) if one.severity != "remark"]
        first = {f"{one.severity} {one.code}": one for one in found}
        for kind, one in first.items():
            print(f"{one.location}: {kind}")
        counts.update(["kernels", *(first or ["clean"])])
    for kind, count in counts.most_common():
        print(f"{count:5} {kind}")


if __name__ == "__main__":
    main()
