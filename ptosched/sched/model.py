"""A machine model. model_file.py reads one, and docs/model-file.md explains each field."""

from collections.abc import Mapping
from typing import NamedTuple


class Reservation(NamedTuple):
    """Holds one unit of a resource for `cycles`, starting `at` cycles after issue.

    `units` is how many of the resource's units can serve, counted from the first.
    """

    resource: str
    units: int
    cycles: int = 1
    at: int = 0


class SchedClass(NamedTuple):
    """`slots` is what it takes of the issue width; a class with none costs nothing."""

    name: str
    latency: int = 0
    forward: int = 0
    slots: int = 0
    reserves: tuple[Reservation, ...] = ()
    forward_to: Mapping[str, int] = {}
    interval_to: Mapping[str, int] = {}
    lane: str = ""
    published: bool = False
    known: bool = True
    like: str = ""
    """The class that this one counts as, in tables that do not list it."""

    def delay_to(self, reader: "SchedClass") -> int:
        """Cycles from this one's start until the reader of its result can start."""
        return reader._entry(self.forward_to, self.forward)

    def interval_before(self, follower: "SchedClass", default: int) -> int:
        """Cycles from this one's start until the follower can start on the same port."""
        return follower._entry(self.interval_to, default)

    def _entry(self, table: Mapping[str, int], default: int) -> int:
        return table.get(self.name, table.get(self.like, default)) if table else default


STRUCTURAL = SchedClass("structural", published=True)


class OutOfOrder(NamedTuple):
    enter: int
    leave: int
    queue: int
    unqueued: str
    ports: str
    port_queue: int
    in_flight: int
    renamed: str
    registers: int
    release: int


class CopyPath(NamedTuple):
    """`shared_bytes_per_cycle` is for all cores together, and 0 where nothing is shared."""

    bytes_per_cycle: float
    shared_bytes_per_cycle: float


class VectorCost(NamedTuple):
    start: float
    per_repeat: float
    per_row: float


class TileModel(NamedTuple):
    """The cycles that whole tiles take on the pipes of one core."""

    clock_mhz: float
    clusters: int
    launch: float
    global_start: float
    local_start: float
    scalar: float
    scalar_element: float
    matmul_start: float
    matmul_f32_step: float
    paths: Mapping[str, CopyPath]
    other_paths: CopyPath
    vector_ops: Mapping[str, VectorCost]
    other_vector_ops: VectorCost


class Model(NamedTuple):
    """`pressure_sets` gives each set's limit, or None where it has none."""

    name: str
    target: str
    issue_width: int
    resources: Mapping[str, int]
    pressure_sets: Mapping[str, int | None]
    classes: Mapping[str, SchedClass]
    class_of_op: Mapping[str, SchedClass]
    unknown: SchedClass
    out_of_order: OutOfOrder | None = None
    tiles: TileModel | None = None

    def class_for(self, *keys: str) -> SchedClass:
        """The class that lists the first key under `ops` or has it as its name, else the next."""
        for key in keys:
            if found := self.class_of_op.get(key) or self.classes.get(key):
                return found
        return self.unknown

    @property
    def limits(self) -> dict[str, int]:
        return {name: limit for name, limit in self.pressure_sets.items() if limit is not None}
