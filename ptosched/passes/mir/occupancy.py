"""From the waves that a function should keep to the registers that its schedule may use."""

import re
from collections.abc import Mapping

from ptosched.amdgpu.isa.targets import SIMDS
from ptosched.amdgpu.mir.program import Function

# Kept free near the most that LLVM may allocate, where a poor fit makes it spill.
_SPARE_VECTORS = 3
_SPARE_SCALARS = 6
_LARGEST_WORK_GROUP = 1024
_ACCUMULATOR_ALIGNMENT = 4


def waves_with(function: Function, counts: Mapping[str, int]) -> int:
    """The occupancy at these register counts. Below the function's least, LLVM spills instead."""
    waves = function.target.occupancy(counts["vgpr"], counts["sgpr"], counts["agpr"])
    return min(function.occupancy, max(waves, _least_waves(function)))


def limits_for(function: Function, waves: int, counts: Mapping[str, int]) -> dict[str, int]:
    """AGPRs share the VGPRs' file. They keep their `counts`, and get a share of the rest."""
    vectors, scalars = function.target.budget(waves)
    scalars = min(scalars, _number(function, "amdgpu-num-sgpr") or scalars)
    most, limits = most_vectors(function), {}
    if counts["agpr"]:
        most = _most_in_all(function) // 2
        unused = max(0, vectors - counts["vgpr"] - counts["agpr"])
        limits["agpr"] = min(counts["agpr"] + unused // 4, most)
        vectors -= limits["agpr"] + -limits["agpr"] % _ACCUMULATOR_ALIGNMENT
    limits |= {"vgpr": min(vectors, most - _SPARE_VECTORS), "sgpr": scalars - _SPARE_SCALARS}
    return {bank: max(1, limit) for bank, limit in limits.items()}


def most_vectors(function: Function) -> int:
    """The VGPRs past which LLVM spills."""
    return min(_most_in_all(function), function.target.vector_registers)


def _most_in_all(function: Function) -> int:
    most = function.target.budget(_least_waves(function)).vector
    files = 2 if function.target.accumulator_registers else 1
    return min(most, _number(function, "amdgpu-num-vgpr") * files or most)


def _least_waves(function: Function) -> int:
    """A whole work-group must fit on one compute unit."""
    threads = _number(function, "amdgpu-flat-work-group-size", 1) or _LARGEST_WORK_GROUP
    fitting = -(-threads // (function.target.wave_size * SIMDS))
    return max(fitting, _number(function, "amdgpu-waves-per-eu"))


def _number(function: Function, attribute: str, position: int = 0) -> int:
    """One of the numbers of an attribute such as "64,256"; 0 if it is not there."""
    numbers = re.findall(r"\d{1,9}", function.ir.attributes.get(attribute, ""))
    return int(numbers[position]) if position < len(numbers) else 0
