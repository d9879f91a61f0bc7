"""Take each wait and each padding out of right assembly in turn, and count the lint's reports.

usage: amdgpu_lint_rate.py FILE...

Those that go unreported are listed. Not all of them are needed: a later wait may do the
same, and a wait for a fence leaves no other trace in the text.
"""

import sys
from collections import Counter
from pathlib import Path

from ptosched.amdgpu.asm.program import Function
from ptosched.amdgpu.asm.reader import read
from ptosched.check.asm.alu_waits import missing_alu_waits
from ptosched.check.asm.inflight import check_waits
from ptosched.check.asm.spacing import certain_faults, unsafe_replays
from ptosched.ir.source import Source


def _is_reported(function: Function, kind: str) -> bool:
    if kind == "wait":
        return bool(check_waits(function).missing)
    replays = unsafe_replays(function) if function.demands_replay else ()
    return any([*missing_alu_waits(function), *replays]) or bool(certain_faults(function))


def main(paths: list[str]) -> None:
    removed, reported = Counter[str](), Counter[str]()
    for path in paths:
        source = Source(path, Path(path).read_text(encoding="utf-8"))
        for function in read(source).functions:
            for block in function.blocks:
                for place, instruction in enumerate(block.instructions.copy()):
                    for kind in instruction.traits & {"wait", "alu-wait", "nop"}:
                        del block.instructions[place]
                        removed[kind] += 1
                        if _is_reported(function, kind):
                            reported[kind] += 1
                        else:
                            print(f"{path}:{source.line(instruction.start)}: {instruction.text}")
                        block.instructions.insert(place, instruction)
    print(
        "; ".join(
            f"{kind}: {reported[kind]} of {removed[kind]} reported" for kind in sorted(removed)
        )
    )


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
