"""The `ptosched` command: its options, and what they may not be combined with."""

import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from ptosched import __version__
from ptosched.driver import single
from ptosched.driver.options import MAX_EFFORT, Arch, Format, Mode, Options, only_reads
from ptosched.ir.diagnostics import InputError
from ptosched.report.document import FORMATS
from ptosched.system import streams
from ptosched.system.command import OUTPUT_FILE, GroupedCommand, OutputPath
from ptosched.system.files import (
    STANDARD_STREAM,
    file_replaced_by,
    real_path,
    write_standard_output,
)

if TYPE_CHECKING:
    from ptosched.driver.baseline import Baseline

_DETAILS = ("edges", "timeline", "pressure")
_GROUPS = {
    "Scheduling": "sched unroll fuse remat effort relaxed_memory model",
    "Estimates": "arg blocks",
    "Pipe synchronisation (PTO)": "insert_sync check_sync",
    "CTRL state (PTO)": "expand_mad optimize_ctrl validate_emission",
    "Input": "input_format pto_arch mcpu function split_input_file",
    "Output": "output output_dir jobs",
    "Reports": "report report_file show baseline werror print_after_all time_passes audit_ops",
}
_EXAMPLES = (
    ("ptosched --sched=analyze kernels/", "rank a model's kernels by what can be gained"),
    ("ptosched --sched=on --insert-sync kernels/ --output-dir fast/", "make them faster"),
    ("ptosched --sched=analyze kernel.pto", "see why a kernel is slow"),
    ("ptosched --sched=on --unroll kernel.pto -o fast.pto", "reorder and unroll vector code"),
    ("ptosched --check-sync kernels/", "look for races and hangs"),
    ("ptosched --sched=analyze kernels/ --baseline=old.json", "fail if a kernel has become worse"),
    ("ptosched --sched=on --mcpu=gfx942 kernel.s", "reorder AMDGPU code and place its waits"),
    ("ptosched --sched=analyze --report=json --report-file - kernel.pto", "a report for a script"),
)


def _details(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
    words = frozenset(word.strip() for listed in given for word in listed.split(","))
    if unknown := sorted(words.difference(_DETAILS)):
        raise click.BadParameter(f"'{unknown[0]}' is not one of {', '.join(_DETAILS)}")
    return words


def _arguments(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
    values = {}
    for pair in (pair for listed in given for pair in listed.split(",")):
        found = re.fullmatch(r"\s*%?([\w$.-]+)\s*=\s*(-?[0-9]{1,19})\s*", pair)
        if not found:
            raise click.BadParameter(f"'{pair}' is not NAME=VALUE, with a whole number as VALUE")
        values[found[1]] = int(found[2])
    return values


_flag = partial(click.option, is_flag=True)


@click.command(
    "ptosched",
    cls=GroupedCommand,
    groups=_GROUPS,
    examples=_EXAMPLES,
)
@click.argument("inputs", nargs=-1, metavar="[INPUT]...", type=click.Path(readable=False))
@click.option(
    "--sched",
    "--vpto-scheduler",
    "sched",
    type=click.Choice(get_args(Mode)),
    default="off",
    help="'on' reorders; 'analyze' changes nothing, and says what 'on' would gain. Default: off.",
)
@_flag("--unroll", help="Also unroll inner vector loops, and interleave their iterations.")
@click.option("--fuse/--no-fuse", default=True, help="Fuse the loops and scopes of vector code.")
@click.option("--remat/--no-remat", default=True, help="Recompute values to free registers.")
@click.option(
    "--effort",
    type=click.IntRange(1, MAX_EFFORT),
    default=1,
    metavar="N",
    help="Search N times as long for a better order.",
)
@_flag(
    "--relaxed-memory",
    help="Promise that lanes and waves hand data over only through barriers, atomics and accesses "
    "with a scope or coherence flag, so that plain accesses may change places (AMDGPU assembly).",
)
@click.option("--model", metavar="NAME|FILE", help="The machine model. Default: the target's.")
@click.option(
    "--arg",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_arguments,
    help="The value of a kernel's integer argument %NAME. Results stay right for any value.",
)
@click.option(
    "--blocks",
    type=click.IntRange(1),
    metavar="N",
    help="How many blocks of the kernel are launched.",
)
@_flag("--insert-sync", "--enable-insert-sync", "insert_sync", help="Place flags and barriers.")
@_flag("--check-sync", help="Look for races, hangs and needless flags.")
@_flag("--expand-mad", help="Lower semantic MADs to raw ones in CTRL guards.")
@_flag("--optimize-ctrl", help="Replace guards by the fewest CTRL accesses.")
@_flag("--validate-emission", help="Reject what may not reach the back end.")
@click.option(
    "--input-format",
    type=click.Choice(get_args(Format)),
    help="Default: from the file's ending, then its content.",
)
@click.option("--pto-arch", type=click.Choice(get_args(Arch)), help="Default: pto.target_arch.")
@click.option("--mcpu", metavar="CHIP", help="The AMDGPU chip. Default: what the input says.")
@click.option("--function", metavar="NAME", help="Work on this function only.")
@_flag("--split-input-file", help="Treat the text between lines '// -----' as separate inputs.")
@click.option(
    "-o", "output", type=OUTPUT_FILE, help="Written whole or not at all; may be the input."
)
@click.option(
    "--output-dir",
    type=OutputPath(file_okay=False),
    metavar="DIR",
    help="For a folder or several files: write each result to DIR/NAME.",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Inputs to run at once. Default: one for each core, up to 8.",
)
@click.option(
    "--report",
    type=click.Choice([*FORMATS, "none"]),
    help="Default: rich when analysing or given a folder, else none.",
)
@click.option(
    "--report-file",
    type=OUTPUT_FILE,
    help="Default: standard error. '-' is standard output, in place of the IR.",
)
@click.option(
    "--show",
    multiple=True,
    metavar=",".join(_DETAILS),
    callback=_details,
    help="More detail in the rich report.",
)
@click.option(
    "--baseline",
    type=click.Path(readable=False),
    metavar="FILE",
    help="An earlier JSON report. Exit with 1 if a kernel is slower, or has a new finding.",
)
@_flag("--werror", help="Treat warnings as errors.")
@_flag("--print-after-all", help="Print the IR to standard error after each pass.")
@_flag("--time-passes", help="Print the time that each pass took.")
@_flag("--audit-ops", help="List how the op tables class each op, and exit.")
@click.version_option(__version__, message="%(prog)s %(version)s")
def main(
    inputs: tuple[str, ...],
    output: str | None,
    output_dir: str | None,
    jobs: int | None,
    report: str | None,
    report_file: str | None,
    show: frozenset[str],
    baseline: str | None,
    print_after_all: bool,
    time_passes: bool,
    audit_ops: bool,
    **settings: Any,
) -> None:
    """Analyse and schedule PTO/VPTO, AMDGPU assembly or LLVM MIR, and check every change.

    An INPUT is a file, or a folder of them, which gets one summary. With none, or '-', it reads
    standard input. The IR goes to standard output, and reports to standard error. Exit status: 0
    done, 1 an error in the input or a failed check, 2 wrong usage.
    """
    try:
        options = Options(**settings)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if not inputs and not audit_ops and os.isatty(streams.INPUT):
        raise click.UsageError("no input; name a file, or give '-' to type one")
    if baseline and options.sched == "off" and not (options.check_sync or options.insert_sync):
        raise click.UsageError("--baseline needs the passes that wrote it, such as --sched=analyze")
    has_folder = any(map(os.path.isdir, inputs))
    analyses = only_reads(options) or options.sched == "analyze"
    report = report or ("rich" if analyses or has_folder or report_file or show else "none")
    request = single.Request(options, report, show, print_after_all, time_passes, bool(baseline))
    also_read = {"the model file": options.model, "the baseline": baseline}
    try:
        if audit_ops:
            from ptosched.driver.audit import audit

            write_standard_output("".join(f"{line}\n" for line in audit(options.input_format)))
        elif has_folder or output_dir or len(inputs) > 1:
            from ptosched.driver import batch, paths

            joint = _check_batch(inputs, request, output, output_dir, report_file)
            names = paths.find_inputs(inputs, output_dir)
            beside = report != "none" and not joint
            joint_file = None if report_file == STANDARD_STREAM else report_file
            if problem := paths.collision(names, also_read, output_dir, beside, joint_file):
                raise click.UsageError(problem)
            title = inputs[0] if len(inputs) == 1 else f"{inputs[0]} and {len(inputs) - 1} more"
            job = batch.Batch(title, names, joint, output_dir, report_file, jobs)
            sys.exit(batch.run_many(job, request, _read_baseline(baseline)))
        else:
            source = inputs[0] if inputs else STANDARD_STREAM
            _check_outputs(source, also_read, output, report_file)
            sys.exit(single.run_one(source, request, output, report_file, _read_baseline(baseline)))
    except InputError as error:
        streams.say(f"{error}\n")
        sys.exit(1)


def _read_baseline(path: str | None) -> "Baseline | None":
    if path is None:
        return None
    from ptosched.driver.baseline import Baseline

    return Baseline(path)


def _check_outputs(
    source: str, also_read: dict[str, str | None], output: str | None, report_file: str | None
) -> None:
    def overwrites(written: str | None, other: str | None) -> bool:
        if not written or not other or STANDARD_STREAM in (written, other):
            return False
        return file_replaced_by(written) == real_path(other)

    if overwrites(report_file, source) or overwrites(report_file, output):
        raise click.UsageError("--report-file would overwrite the input or the output")
    for what, path in also_read.items():
        if any(w and overwrites(w, path) and Path(w).exists() for w in (output, report_file)):
            raise click.UsageError(f"an output would overwrite {what}")


def _check_batch(
    inputs: tuple[str, ...],
    request: single.Request,
    output: str | None,
    output_dir: str | None,
    report_file: str | None,
) -> bool:
    """Returns whether the inputs share one report."""
    if not inputs or STANDARD_STREAM in inputs:
        raise click.UsageError("a batch takes named files, not standard input")
    if output:
        raise click.UsageError("-o takes one file; for a folder or several, give --output-dir")
    has_folder = any(map(os.path.isdir, inputs))
    if output_dir is None and not only_reads(request.options):
        if request.options == Options() and has_folder:
            raise click.UsageError("say what to do with the folder, such as --sched=analyze")
        raise click.UsageError("several inputs need --output-dir")
    is_picture = request.report in ("dot", "trace")
    if is_picture and (report_file or not output_dir):
        raise click.UsageError("each input has a picture of its own, which needs --output-dir")
    if request.show and report_file:
        raise click.UsageError("--show is for each input's own report, and not for --report-file")
    if is_picture or request.show or request.report == "none":
        return False
    is_for_programs = request.report in ("json", "sarif")
    return has_folder or report_file is not None or (is_for_programs and not output_dir)
