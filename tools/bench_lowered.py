"""Time A5 kernels as ptoas lowers them, before and after `ptosched --sched=on --unroll`.

usage: python tools/bench_lowered.py FOLDER [--work DIR] [--ptoas-fusion] [--only REGEX]

$PTOAS_BIN names a ptoas, and $VFSIM a checkout of VfSimulator. ptoas reads each result again, and
what it leaves is timed. A kernel's cycles are those of its vector scopes, each as often as the
loops around it run; a loop with a run-time count runs 8 times, and every branch is taken. A
`mem_bar` drains the unit: what stands before it and what follows are simulated one after the other.

The exit status is 1 if a target is missed: a geometric mean of at most 0.80, no kernel over 1.03,
the same bytes leaving the core, no new finding of the race check, and ptoas accepting every output.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1]))

import ptosched
from ptosched.check.interpreter import compare
from ptosched.check.sync import verdict
from ptosched.check.sync.findings import MissingMemBar, Race
from ptosched.ir.source import Source
from ptosched.passes.vector.describe import Describer
from ptosched.passes.vector.schedule import MODELS
from ptosched.passes.vector.scope import Scope
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.semantics.control import loop_of
from ptosched.pto.syntax.module import Module
from ptosched.sched.model_file import load_model
from ptosched.sched.timing.flow import ASSUMED_TRIPS
from tools.vfsim_compare import Instructions, Program, their_cycles

_TARGET_MEAN, _TARGET_WORST = 0.80, 1.03
# VfSimulator's vf_startup_cost and vf_drain_cost, which a scope pays once.
_ENTER_AND_LEAVE = 23 + 12
_VPTO = ("--pto-arch=a5", "--pto-backend=vpto", "--emit-vpto")
_FOR_A5 = re.compile(r'pto\.target_arch"?\s*=\s*"a5"')
_PLACED_TILE = re.compile(r"pto\.alloc_(?:multi_)?tile\s+addr\b")


class NotMeasuredError(Exception):
    pass


@dataclass
class Row:
    name: str
    before: int = 0
    after: int = 0
    ratio_once: float = 1.0
    """With each scope counted once, so that leaving a loop gains nothing."""
    theirs: int = 0
    """With ptoas's own fusion, where that was asked for and works."""
    theirs_races: bool = False
    left_out: str = ""
    faults: list[str] = field(default_factory=list)


class Bench:
    """What ptoas and VfSimulator answer is kept in `work`, by the question."""

    def __init__(self, work: Path) -> None:
        self._work, self._ptoas, self._vfsim = work, os.environ["PTOAS_BIN"], os.environ["VFSIM"]

    def measure(self, path: Path, with_theirs: bool) -> Row:
        row, text = Row(path.stem), path.read_text(encoding="utf-8")
        flags = ["--enable-insert-sync"]
        if _PLACED_TILE.search(text):
            flags.append("--pto-level=level3")
        try:
            lowered = self._run_ptoas(text, *flags)
            if "vecscope" not in lowered:
                raise NotMeasuredError("it has no vector code")
            given = Kernel(Module(Source(path.name, lowered)))
            after = self._checked_output(row, given)
            row.before, row.after = self._cycles(given.module), self._cycles(after)
            row.ratio_once = self._cycles(after, once=True) / self._cycles(given.module, once=True)
        except NotMeasuredError as error:
            row.left_out = str(error)
            return row
        if with_theirs:
            try:
                text = self._run_ptoas(text, *flags, "--enable-op-fusion=true")
                fused = Kernel(Module(Source(path.name, text)))
                row.theirs = self._cycles(fused.module)
                if text != lowered:
                    row.theirs_races = Race.code in _findings(fused) - _findings(given)
            except NotMeasuredError:
                row.theirs = 0
        return row

    def _checked_output(self, row: Row, given: Kernel) -> Module:
        """As ptoas leaves it. What is wrong with it goes to the row."""
        result = ptosched.run(given.module.source.text, ptosched.Options(sched="on", unroll=True))
        row.faults += [text.splitlines()[0] for text in result.diagnostics if "failed the" in text]
        if result.output == given.module.source.text:
            return given.module
        try:
            after = Kernel(Module(Source(row.name, self._run_ptoas(result.output))))
        except NotMeasuredError as error:
            row.faults.append(f"of the output, {error}")
            return given.module
        for old, new in zip(given.module.all_functions, after.module.all_functions, strict=True):
            # ptoas has written the text anew, so branches cannot be matched up and forced.
            found = compare.Reference(given, old, forces=False).find_difference(after, new)
            if found and (found.is_new or not isinstance(found, compare.NotRun)):
                row.faults.append(compare.describe(found))
        row.faults += [f"a new finding: {kind}" for kind in _findings(after) - _findings(given)]
        return after.module

    def _cycles(self, module: Module, once: bool = False) -> int:
        describer, total = Describer(module, load_model("a5", MODELS)), 0
        for op in module.ops():
            if module.facts(op).vector_scope:
                counts = map(
                    describer.integers.trip_count, filter(None, map(loop_of, op.ancestors()))
                )
                runs = prod(ASSUMED_TRIPS if count is None else count for count in counts)
                phases = filter(None, Program(Scope(describer, op).flow).phases)
                inside = [self._simulate(phase) - _ENTER_AND_LEAVE for phase in phases]
                total += (1 if once else runs) * (sum(inside) + _ENTER_AND_LEAVE)
        return total

    def _simulate(self, instructions: Instructions) -> int:
        saved = self._saved(instructions)
        if not saved.exists():
            _save(saved, json.dumps(their_cycles(self._vfsim, instructions)))
        cycles: int | None = json.loads(saved.read_text())
        if cycles is None:
            raise NotMeasuredError("VfSimulator stops on it")
        return cycles

    def _run_ptoas(self, text: str, *flags: str) -> str:
        saved = self._saved([text, *flags])
        if not saved.exists():
            command = [self._ptoas, *_VPTO, *flags, "-", "-o", "-"]
            done = subprocess.run(command, input=text, capture_output=True, text=True)
            _save(saved, json.dumps(["" if done.returncode else done.stdout, done.stderr]))
        output, errors = json.loads(saved.read_text())
        if not output:
            reason = re.search(r"(?i)error:? *(.*)", errors)
            raise NotMeasuredError(
                f"ptoas refuses it: {reason[1][:100] if reason else 'no reason'}"
            )
        return str(output)

    def _saved(self, question: object) -> Path:
        return self._work / hashlib.sha256(json.dumps(question).encode()).hexdigest()


def _save(path: Path, text: str) -> None:
    """In one step, as another process may be about to read it."""
    unfinished = path.with_suffix(f".{os.getpid()}")
    unfinished.write_text(text)
    unfinished.replace(path)


@lru_cache(maxsize=2)
def _findings(kernel: Kernel) -> Counter[str]:
    """By code. Unrolling copies an access that lacks a barrier, so those count once for a form."""
    module = kernel.module
    verdicts = (verdict.check(kernel, one, past_errors=True) for one in module.all_functions)
    found = [finding for one in verdicts for finding in one.findings]
    forms = {(f.ordering, module.shape(f.op)) for f in found if isinstance(f, MissingMemBar)}
    others = [finding.code for finding in found if not isinstance(finding, MissingMemBar)]
    return Counter([*others, *(f"{MissingMemBar.code} {ordering}" for ordering, _ in forms)])


def _show(row: Row) -> None:
    if row.left_out:
        print(f"{row.name}: left out: {row.left_out}", *row.faults, sep="; FAULT: ", flush=True)
        return
    line = f"{row.name}: {row.before} -> {row.after} cycles, x{row.after / row.before:.3f}"
    line += f" (x{row.ratio_once:.3f} with each scope once)"
    if row.theirs:
        line += f"; ptoas's fusion x{row.theirs / row.before:.3f}"
    if row.theirs_races:
        line += ", and races"
    print(line, *row.faults, sep="; FAULT: ", flush=True)


def _summarise(rows: list[Row]) -> bool:
    """Returns whether the targets are met."""
    timed = [row for row in rows if not row.left_out]
    if not timed:
        print("no kernel could be timed")
        return False
    ratios = [row.after / row.before for row in timed]
    faulty, mean = sum(bool(row.faults) for row in rows), geometric_mean(ratios)
    if both := [row for row in timed if row.theirs]:
        for which, some in ("lowers", both), ("changes", [r for r in both if r.theirs != r.before]):
            ours = geometric_mean([row.after / row.before for row in some] or [1])
            theirs = geometric_mean([row.theirs / row.before for row in some] or [1])
            print(
                f"on the {len(some)} kernels that ptoas's fusion {which}: ours x{ours:.3f}, "
                f"its x{theirs:.3f}, with new races in {sum(row.theirs_races for row in some)}"
            )
    once = geometric_mean([row.ratio_once for row in timed])
    print(
        f"{sum(ratio != 1 for ratio in ratios)} change; with each scope counted once, x{once:.3f}"
    )
    print(
        f"{len(timed)} kernels, {len(rows) - len(timed)} left out; geometric mean x{mean:.3f}, "
        f"worst x{max(ratios):.3f}; {faulty} with faults"
    )
    return mean <= _TARGET_MEAN and max(ratios) <= _TARGET_WORST and not faulty


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, help="keep what ptoas and VfSimulator answer here")
    parser.add_argument("--ptoas-fusion", action="store_true", help="time ptoas's own fusion too")
    parser.add_argument("--only", default="", help="the kernels whose names match")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if missing := {"PTOAS_BIN", "VFSIM"} - set(os.environ):
        parser.error(f"set ${' and $'.join(sorted(missing))}")
    paths = [
        path
        for path in sorted(options.folder.glob("*.pto"))
        if re.search(options.only, path.name) and _FOR_A5.search(path.read_text(encoding="utf-8"))
    ]
    rows = []
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(options.jobs) as pool:
        work = options.work or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        for row in pool.map(partial(Bench(work).measure, with_theirs=options.ptoas_fusion), paths):
            _show(row)
            rows.append(row)
    return 0 if _summarise(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
