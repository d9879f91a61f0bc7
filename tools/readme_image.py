"""Redraw docs/report.svg, the report that the README shows. Run it from the top of the checkout."""

import io
import re
from pathlib import Path

from rich.console import Console

from ptosched import Options
from ptosched.driver import pipeline
from ptosched.report.schedule.rich import render
from ptosched.sched.search.result import ScheduleSection
from ptosched.system.files import read_source

EXAMPLE = "examples/vector/clip.pto"


def image() -> str:
    run = pipeline.process(read_source(EXAMPLE), Options(sched="analyze"))
    console = Console(file=io.StringIO(), width=88, record=True, highlight=False, markup=False)
    for section in run.sections:
        if isinstance(section, ScheduleSection):
            console.print(*render(section, frozenset()), sep="\n")
    svg = console.export_svg(title=f"ptosched --sched=analyze {EXAMPLE}", unique_id="report")
    # The picture should load nothing from the network.
    return re.sub(r"\s*@font-face \{[^}]*\}", "", svg)


if __name__ == "__main__":
    Path("docs/report.svg").write_text(image(), encoding="utf-8")
