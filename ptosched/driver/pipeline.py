"""The table of passes, and running them over one input."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pkgutil import resolve_name
from typing import Any, NamedTuple

from ptosched.driver import formats
from ptosched.driver.options import Format, Options
from ptosched.ir.diagnostics import Diagnostic, InputError, Log
from ptosched.ir.limits import MAX_NESTING
from ptosched.ir.passes import Pass, Section
from ptosched.ir.source import Location, Source
from ptosched.report.document import Results


class Entry(NamedTuple):
    """`classes` names the pass for each format that has it; none is imported until it runs."""

    name: str
    wanted: Callable[[Options], bool]
    classes: dict[Format, str]
    required: bool = True
    """Whether asking for it on an input of another format is an error."""


_SCHEDULE_TILES: dict[Format, str] = {"pto": "passes.tiles.schedule:ScheduleTiles"}

PASSES = (
    Entry("expand-mad", lambda o: o.expand_mad, {"pto": "passes.ctrl.expand:ExpandMad"}),
    Entry("optimize-ctrl", lambda o: o.optimize_ctrl, {"pto": "passes.ctrl.optimize:OptimizeCtrl"}),
    Entry(
        "insert-sync",
        lambda o: o.insert_sync and o.sched == "off",
        {"pto": "passes.sync.insert:InsertSync"},
    ),
    Entry("insert-sync", lambda o: o.insert_sync and o.sched != "off", _SCHEDULE_TILES),
    Entry(
        "sched-tiles",
        lambda o: not o.insert_sync and o.sched != "off",
        _SCHEDULE_TILES,
        required=False,
    ),
    Entry(
        "sched",
        lambda o: o.sched != "off",
        {
            "pto": "passes.vector.schedule:Schedule",
            "amdgpu": "passes.asm.schedule:Schedule",
            "mir": "passes.mir.schedule:Schedule",
        },
    ),
    Entry("check-sync", lambda o: o.check_sync, {"pto": "passes.sync.check:CheckSync"}),
    Entry(
        "validate-emission",
        lambda o: o.validate_emission,
        {"pto": "passes.emission:ValidateEmission"},
    ),
)

# (earlier, later, why). A test holds the table to these.
ORDERING = (
    ("expand-mad", "optimize-ctrl", "the guards that one makes are what the other removes"),
    ("optimize-ctrl", "sched", "a guard is a boundary, and the accesses that replace it are not"),
    ("optimize-ctrl", "validate-emission", "a guard may not be left"),
    ("insert-sync", "check-sync", "the check is of what is written out"),
    ("sched", "check-sync", "the check is of what is written out"),
)

_SPLIT_MARKER = re.compile(r"^(?://|;) -----[ \t]*(?:\r?\n|\Z)", re.MULTILINE)
_FRAMES_PER_LEVEL = 40


class Step(NamedTuple):
    """Reading, or a pass, with the text that it left."""

    name: str
    seconds: float
    text: str


class Run(NamedTuple):
    """`output` is None if there was an error."""

    output: str | None
    diagnostics: list[Diagnostic]
    sections: list[Section]
    steps: list[Step]
    functions: list[tuple[int, str]]
    """The first line and the name of each."""

    def results(self, name: str) -> Results:
        return Results(name, self.sections, self.diagnostics, self.functions)


def process(source: Source, options: Options) -> Run:
    runner = _Runner(options)
    try:
        with _room_for_nesting():
            output = runner.whole_file(source)
    except InputError as error:
        output = None
        runner.log.diagnostics.append(error.diagnostic)
    if options.werror:
        runner.log.make_warnings_errors()
    diagnostics = list(dict.fromkeys(runner.log.diagnostics))
    output = None if runner.log.failed else output
    return Run(output, diagnostics, runner.sections, runner.steps, runner.functions)


def build(entry: Entry, input_format: Format, options: Options) -> Pass[Any]:
    """The pass, with each of its fields set to the option of that name."""
    kind = resolve_name(f"ptosched.{entry.classes[input_format]}")
    settings = {**asdict(options), "apply": options.sched == "on"}
    built: Pass[Any] = kind(**{field.name: settings[field.name] for field in fields(kind)})
    return built


class _Runner:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._function_names: list[str] = []
        self.log = Log()
        self.sections: list[Section] = []
        self.steps: list[Step] = []
        self.functions: list[tuple[int, str]] = []

    def whole_file(self, source: Source) -> str:
        options, whole = self._options, Location(source.name)
        input_format = options.input_format or formats.format_of(source)
        entries = [entry for entry in PASSES if entry.wanted(options)]
        for entry in entries:
            if entry.required and input_format not in entry.classes:
                problem = f"--{entry.name} is for PTO, and this is {formats.NAMES[input_format]}"
                raise InputError(whole, problem)
        entries = [entry for entry in entries if input_format in entry.classes]
        output: list[str] = []
        for piece, marker in _pieces(source) if options.split_input_file else [(source, "")]:
            log = Log()
            try:
                output += self._piece(piece, input_format, entries, log), marker
            except InputError as error:
                log.diagnostics.append(error.diagnostic)
            self.log.diagnostics += log.diagnostics
        if not self.log.failed and options.function not in (None, *self._function_names):
            known = ", ".join(self._function_names[:20]) or "none"
            raise InputError(whole, f"no function is named '{options.function}'; it has {known}")
        return "".join(output)

    def _piece(self, source: Source, input_format: Format, entries: list[Entry], log: Log) -> str:
        started = time.perf_counter()
        program = formats.read(source, input_format, self._options, log)
        self._function_names += program.function_names
        self.functions += formats.function_starts(program, input_format)
        self.steps.append(Step("read", time.perf_counter() - started, source.text))
        # For PTO, the pass says what it found instead.
        if self._options.sched != "off" and input_format != "pto" and not program.function_names:
            log.remark(Location(source.name), "there is no code to schedule")
        for entry in entries:
            started = time.perf_counter()
            if source is not program.source and not log.failed:
                program = formats.read(source, input_format, self._options, log)
            if log.failed:
                break
            source, sections = build(entry, input_format, self._options).run(program, log)
            self.sections += sections
            self.steps.append(Step(entry.name, time.perf_counter() - started, source.text))
        return source.text


def _pieces(source: Source) -> Iterator[tuple[Source, str]]:
    """The text between the lines `// -----`, each piece with the line that follows it."""
    start, line = 0, 1
    for marker in _SPLIT_MARKER.finditer(source.text):
        yield Source(source.name, source.text[start : marker.start()], line), marker[0]
        start, line = marker.end(), line + source.text.count("\n", start, marker.end())
    yield Source(source.name, source.text[start:], line), ""


@contextmanager
def _room_for_nesting() -> Iterator[None]:
    """Passes recurse on nested regions, which go deeper than Python allows by default."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + MAX_NESTING * _FRAMES_PER_LEVEL)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
