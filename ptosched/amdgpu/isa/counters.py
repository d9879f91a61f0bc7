"""The wait counters of a generation, and how waits are spelled. counters.toml has the facts."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ptosched.amdgpu.isa.operands import BadOperand, Symbols, evaluate
from ptosched.amdgpu.isa.targets import facts

Counts = Mapping[str, int]
"""A wait: for each counter that it waits on, how many operations may stay in flight."""

ANY_EVENT = "any"
"""The event of code that is not in sight: a caller, a callee or an unknown instruction."""

_FIELD = re.compile(r"[\s,&]*(\w+?)(_sat)?\s*\(((?:[^()]|\([^()]*\))+)\)[\s,&]*")
_PAIR_SHIFT = 8


class Counter(NamedTuple):
    name: str
    limit: int
    in_waitcnt: bool
    alone: str
    events: frozenset[str]
    unordered: frozenset[str]
    doubtful: frozenset[str]


class Counters:
    def __init__(self, generation: str) -> None:
        table = facts("counters")[generation]
        table = {**facts("counters").get(table.get("like"), {}), **table}
        self.by_name = {
            name: Counter(
                name,
                row["limit"],
                row.get("in_waitcnt", False),
                row.get("alone", ""),
                frozenset([*row["events"].split(), ANY_EVENT]),
                frozenset(row.get("unordered", "").split()),
                frozenset([*row.get("doubtful", "").split(), ANY_EVENT]),
            )
            for name, row in table["counters"].items()
        }
        self._raised: dict[str, tuple[Counter, ...]] = {}
        for counter in self.by_name.values():
            for event in counter.events:
                self._raised[event] = (*self.raised_by(event), counter)
        self.overwrites = frozenset(table["overwrites"])
        self._fields: dict[str, list[list[int]]] = table["fields"]
        self._legacy: dict[str, list[str]] = table.get("legacy", {})
        self._paired: dict[str, list[str]] = table.get("paired", {})
        self._alone = {c.alone.split()[0]: c for c in self.by_name.values() if c.alone}

    def raised_by(self, event: str) -> tuple[Counter, ...]:
        return self._raised.get(event, ())

    def spell(self, counts: Counts) -> list[tuple[str, Counts]]:
        """The instructions that wait for these counts, each with its share of them."""
        wanted = [counter for name, counter in self.by_name.items() if name in counts]
        shared = {c.name: counts[c.name] for c in wanted if c.in_waitcnt}
        fields = " ".join(f"{name}({count})" for name, count in shared.items())
        lines: list[tuple[str, Counts]] = [(f"s_waitcnt {fields}", shared)] if shared else []
        for mnemonic, pair in self._paired.items():
            if all(self.by_name[name] in wanted for name in pair):
                number = counts[pair[0]] << _PAIR_SHIFT | counts[pair[1]]
                lines.append((f"{mnemonic} {number:#x}", {name: counts[name] for name in pair}))
                wanted = [counter for counter in wanted if counter.name not in pair]
        for counter in wanted:
            if not counter.in_waitcnt:
                count = counts[counter.name]
                lines.append((counter.alone.format(hex(count)), {counter.name: count}))
        return lines

    def read(self, mnemonic: str, operands: Sequence[str], symbols: Symbols) -> Counts:
        """What a wait instruction waits for. Raises BadOperand, or `evaluate`'s Unresolved."""
        if mnemonic == "s_wait_idle":
            return dict.fromkeys(self.by_name, 0)
        if not operands:
            raise BadOperand(f"'{mnemonic}' needs an operand")
        if mnemonic == "s_waitcnt":
            counts = self._read_waitcnt(" ".join(operands), symbols)
        elif mnemonic in self._paired:
            number = evaluate(" ".join(operands), symbols)
            halves = (number >> _PAIR_SHIFT, number)
            pair = zip(self._paired[mnemonic], halves, strict=True)
            counts = {name: half & self.by_name[name].limit for name, half in pair}
        elif counter := self._alone.get(mnemonic):
            counts = {counter.name: self._read_alone(counter, operands, symbols)}
        else:
            raise BadOperand(f"this target has no '{mnemonic}'")
        return {name: n for name, n in counts.items() if n < self.by_name[name].limit}

    def _read_alone(self, counter: Counter, operands: Sequence[str], symbols: Symbols) -> int:
        if "null" in counter.alone:
            if len(operands) < 2:
                raise BadOperand(f"expected '{counter.alone.format('N')}'")
            # Any other register is added to the count at run time, and does not evaluate.
            if operands[0].lower() == "null":
                operands = operands[1:]
        return _within(counter.name, evaluate(" ".join(operands), symbols), counter.limit)

    def _read_waitcnt(self, text: str, symbols: Symbols) -> dict[str, int]:
        limits = {name: 2 ** sum(n for _, n in bits) - 1 for name, bits in self._fields.items()}
        fields = {}
        if re.match(r"(?i)\w*cnt(_sat)?\s*(\(|$)|(vm|lgkm|exp)c?n?$", text):
            if rest := _FIELD.sub("", text):
                raise BadOperand(f"expected a count such as vmcnt(0), not '{rest}'")
            for name, saturates, value in _FIELD.findall(text):
                if (name := name.lower()) not in limits:
                    raise BadOperand(f"'{name}' is not a counter of s_waitcnt")
                count = evaluate(value, symbols)
                count = min(count, limits[name]) if saturates else count
                fields[name] = _within(name, count, limits[name])
        else:
            number = evaluate(text, symbols)
            fields = {name: _extract(number, bits) for name, bits in self._fields.items()}
        return {
            name: count
            for field, count in fields.items()
            for name in self._legacy.get(field, [field])
            if count < limits[field]
        }


def _within(name: str, count: int, limit: int) -> int:
    if not 0 <= count <= limit:
        raise BadOperand(f"{name} takes 0 to {limit} on this target, not {count}")
    return count


def _extract(number: int, parts: Sequence[Sequence[int]]) -> int:
    value = 0
    for shift, width in reversed(parts):
        value = value << width | number >> shift & 2**width - 1
    return value


@cache
def counters_of(generation: str) -> Counters:
    return Counters(generation)
