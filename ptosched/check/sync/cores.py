"""Races between the cube and vector sections of a function that never orders its cores."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice

from ptosched.check.sync.findings import CrossCoreRace, Path
from ptosched.check.sync.happens_before import WINDOW
from ptosched.check.sync.hazards import Touch, meeting
from ptosched.check.sync.trace import Issue, Trace


def races_between_cores(trace: Trace) -> Iterator[CrossCoreRace]:
    """The cores share global memory alone, and neither flags nor barriers reach across."""
    seen: dict[Hashable, dict[Hashable, Touch]] = defaultdict(dict)
    for issue in trace.events:
        if not (isinstance(issue, Issue) and issue.core):
            continue
        other_core = "cube" if issue.core == "vector" else "vector"
        for access in issue.accesses:
            memory, later = access.footprint.memory, Touch(issue, access)
            if memory[0] != "gm":
                continue
            for earlier in islice(reversed(seen[other_core, memory].values()), WINDOW):
                met = meeting(earlier.access, access, trace.atoms)
                if met and (access.writes or earlier.access.writes):
                    path = Path(trace.atoms.inputs, [])
                    yield CrossCoreRace(earlier, later, met.bytes, sure=met.sure, path=path)
            seen[issue.core, memory][access.footprint, access.writes] = later
