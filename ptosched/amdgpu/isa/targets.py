"""The chips: their register files, and the occupancy that a register count allows."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Location

MODELS = Path(__file__).parents[1] / "models"
SIMDS = 4
_ACCUMULATOR_ALIGNMENT = 4


class Budget(NamedTuple):
    """`vector` counts accumulator registers too, where the two share a file."""

    vector: int
    scalar: int


class Target(NamedTuple):
    """One chip at one wave size. targets.toml explains the fields."""

    name: str
    generation: str
    model: str
    wave_size: int
    max_waves: int
    vector_file: int
    vector_granule: int
    vector_registers: int
    scalar_registers: int
    lds_bytes: int
    accumulator_registers: int = 0
    reserved_scalars: int = 0
    scalar_steps: tuple[tuple[int, int], ...] = ()

    def with_wave_size(self, wave_size: int) -> "Target":
        """A register of a wave twice as wide takes twice the room."""
        return self._replace(
            wave_size=wave_size,
            vector_file=self.vector_file * self.wave_size // wave_size,
            vector_granule=self.vector_granule * self.wave_size // wave_size,
        )

    def occupancy(self, vector: int, scalar: int, accumulator: int = 0) -> int:
        """Waves on one SIMD, as far as registers decide. `scalar` leaves out VCC and the like."""
        if accumulator:
            vector = _round_up(vector, _ACCUMULATOR_ALIGNMENT) + accumulator
        by_vectors = self.vector_file // _round_up(max(vector, 1), self.vector_granule)
        return max(1, min(self.max_waves, by_vectors, self._waves_for_scalars(scalar)))

    def waves_for_lds(self, lds_bytes: int, threads: int) -> int:
        """Waves on one SIMD, if each work-group of so many threads takes so much of the LDS."""
        waves = self.lds_bytes // lds_bytes * -(-threads // self.wave_size)
        return max(1, min(self.max_waves, -(-waves // SIMDS)))

    def lds_for_waves(self, waves: int, threads: int) -> int:
        """The most LDS of one work-group that still allows this many waves."""
        return self.lds_bytes // ((waves - 1) * SIMDS // -(-threads // self.wave_size) + 1)

    def budget(self, waves: int) -> Budget:
        """The most registers that still allow this many waves."""
        waves = max(1, min(waves, self.max_waves))
        vector = self.vector_file // waves // self.vector_granule * self.vector_granule
        scalar = self.scalar_registers
        while self._waves_for_scalars(scalar) < waves:
            scalar -= 1
        return Budget(min(vector, self.vector_registers + self.accumulator_registers), scalar)

    def _waves_for_scalars(self, scalar: int) -> int:
        for most, waves in self.scalar_steps:
            if scalar + self.reserved_scalars <= most:
                return waves
        return self.scalar_steps[-1][1] - 1 if self.scalar_steps else self.max_waves


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


@cache
def facts(name: str) -> dict[str, Any]:
    """One of this package's tables."""
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


@cache
def targets() -> dict[str, Target]:
    found: dict[str, Target] = {}
    for family in facts("targets")["family"]:
        fields = {key: value for key, value in family.items() if key != "chips"}
        fields["scalar_steps"] = tuple(map(tuple, family.get("scalar_steps", ())))
        found |= {chip: Target(chip, **fields) for chip in family["chips"]}
    return found


def find_target(name: str, place: Location) -> Target:
    """The chip of a name such as `gfx942` or `gfx90a:xnack-`, at its default wave size."""
    chip = name.partition(":")[0].lower()
    chip = facts("targets")["generic"].get(chip, chip)
    if reason := facts("targets")["refused"].get(chip):
        raise InputError(place, f"{chip} is not supported: {reason}")
    if chip not in targets():
        known = ", ".join(dict.fromkeys(target.model for target in targets().values()))
        raise InputError(place, f"unknown target '{chip}'; the targets are {known}")
    return targets()[chip]
