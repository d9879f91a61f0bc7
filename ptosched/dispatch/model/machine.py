"""The device: its clusters, its scheduler threads, and what their work costs."""

import tomllib
from enum import IntEnum
from importlib.resources import files
from typing import NamedTuple

NS_PER_US = 1000
MAX_CLUSTERS = 256
MAX_THREADS = 16


def nanoseconds(microseconds: float) -> int:
    return round(microseconds * NS_PER_US)


def microseconds(nanoseconds: float) -> float:
    return round(nanoseconds) / NS_PER_US


class Slot(IntEnum):
    """A core's place in its cluster."""

    AIC = 0
    AIV0 = 1
    AIV1 = 2

    @property
    def core_type(self) -> str:
        return "aic" if self is Slot.AIC else "aiv"


CORES_PER_CLUSTER = {"aic": 1, "aiv": 2}


class Platform(NamedTuple):
    clusters: int
    threads: int
    max_threads: int
    clock_hz: int


class Machine(NamedTuple):
    """Cluster `c` belongs to thread `c % threads`. Core ids list every AIC, then the AIVs."""

    platform: str
    clusters: int
    threads: int

    @property
    def cores(self) -> int:
        return len(Slot) * self.clusters

    def core(self, cluster: int, slot: Slot) -> int:
        return cluster if slot is Slot.AIC else self.clusters + 2 * cluster + slot - 1

    def cluster_of(self, core: int) -> int:
        return core if core < self.clusters else (core - self.clusters) // 2

    def slot_of(self, core: int) -> Slot:
        if core < self.clusters:
            return Slot.AIC
        return Slot.AIV1 if (core - self.clusters) % 2 else Slot.AIV0

    def type_of(self, core: int) -> str:
        return "aic" if core < self.clusters else "aiv"

    def thread_of(self, core: int) -> int:
        return self.cluster_of(core) % self.threads


class Overheads(NamedTuple):
    """Nanoseconds. From `launch` to `notice` they are latencies; the rest keep a thread busy."""

    loop: int = 0  # one turn of the loop with nothing to poll
    poll: int = 0  # what each busy core adds to a turn
    retire: int = 0  # handling one finished subtask, or one dummy
    release: int = 0  # telling one consumer that its producer is complete
    wire: int = 0  # linking one submitted task to its producers
    dispatch: int = 0  # sending one subtask
    cold_thread: int = 0  # added to a thread's first sending, and to its first retiring
    launch: int = 0  # from sending a subtask to its start on an idle core
    cold_core: int = 0  # added to a core's first launch
    switch: int = 0  # from the end of a subtask to the start of the pending one
    notice: int = 0  # from a start or an end until a poll can see it
    drain: int = 0  # the threads' barrier, from there being room until a drained task is sent
    cold_run: int = 0  # added to the first sending and the first retiring of any thread


_FACTS = tomllib.loads(files(__package__).joinpath("platforms.toml").read_text(encoding="utf-8"))
PLATFORMS = {name: Platform(**facts) for name, facts in _FACTS["platforms"].items()}
DEFAULT_PLATFORM = "a2a3"
PUBLISHED_OVERHEADS = Overheads(**_FACTS["published_overheads"])


def whole_device(platform: str) -> Machine:
    return Machine(platform, PLATFORMS[platform].clusters, PLATFORMS[platform].threads)
