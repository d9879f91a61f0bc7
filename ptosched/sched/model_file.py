"""Reading a machine model from TOML, with an error that names the key for anything amiss."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import BYTE_ORDER_MARK, Location, Source
from ptosched.sched.model import STRUCTURAL, Model, OutOfOrder, Reservation, SchedClass
from ptosched.system.files import read_source

FORMAT_VERSION = 1
_LARGEST_NUMBER = 10_000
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
    if (version := top.take("version", int)) != FORMAT_VERSION:
        raise top.error("version", f"is {version}; this ptosched reads version {FORMAT_VERSION}")
    listed = top.table("resources")
    resources = {name: listed.number(name, least=1) for name in listed.names}
    listed = top.table("pressure", required=False)
    limits = {name: listed.number(name) or None for name in listed.names}
    classes, class_of_op = _classes(top.table("classes"), resources)
    unknown = SchedClass("unknown", 1, 1, 1)
    model = Model(
        name=top.take("name", str),
        target=top.take("target", str, ""),
        issue_width=top.number("issue_width", least=1),
        resources=resources,
        pressure_sets=limits,
        classes={STRUCTURAL.name: STRUCTURAL, **classes},
        class_of_op=class_of_op,
        unknown=classes.get("unknown", unknown)._replace(known=False),
        out_of_order=_out_of_order(top, resources, limits) if "out_of_order" in top.names else None,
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
