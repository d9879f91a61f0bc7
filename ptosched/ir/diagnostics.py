"""Errors, warnings and remarks, in the form `file:line:col: error: message`."""

import re
from typing import Literal, NamedTuple

from ptosched.ir.source import Location

Severity = Literal["error", "warning", "remark", "note"]

INVALID_INPUT = "invalid-input"
_EXCERPT_WIDTH = 160
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text from an input, made safe to show: it cannot carry a terminal's escape sequences."""
    return _CONTROL.sub("?", text)


class Diagnostic(NamedTuple):
    severity: Severity
    location: Location
    message: str
    notes: tuple["Diagnostic", ...] = ()
    code: str = ""
    """What kind of finding it is, such as `race`. Users' baselines rely on it: never rename one."""

    def __str__(self) -> str:
        lines = [f"{self.location}: {self.severity}: {self.message}", *self._excerpt()]
        return "\n".join([printable("\n".join(lines)), *map(str, self.notes)])

    def _excerpt(self) -> list[str]:
        text, column = self.location.line_text, self.location.column - 1
        if not text.strip():
            return []
        skipped = max(0, column - _EXCERPT_WIDTH // 2) if len(text) > _EXCERPT_WIDTH else 0
        shown = text[skipped : skipped + _EXCERPT_WIDTH]
        return [shown, re.sub(r"[^\t]", " ", shown[: column - skipped]) + "^"]


def note(location: Location, message: str) -> Diagnostic:
    return Diagnostic("note", location, message)


class InputError(Exception):
    """A fault in an input that makes it pointless to go on."""

    def __init__(self, location: Location, message: str, *notes: Diagnostic) -> None:
        self.diagnostic = Diagnostic("error", location, message, notes, INVALID_INPUT)
        super().__init__(str(self.diagnostic))


class Log:
    """What a run has to say. After a pass that logged an error, no output is written."""

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []

    @property
    def failed(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)

    def make_warnings_errors(self) -> None:
        self.diagnostics = [
            d._replace(severity="error") if d.severity == "warning" else d for d in self.diagnostics
        ]

    def error(
        self, location: Location, message: str, *notes: Diagnostic, code: str = INVALID_INPUT
    ) -> None:
        self.diagnostics.append(Diagnostic("error", location, message, notes, code))

    def warning(self, location: Location, message: str, *notes: Diagnostic, code: str = "") -> None:
        self.diagnostics.append(Diagnostic("warning", location, message, notes, code))

    def remark(self, location: Location, message: str, *notes: Diagnostic, code: str = "") -> None:
        """With a code, it is a finding too."""
        self.diagnostics.append(Diagnostic("remark", location, message, notes, code))
