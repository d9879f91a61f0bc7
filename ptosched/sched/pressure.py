"""Register pressure: how many registers of each set are live along an order.

The pressure at an instruction is what is live just after it, unread results included; a result
may take the register of an operand that dies there. A tied operand that lives on is copied
first, which takes one more register while all the operands are still live.
"""

from collections.abc import Collection, Iterable, Sequence

from ptosched.sched.instr import Instr, Reg


class Lifetimes:
    """The region's reads and writes as numbered values, one for each write and each live-in.

    Anti and output edges keep the same readers with each write, so this holds for every order.
    """

    def __init__(self, instrs: Sequence[Instr], live_out: Iterable[Reg], sets: Collection[str]):
        self.sets = list(sets)
        self.regs: list[Reg] = []
        self.set_of: list[int] = []
        self.widths: list[int] = []
        self.readers: list[int] = []
        """How many instructions read the value; one more if it is live-out."""
        self.live_in: list[int] = []
        self.uses: list[tuple[int, ...]] = []
        self.defs: list[tuple[int, ...]] = []
        self.tied: list[int | None] = []
        self._current: dict[Reg, int] = {}
        for instr in instrs:
            is_view = any(reg.storage for reg in instr.defs)
            self.uses.append(() if is_view else self._read(instr.uses))
            tied = instr.tied and (instr.tied.storage or instr.tied)
            self.tied.append(self._current.get(tied) if tied else None)
            written = (reg for reg in dict.fromkeys(instr.defs) if reg.pressure_set in sets)
            self.defs.append(() if is_view else tuple(map(self._add, written)))
        self.live_out = self._read(live_out)

    def total(self, values: Iterable[int]) -> list[int]:
        pressure = [0] * len(self.sets)
        for value in values:
            pressure[self.set_of[value]] += self.widths[value]
        return pressure

    def _add(self, reg: Reg) -> int:
        self._current[reg] = len(self.regs)
        self.regs.append(reg)
        self.set_of.append(self.sets.index(reg.pressure_set))
        self.widths.append(reg.width)
        self.readers.append(0)
        return self._current[reg]

    def _read(self, regs: Iterable[Reg]) -> tuple[int, ...]:
        values: dict[int, None] = {}
        for reg in regs:
            reg = reg.storage or reg
            if reg.pressure_set in self.sets:
                if reg not in self._current:
                    self.live_in.append(self._add(reg))
                values[self._current[reg]] = None
        for value in values:
            self.readers[value] += 1
        return tuple(values)


class TopPressure:
    """Follows an order from its start. `current` is what is live before the next instruction."""

    def __init__(self, lifetimes: Lifetimes) -> None:
        self._lifetimes = lifetimes
        self._readers_left = lifetimes.readers.copy()
        self.current = lifetimes.total(lifetimes.live_in)
        self.peak = self.current.copy()
        self.copies = 0

    def forces_copy(self, node: int) -> bool:
        tied = self._lifetimes.tied[node]
        return tied is not None and self._readers_left[tied] > 1

    def pressure_at(self, node: int) -> list[int]:
        """The pressure at the node, if it came next."""
        lifetimes, pressure = self._lifetimes, self.current.copy()
        for value in lifetimes.uses[node]:
            if self._readers_left[value] == 1:
                pressure[lifetimes.set_of[value]] -= lifetimes.widths[value]
        for value in lifetimes.defs[node]:
            pressure[lifetimes.set_of[value]] += lifetimes.widths[value]
        if (tied := lifetimes.tied[node]) is not None and self._readers_left[tied] > 1:
            index = lifetimes.set_of[tied]
            pressure[index] = max(pressure[index], self.current[index] + lifetimes.widths[tied])
        return pressure

    def place(self, node: int) -> list[int]:
        lifetimes, left, current = self._lifetimes, self._readers_left, self.current
        pressure = self.pressure_at(node)
        self.peak = list(map(max, self.peak, pressure))
        self.copies += self.forces_copy(node)
        for value in lifetimes.uses[node]:
            left[value] -= 1
            if not left[value]:
                current[lifetimes.set_of[value]] -= lifetimes.widths[value]
        for value in lifetimes.defs[node]:
            if left[value]:
                current[lifetimes.set_of[value]] += lifetimes.widths[value]
        return pressure


class BottomPressure:
    """Follows an order from its end. `current` is what is live above the last one placed."""

    def __init__(self, lifetimes: Lifetimes) -> None:
        self._lifetimes = lifetimes
        self._live = set(lifetimes.live_out)
        self.current = lifetimes.total(self._live)
        self.peak = self.current.copy()
        self.copies = 0

    def forces_copy(self, node: int) -> bool:
        return self._lifetimes.tied[node] in self._live

    def pressure_at(self, node: int) -> list[int]:
        """What would be live just above the node, if it came next."""
        lifetimes, pressure = self._lifetimes, self.current.copy()
        for value in lifetimes.defs[node]:
            if value in self._live:
                pressure[lifetimes.set_of[value]] -= lifetimes.widths[value]
        for value in lifetimes.uses[node]:
            if value not in self._live:
                pressure[lifetimes.set_of[value]] += lifetimes.widths[value]
        return pressure

    def place(self, node: int) -> list[int]:
        lifetimes, above = self._lifetimes, self.pressure_at(node)
        unread = lifetimes.total(v for v in lifetimes.defs[node] if v not in self._live)
        pressure = [live + more for live, more in zip(self.current, unread, strict=True)]
        if (tied := lifetimes.tied[node]) is not None and tied in self._live:
            index = lifetimes.set_of[tied]
            pressure[index] = max(pressure[index], above[index] + lifetimes.widths[tied])
            self.copies += 1
        self.peak = list(map(max, self.peak, pressure, above))
        self._live.difference_update(lifetimes.defs[node])
        self._live.update(lifetimes.uses[node])
        self.current = above
        return pressure


def follow(lifetimes: Lifetimes, order: Iterable[int]) -> TopPressure:
    tracker = TopPressure(lifetimes)
    for node in order:
        if lifetimes.uses[node] or lifetimes.defs[node]:
            tracker.place(node)
    return tracker


def live_after(lifetimes: Lifetimes, placed: Sequence[int]) -> list[int]:
    """The values that are live after the nodes `placed`, with all that the last one writes."""
    left, values = lifetimes.readers.copy(), lifetimes.live_in.copy()
    for node in placed:
        values += lifetimes.defs[node]
        for value in lifetimes.uses[node]:
            left[value] -= 1
    newest = lifetimes.defs[placed[-1]] if placed else ()
    return [value for value in values if left[value] or value in newest]
