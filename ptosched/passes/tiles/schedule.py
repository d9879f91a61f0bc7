"""--sched=analyze and --sched=on, for tile kernels."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ptosched.ir.diagnostics import Log
from ptosched.ir.passes import Outcome
from ptosched.pto.semantics.levels import Level, level_of
from ptosched.pto.syntax.module import Module


@dataclass(frozen=True)
class ScheduleTiles:
    """A schedule is chosen together with its flags, so this pass does --insert-sync's work too."""

    apply: bool
    insert_sync: bool = False
    check_sync: bool = False
    effort: int = 1
    model: str | None = None
    arg: Mapping[str, int] = field(default_factory=dict)
    blocks: int | None = None

    def run(self, program: Module, log: Log) -> Outcome:
        tiled = [f for f in program.functions if level_of(program, f) is Level.TILE]
        if not (tiled or self.insert_sync):
            return Outcome(program.source)
        # Vector kernels come this way too, and should not pay for these imports.
        from ptosched.passes.sync.costs import Assumptions
        from ptosched.passes.tiles.functions import Functions, Settings

        assumed = Assumptions(self.model, self.arg, self.blocks)
        settings = Settings(self.apply, self.insert_sync, self.check_sync, self.effort, assumed)
        return Functions(program, tiled, settings, log).schedule()
