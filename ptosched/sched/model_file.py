"""Reading a machine model from TOML, with an error that names the key for anything amiss."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import BYTE_ORDER_MARK, Location, Source
from ptosched.sched.model import (
    STRUCTURAL,
    CopyPath,
    Model,
    OutOfOrder,
    Reservation,
    SchedClass,
    TileModel,
    VectorCost,
)
from ptosched.system.files import read_source

FORMAT_VERSIONS = (1, 2)
_LARGEST_NUMBER = 10_000
_LEAST_RATE = 0.01
_MEMORIES = ("gm", "ub", "l1", "l0a", "l0b", "l0c", "bt", "fb")
_T = TypeVar("_T")
_TYPE_NAMES = {int: "a whole number", str: "a string", dict: "a table", list: "a list"}


def load_model(name_or_path: str, shipped: Path) -> Model:
    """A model in the target's folder `shipped`, by name, or else the user's file."""
    names = sorted(path.stem for path in shipped.glob("*.toml"))
    if name_or_path in names:
        return parse_model(read_source(shipped / f"{name_or_path}.toml"))
    if not Path(name_or_path).exists():
        problem = f"no such model file; the models for this input are {', '.join(names)}"
        raise InputError(Location(name_or_path), problem)
    return parse_model(read_source(name_or_path))


def parse_model(source: Source) -> Model:
    try:
        top = _Table(source, "", tomllib.loads(source.text.removeprefix(BYTE_ORDER_MARK)))
    except (ValueError, RecursionError) as error:
        found = re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error))
        line, column = (int(found[2]), int(found[3])) if found else (0, 0)
        problem = f"not valid TOML: {found[1] if found else error}"
        raise InputError(Location(source.name, line, column), problem) from None
    if (version := top.take("version", int)) not in FORMAT_VERSIONS:
        raise top.error("version", f"is {version}; this ptosched reads versions 1 and 2")
    has_tiles = "tiles" in top.names
    if has_tiles and version == 1:
        raise top.error("tiles", "needs version = 2")
    only_tiles = has_tiles and "classes" not in top.names
    listed = top.table("resources", required=not only_tiles)
    resources = {name: listed.number(name, least=1) for name in listed.names}
    listed = top.table("pressure", required=False)
    limits = {name: listed.number(name) or None for name in listed.names}
    classes, class_of_op = _classes(top.table("classes", required=not only_tiles), resources)
    unknown = SchedClass("unknown", 1, 1, 1)
    model = Model(
        name=top.take("name", str),
        target=top.take("target", str, ""),
        issue_width=top.number("issue_width", 1 if only_tiles else None, least=1),
        resources=resources,
        pressure_sets=limits,
        classes={STRUCTURAL.name: STRUCTURAL, **classes},
        class_of_op=class_of_op,
        unknown=classes.get("unknown", unknown)._replace(known=False),
        out_of_order=_out_of_order(top, resources, limits) if "out_of_order" in top.names else None,
        tiles=_tiles(top.table("tiles")) if has_tiles else None,
    )
    top.finish()
    return model


class _Table:
    def __init__(self, source: Source, path: str, entries: dict[str, Any]) -> None:
        self._source, self._path, self._entries = source, path, entries
        self.names = list(entries)
        self._taken: set[str] = set()

    def error(self, key: str, problem: str) -> InputError:
        text = self._source.text
        header = max(text.find(f"[{self._path.rstrip('.')}]"), 0)
        found = re.compile(rf'(?<![\w.-])"?{re.escape(key)}"?\s*[=\]]').search(text, header)
        place = self._source.locate(found.start() if found and key in self.names else header)
        return InputError(place, f"'{self._path}{key}' {problem}")

    def take(self, key: str, kind: type[_T], default: _T | None = None) -> _T:
        self._taken.add(key)
        value = self._entries.get(key, default)
        if value is None:
            raise self.error(key, "is missing")
        if type(value) is not kind:
            raise self.error(key, f"must be {_TYPE_NAMES[kind]}")
        return value

    def number(self, key: str, default: int | None = None, least: int = 0) -> int:
        value = self.take(key, int, default)
        if not least <= value <= _LARGEST_NUMBER:
            raise self.error(key, f"must be from {least} to {_LARGEST_NUMBER}")
        return value

    def amount(self, key: str, default: int | None = None, least: float = 0) -> float:
        """A number that need not be whole."""
        value = self._entries.get(key)
        if value is not None and type(value) not in (int, float):
            raise self.error(key, "must be a number")
        value = self.take(key, float) if type(value) is float else self.take(key, int, default)
        if not least <= value <= _LARGEST_NUMBER:
            raise self.error(key, f"must be from {least} to {_LARGEST_NUMBER}")
        return value

    def choice(self, key: str, options: Collection[str], default: str | None = None) -> str:
        value = self.take(key, str, default)
        if value not in options:
            raise self.error(key, f"must be one of: {', '.join(filter(None, options))}")
        return value

    def table(self, key: str, required: bool = True) -> "_Table":
        entries: dict[str, Any] = self.take(key, dict, None if required else {})
        return _Table(self._source, f"{self._path}{key}.", entries)

    def tables(self, key: str) -> list["_Table"]:
        items = self.take(key, list, [])
        if not all(isinstance(item, dict) for item in items):
            raise self.error(key, "must be a list of tables")
        return [_Table(self._source, self._path, item) for item in items]

    def finish(self) -> None:
        for key in self.names:
            if key not in self._taken:
                raise self.error(key, f"is not a key here; try: {', '.join(sorted(self._taken))}")


def _classes(
    listed: _Table, resources: dict[str, int]
) -> tuple[dict[str, SchedClass], dict[str, SchedClass]]:
    classes: dict[str, SchedClass] = {}
    class_of_op: dict[str, SchedClass] = {}
    for name in listed.names:
        table = listed.table(name)
        like = table.choice("like", ["", *classes], "")
        base = classes.get(like)
        latency = table.number("latency", base and base.latency)
        defaults = base or SchedClass(name, latency, latency, slots=1)
        forward_to, interval_to = (
            _by_class(table.table(key, required=False), listed.names)
            if key in table.names
            else getattr(defaults, key)
            for key in ("forward_to", "interval_to")
        )
        classes[name] = SchedClass(
            name=name,
            latency=latency,
            forward=table.number("forward", defaults.forward),
            slots=table.number("slots", defaults.slots),
            reserves=_reservations(table, resources) or defaults.reserves,
            forward_to=forward_to,
            interval_to=interval_to,
            lane=table.take("lane", str, defaults.lane),
            published=table.choice("source", ("published", "assumed"), "assumed") == "published",
            like=defaults.like or like,
        )
        for op in table.take("ops", str, "").split():
            if op in class_of_op:
                raise table.error("ops", f"lists {op}, as class '{class_of_op[op].name}' does")
            class_of_op[op] = classes[name]
        table.finish()
    return classes, class_of_op


def _reservations(table: _Table, resources: dict[str, int]) -> tuple[Reservation, ...]:
    reservations: list[Reservation] = []
    for entry in table.tables("reserves"):
        resource = entry.choice("resource", resources)
        units = entry.number("units", resources[resource], least=1)
        if units > resources[resource]:
            raise entry.error("units", f"is more than '{resource}' has")
        new = Reservation(resource, units, entry.number("cycles", 1, 1), entry.number("at", 0))
        for old in reservations:
            if old.resource == resource and -new.cycles < new.at - old.at < old.cycles:
                raise table.error("reserves", f"holds '{resource}' twice in one cycle")
        reservations.append(new)
        entry.finish()
    return tuple(reservations)


def _by_class(table: _Table, classes: Collection[str]) -> dict[str, int]:
    for name in table.names:
        if name not in classes:
            raise table.error(name, "is not a class of this model")
    return {name: table.number(name) for name in table.names}


def _out_of_order(top: _Table, resources: Collection[str], sets: Collection[str]) -> OutOfOrder:
    table = top.table("out_of_order")
    unit = OutOfOrder(
        enter=table.number("enter", 0),
        leave=table.number("leave", 0),
        queue=table.number("queue", least=1),
        unqueued=table.choice("unqueued", [*resources, ""], ""),
        ports=table.choice("ports", [*resources, ""], ""),
        port_queue=table.number("port_queue", _LARGEST_NUMBER, least=1),
        in_flight=table.number("in_flight", _LARGEST_NUMBER, least=1),
        renamed=table.choice("renamed", [*sets, ""], ""),
        registers=table.number("registers", _LARGEST_NUMBER, least=1),
        release=table.number("release", 0),
    )
    table.finish()
    return unit


def _tiles(table: _Table) -> TileModel:
    listed = table.table("paths")
    known = ["other", *(f"{source} {to}" for source in _MEMORIES for to in _MEMORIES)]
    if unknown := [name for name in listed.names if name not in known]:
        raise listed.error(unknown[0], f"must name two of: {', '.join(_MEMORIES)}")
    paths = {name: _copy_path(listed.table(name)) for name in (*listed.names, "other")}
    listed = table.table("vector")
    vector_ops = {}
    for name in dict.fromkeys((*listed.names, "other")):
        entry = listed.table(name)
        cost = VectorCost(
            entry.amount("start"), entry.amount("per_repeat"), entry.amount("per_row", 0)
        )
        ops = ["other"] if name == "other" else entry.take("ops", str).split()
        vector_ops.update(dict.fromkeys(ops, cost))
        entry.finish()
    model = TileModel(
        clock_mhz=table.amount("clock_mhz", least=1),
        clusters=table.number("clusters", least=1),
        launch=table.amount("launch"),
        global_start=table.amount("global_start"),
        local_start=table.amount("local_start"),
        scalar=table.amount("scalar"),
        scalar_element=table.amount("scalar_element"),
        matmul_start=table.amount("matmul_start"),
        matmul_f32_step=table.amount("matmul_f32_step"),
        other_paths=paths.pop("other"),
        paths=paths,
        other_vector_ops=vector_ops.pop("other"),
        vector_ops=vector_ops,
    )
    table.finish()
    return model


def _copy_path(table: _Table) -> CopyPath:
    rate = table.amount("bytes_per_cycle", least=_LEAST_RATE)
    is_shared = "shared_bytes_per_cycle" in table.names
    path = CopyPath(
        rate, table.amount("shared_bytes_per_cycle", least=_LEAST_RATE) if is_shared else 0
    )
    table.finish()
    return path
