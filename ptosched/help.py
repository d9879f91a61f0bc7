"""Private. A click command whose --help has its options in groups, and then examples."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

_CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


class GroupedCommand(click.Command):
    """`groups` maps each heading to its parameters' names. `examples` are (command, purpose)."""

    def __init__(
        self,
        name: str,
        groups: Mapping[str, str],
        examples: Sequence[tuple[str, str]],
        **settings: Any,
    ) -> None:
        super().__init__(name, _CONTEXT, **settings)
        self._groups = groups
        self._examples = examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (p for p in self.get_params(ctx) if isinstance(p, click.Option))
        rows = {p.name: row for p in options if (row := p.get_help_record(ctx))}
        sections = {
            heading: [rows.pop(name) for name in names.split()]
            for heading, names in self._groups.items()
        }
        for heading, section in {**sections, "Other": list(rows.values())}.items():
            with formatter.section(heading):
                formatter.write_dl(section, col_max=24)
        with formatter.section("Examples"):
            for command, purpose in self._examples:
                formatter.write(f"  # {purpose}\n  {command}\n")
