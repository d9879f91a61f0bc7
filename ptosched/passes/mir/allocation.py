"""How many registers LLVM will allocate for an order, which is what decides the occupancy.

That can be a fifth more than are ever live at once. While registers remain, LLVM's allocator never
splits or evicts: it takes the live ranges by priority and gives each the lowest registers that
are free. This does the same.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence

from ptosched.amdgpu.mir.program import BANKS, Function
from ptosched.passes.mir.describe import instruction_of
from ptosched.passes.mir.liveness import LiveRange, Segment, live_ranges
from ptosched.passes.mir.occupancy import most_vectors
from ptosched.sched.instr import Instr, Reg

_FILE_SIZE = 256
_ALWAYS_LONG_SIZE = 16
# A call keeps every other run of eight VGPRs, from v40 on.
_CLOBBERED_BY_CALLS = [n for n in range(_FILE_SIZE) if n < 40 or n // 8 % 2 == 0]


class _File:
    """For each register, the times at which it becomes taken and free, in turn."""

    def __init__(self) -> None:
        self._times = defaultdict[int, list[int]](list)

    def is_free(self, first: int, segments: Sequence[Segment]) -> bool:
        for start, end, lanes in segments:
            for lane in lanes:
                times = self._times[first + lane]
                at = bisect_right(times, start)
                if at % 2 or (at < len(times) and times[at] < end):
                    return False
        return True

    def take(self, first: int, segments: Sequence[Segment]) -> None:
        for start, end, lanes in segments:
            for lane in lanes:
                times = self._times[first + lane]
                at = bisect_right(times, start)
                times[at:at] = start, end


def allocated(
    function: Function, blocks: Sequence[Sequence[Instr]], live_out: Sequence[Collection[Reg]]
) -> dict[str, int]:
    """For each bank. `blocks` has the instructions of each block in the order in question."""
    files, counts = {bank: _File() for bank in BANKS}, dict.fromkeys(map(str, BANKS), 0)
    code = [instr for instrs in blocks for instr in instrs]
    calls = [
        Segment(2 * n + 1, 2 * n + 2, range(1)) for n, i in enumerate(code) if i.name == "SI_CALL"
    ]
    for register in _CLOBBERED_BY_CALLS:
        files["vgpr"].take(register, calls)
    placed, partners = _copies(function, code)
    ranges = live_ranges(function, blocks, live_out)
    vectors = most_vectors(function)
    ranges.sort(key=lambda each: (each.name not in placed, *_priority(function, each, vectors)))
    for name, segments, _ in ranges:
        bank, size, alignment = function.classes[name]
        wished = [placed[other] for other in (name, *partners[name]) if other in placed]
        choices = (*wished, *range(0, _FILE_SIZE, alignment))
        placed[name] = next((n for n in choices if files[bank].is_free(n, segments)), _FILE_SIZE)
        if placed[name] < _FILE_SIZE:
            files[bank].take(placed[name], segments)
        counts[bank] = max(counts[bank], placed[name] + size)
    return counts


def _priority(function: Function, each: LiveRange, vectors: int) -> tuple[int, ...]:
    """Lowest first: long ranges before short, wide before narrow, then by length or start."""
    bank, size, alignment = function.classes[each.name]
    length = end = 0
    for segment in sorted(each.segments, key=lambda segment: segment.start):
        length += max(0, segment.end - max(segment.start, end))
        end = max(end, segment.end)
    choices = (
        (function.target.scalar_registers if bank == "sgpr" else vectors) - size
    ) // alignment + 1
    is_short = each.is_local and size < _ALWAYS_LONG_SIZE and length // 2 <= 2 * choices
    return is_short, -size, min(segment.start for segment in each.segments) if is_short else -length


def _copies(
    function: Function, code: Sequence[Instr]
) -> tuple[dict[str, int], dict[str, list[str]]]:
    """For a virtual register: the physical one, and the virtual ones, that copies tie it to."""
    physical: dict[str, int] = {}
    partners = defaultdict[str, list[str]](list)
    for instr in code:
        operands = instruction_of(instr).operands
        if instr.name != "COPY" or len(operands) != 2 or operands[0].lanes != operands[1].lanes:
            continue
        for one, other in (operands, operands[::-1]):
            if not one.is_virtual:
                continue
            if other.is_virtual and function.classes[other.name] == function.classes[one.name]:
                partners[one.name].append(other.name)
            elif other.parts and other.parts[0].startswith(bank := function.classes[one.name].bank):
                physical[one.name] = int(other.parts[0].removeprefix(bank))
    return physical, partners
