"""The Python entry point."""

from typing import Literal

from ptosched.driver import pipeline
from ptosched.driver.options import Options
from ptosched.ir.source import Source
from ptosched.report.document import document

ReportFormat = Literal["rich", "text", "json", "sarif", "dot", "trace"]


class Result:
    """What a run gave. `diagnostics` are its warnings and remarks, as the command prints them."""

    def __init__(self, name: str, finished: pipeline.Run) -> None:
        self._results = finished.results(name)
        self.output: str = finished.output or ""
        self.diagnostics: list[str] = [str(diagnostic) for diagnostic in finished.diagnostics]

    def report(self, format: ReportFormat = "rich") -> str:
        """The report that `--report` would write to a file."""
        return document(self._results, format)


class Error(Exception):
    """A fault in the input, or a failed check. `diagnostics` has all that the run had to say."""

    def __init__(self, diagnostics: list[str]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(self.diagnostics)


def run(text: str, options: Options | None = None, *, name: str = "<string>") -> Result:
    """Do to `text` what the command does to a file called `name`."""
    finished = pipeline.process(Source(name, text), options or Options())
    result = Result(name, finished)
    if finished.output is None:
        raise Error(result.diagnostics)
    return result
