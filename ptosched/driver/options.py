"""What a run is asked to do to one input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

Mode = Literal["off", "analyze", "on"]
Format = Literal["pto", "amdgpu", "mir"]
Arch = Literal["a2", "a3", "a2a3", "a5"]
MAX_EFFORT = 1000


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command-line option of the same name."""

    sched: Mode = "off"
    unroll: bool = False
    fuse: bool = True
    remat: bool = True
    effort: int = 1
    relaxed_memory: bool = False
    arg: Mapping[str, int] = field(default_factory=dict, hash=False)
    """Run-time arguments for estimates, by their names without `%`."""
    blocks: int | None = None
    insert_sync: bool = False
    check_sync: bool = False
    expand_mad: bool = False
    optimize_ctrl: bool = False
    validate_emission: bool = False
    function: str | None = None
    input_format: Format | None = None
    pto_arch: Arch | None = None
    mcpu: str | None = None
    model: str | None = None
    split_input_file: bool = False
    werror: bool = False

    def __post_init__(self) -> None:
        for name, allowed in (
            ("sched", get_args(Mode)),
            ("input_format", (*get_args(Format), None)),
            ("pto_arch", (*get_args(Arch), None)),
        ):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of: {', '.join(filter(None, allowed))}")
        if not 1 <= self.effort <= MAX_EFFORT:
            raise ValueError(f"effort must be from 1 to {MAX_EFFORT}")
        if self.blocks is not None and self.blocks < 1:
            raise ValueError("blocks must be at least 1")
        if not all(isinstance(value, int) for value in self.arg.values()):
            raise ValueError("arg must map names to integers")
        names = (name.removeprefix("%") for name in self.arg)
        object.__setattr__(self, "arg", dict(zip(names, self.arg.values(), strict=True)))
        if self.unroll and self.sched == "off":
            raise ValueError("--unroll needs --sched=on or --sched=analyze")


def only_reads(options: Options) -> bool:
    """Whether the run is there for its report: it has an analysis, and changes nothing."""
    transforms = options.insert_sync or options.expand_mad or options.optimize_ctrl
    analyses = options.sched == "analyze" or options.check_sync
    return analyses and not transforms and options.sched != "on"
