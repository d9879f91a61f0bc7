"""Take PTO kernels through the pipelines of docs/integration.md, and back into ptoas.

$PTOAS_BIN names the ptoas. Each kernel ends each pipeline in one of four ways:

  passed   ptoas accepts ptosched's output, and so does `ptosched --check-sync --werror`
  refused  ptoas refuses the kernel in the same pipeline without ptosched
  racy     the check has findings, but only of codes that the kernel had when ptosched got it:
           under the author's flags or ptoas's, or between cores, where no flag can help
  failed   anything else; the exit status is then 1
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from ptosched.pto.syntax.spelling import without_comments

Verdict = Literal["passed", "refused", "racy", "failed"]

_PTOSCHED = (sys.executable, "-m", "ptosched", "--input-format=pto", "--report=none")
_CHECK = (*_PTOSCHED, "--check-sync", "--werror")
_VECTOR_PASSES = "--insert-sync", "--optimize-ctrl", "--sched=on", "--unroll", "--validate-emission"
_TARGET = re.compile(r'pto\.target_arch"?\s*=\s*"(\w+)"')
_PLACED_TILE = re.compile(r"pto\.alloc_(?:multi_)?tile\s+addr\b")
_TILE = re.compile(r"pto\.alloc_(?:multi_)?tile\b")
_SYNCHRONISED = re.compile(r"pto\.(?:set_flag|wait_flag|record_event|get_buf)")
_SECONDS_A_STAGE = 600


class Pipeline(NamedTuple):
    """Three filters, and the check of what the middle one writes."""

    name: str
    first: Sequence[str]
    ours: Sequence[str]
    last: Sequence[str]
    check: Sequence[str]


class Outcome(NamedTuple):
    """`given` is the text that the stage which complained had read."""

    verdict: Verdict
    stage: str = ""
    message: str = ""
    given: bytes = b""


class Complaint(Exception):
    def __init__(self, stage: str, message: str, given: bytes) -> None:
        self.stage, self.message, self.given = stage, message, given

    def outcome(self, verdict: Verdict) -> Outcome:
        return Outcome(verdict, self.stage, self.message, self.given)


def pipelines(ptoas: str, kernel: bytes) -> Iterator[Pipeline]:
    code = _code(kernel)
    named = _TARGET.search(code)
    arch = "--pto-arch=a5" if named and named[1] == "a5" else "--pto-arch=a3"
    level3, streams, check = "--pto-level=level3", ("-", "-o", "-"), (*_CHECK, arch)
    level = (level3,) if _PLACED_TILE.search(code) else ()
    if _TILE.search(code):
        for name, flags in (("sync", ()), ("tiles", ("--sched=on",))):
            yield Pipeline(
                name,
                first=(ptoas, arch, *level, "--emit-pto-ir", *streams),
                ours=(*_PTOSCHED, arch, *flags, "--insert-sync"),
                last=(ptoas, arch, level3, *streams),
                check=check,
            )
    if arch == "--pto-arch=a5":
        vpto = (ptoas, arch, "--pto-backend=vpto", "--emit-vpto")
        yield Pipeline(
            "vector",
            first=(*vpto, *level, "--enable-insert-sync", *streams),
            ours=(*_PTOSCHED, *_VECTOR_PASSES),
            last=(*vpto, "--vpto-scheduler=off", *streams),
            check=check,
        )


def run_pipeline(pipeline: Pipeline, kernel: bytes) -> Outcome:
    try:
        given = _filter("first ptoas", pipeline.first, kernel)
    except Complaint as complaint:
        return complaint.outcome("refused")
    try:
        output = _filter("ptosched", pipeline.ours, given)
        _filter("last ptoas", pipeline.last, output)
        _filter("check", pipeline.check, output)
    except Complaint as complaint:
        return _blame(pipeline, complaint, given)
    return Outcome("passed")


def _blame(pipeline: Pipeline, complaint: Complaint, given: bytes) -> Outcome:
    """Whether what ptosched was `given` has the fault already."""
    if complaint.stage != "check" and (refusal := _complaint("last ptoas", pipeline.last, given)):
        return refusal.outcome("refused")
    found = set()
    if complaint.stage == "check":
        found = _findings(pipeline.check, complaint.given)
    elif complaint.stage == "ptosched" and pipeline.name != "vector":
        found = _findings((*pipeline.ours, "--werror"), given)
    inherited = _findings(pipeline.check, given) if found else set()
    # --insert-sync only checks a kernel that has flags. The races of any other are its own.
    if pipeline.name != "vector" and not _SYNCHRONISED.search(_code(given)):
        inherited = {code for code in inherited if code.startswith(("cross-core-", "fifo-"))}
    if new := found - inherited:
        message = f"{complaint.message} (new: {', '.join(sorted(new))})"
        return complaint.outcome("failed")._replace(message=message)
    return complaint.outcome("racy" if found else "failed")


def _findings(command: Sequence[str], text: bytes) -> set[str]:
    """The codes of the errors and warnings."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        _complaint("check", (*command, "--report=json", f"--report-file={report}"), text)
        found = json.loads(report.read_bytes())["findings"] if report.exists() else []
    return {one["code"] for one in found if one["severity"] != "remark"}


def _code(text: bytes) -> str:
    return without_comments(text.decode(errors="replace"))


def _filter(stage: str, command: Sequence[str], text: bytes) -> bytes:
    try:
        done = subprocess.run(command, input=text, capture_output=True, timeout=_SECONDS_A_STAGE)
    except subprocess.TimeoutExpired:
        raise Complaint(stage, f"no result in {_SECONDS_A_STAGE} s", text) from None
    if done.returncode == 0:
        return done.stdout
    lines = done.stderr.decode(errors="replace").splitlines()
    errors = [line for line in lines if "error" in line.lower()]
    raise Complaint(stage, (errors or lines or [f"exit status {done.returncode}"])[0], text)


def _complaint(stage: str, command: Sequence[str], text: bytes) -> Complaint | None:
    try:
        _filter(stage, command, text)
    except Complaint as complaint:
        return complaint
    return None


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", nargs="+", type=Path, help="kernels, or folders of .pto files")
    parser.add_argument("--only", choices=("sync", "tiles", "vector"), help="run one pipeline")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="kernels to run at once")
    parser.add_argument("-v", "--verbose", action="store_true", help="list refused kernels too")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="save the text that each listed message is about"
    )
    arguments = parser.parse_args()
    arguments.ptoas = shutil.which(os.environ.get("PTOAS_BIN", ""))
    if not arguments.ptoas:
        parser.error("$PTOAS_BIN must name a ptoas")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    arguments.kernels = []
    for path in arguments.paths:
        found = [path] if path.is_file() else sorted(path.glob("*.pto"))
        if not found:
            parser.error(f"{path} is neither a file nor a folder with .pto files")
        arguments.kernels += found
    return arguments


def main() -> int:
    arguments = _arguments()

    def run_kernel(path: Path) -> list[tuple[str, Outcome]]:
        kernel = path.read_bytes()
        wanted = (p for p in pipelines(arguments.ptoas, kernel) if arguments.only in (None, p.name))
        return [(pipeline.name, run_pipeline(pipeline, kernel)) for pipeline in wanted]

    counts: dict[str, Counter[Verdict]] = {}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(run_kernel, arguments.kernels)
        for path, outcomes in zip(arguments.kernels, results, strict=True):
            for name, (verdict, stage, message, given) in outcomes:
                counts.setdefault(name, Counter())[verdict] += 1
                if verdict == "passed" or (verdict == "refused" and not arguments.verbose):
                    continue
                print(f"{path}: {name} {verdict} at {stage}: {message}", flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    (arguments.keep / f"{path.stem}.{name}.pto").write_bytes(given)
    for name, count in sorted(counts.items()):
        figures = ", ".join(f"{count[verdict]} {verdict}" for verdict in get_args(Verdict))
        print(f"{name}: {count.total()} kernels: {figures}")
    if any(count["failed"] for count in counts.values()):
        return 1
    if not any(count["passed"] or count["racy"] for count in counts.values()):
        print("no kernel came through; --verbose says why ptoas refused them")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
