"""From the waves that a function should keep to the registers that its schedule may use."""

import re
from collections.abc import Mapping

from ptosched.amdgpu.mir.program import Function

# The allocator needs more than are ever live at once, since tuples are contiguous and aligned.
_SPARE = {"vgpr": 3, "agpr": 0, "sgpr": 6}
_SIMDS = 4
_LARGEST_WORK_GROUP = 1024


def waves_with(function: Function, peaks: Mapping[str, int]) -> int:
    """The occupancy at these register counts. Below the function's least, LLVM spills instead."""
    waves = function.target.occupancy(peaks["vgpr"], peaks["sgpr"], peaks.get("agpr", 0))
    return min(function.occupancy, max(waves, _least_waves(function)))


def limits_for(function: Function, waves: int, peaks: Mapping[str, int]) -> dict[str, int]:
    """VGPRs and AGPRs share a file, in which each takes its own peak, wherever that is."""
    target = function.target
    vectors, scalars = target.budget(waves)
    unspilled = target.budget(_least_waves(function)).vector
    if requested := _number(function, "amdgpu-num-vgpr"):
        unspilled = min(unspilled, requested * 2 if target.accumulator_registers else requested)
    scalars = min(scalars, _number(function, "amdgpu-num-sgpr") or scalars)
    limits = {"vgpr": min(vectors, unspilled, target.vector_registers), "sgpr": scalars}
    if peaks["agpr"]:
        # LLVM allocates no more than half of what it may use to either kind.
        unused = max(0, vectors - peaks["vgpr"] - peaks["agpr"])
        limits["agpr"] = min(peaks["agpr"] + unused // 4, unspilled // 2)
        limits["vgpr"] = min((vectors - limits["agpr"]) // 4 * 4, unspilled // 2)
    return {bank: max(1, limit - _SPARE[bank]) for bank, limit in limits.items()}


def _least_waves(function: Function) -> int:
    """A whole work-group must fit on one compute unit."""
    threads = _number(function, "amdgpu-flat-work-group-size", 1) or _LARGEST_WORK_GROUP
    fitting = -(-threads // (function.target.wave_size * _SIMDS))
    return max(fitting, _number(function, "amdgpu-waves-per-eu"))


def _number(function: Function, attribute: str, position: int = 0) -> int:
    """One of the numbers of an attribute such as "64,256"; 0 if it is not there."""
    numbers = re.findall(r"\d{1,9}", function.ir.attributes.get(attribute, ""))
    return int(numbers[position]) if position < len(numbers) else 0
