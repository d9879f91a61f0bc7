"""Putting waits into code that has none: each as late and as weak as is safe on every path.

A scoreboard has what may be in flight at a point, and gives the weakest wait that lets an
instruction go on. Its state flows forward to a fixed point; at a join the younger age counts.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ptosched.amdgpu.asm.program import Block, Function
from ptosched.amdgpu.isa.counters import ANY_EVENT, Counters, Counts
from ptosched.amdgpu.isa.instruction import Instruction
from ptosched.amdgpu.isa.opcodes import find_opcode
from ptosched.passes.asm.bundles import Bundle
from ptosched.passes.asm.flow import forward
from ptosched.passes.asm.obligations import CALLER, Flight, Obligations

_BARRIERS = ("s_barrier", "s_barrier_signal")

Ages = dict[Flight, int]
"""For each operation in flight, the fewest that can have been issued after it on its counter."""


class Scoreboard:
    """Only operations that something may wait for are listed; the rest are just counted."""

    def __init__(self, counters: Counters, obligations: Obligations, ages: Ages) -> None:
        self._counters, self._obligations = counters, obligations
        self._issued = dict.fromkeys(counters.by_name, 0)
        self._queues: dict[str, deque[Flight]] = {name: deque() for name in counters.by_name}
        self._stamps: dict[Flight, int] = {}
        self._loading: dict[str, list[Flight]] = {}
        self._unordered: set[str] = set()
        for flight, age in sorted(ages.items(), key=lambda item: -item[1]):
            self._add(flight, -age)

    def ages(self) -> Ages:
        return {f: self._issued[f.counter] - stamp for f, stamp in self._stamps.items()}

    def needs(self, instructions: Iterable[Instruction]) -> dict[str, int]:
        """The wait that must come before the first of these, for all of them."""
        flights = self.awaited_by(instructions)
        return self.counts_for(flights) if flights else {}

    def awaited_by(self, instructions: Iterable[Instruction]) -> list[Flight]:
        """What these need to be complete. Some of it may be already."""
        flights: list[Flight] = []
        if not self._stamps:
            return flights
        loading = self._loading
        for instruction in instructions:
            for register in instruction.consumed:
                if register in loading:
                    flights += loading[register]
            for register in instruction.writes:
                if register in loading:
                    flights += (f for f in loading[register] if not self._overtakes(instruction, f))
            flights += self._obligations.finish.get(instruction, ())
            if "publishes" in instruction.traits and not instruction.address:
                flights += self._exposed_by(instruction)
            if self._obligations.assume_worst:
                flights += (f for f in self._stamps if _may_meet(f.op, instruction))
        return flights

    def loading(self, registers: Iterable[str]) -> list[Flight]:
        return [flight for register in registers for flight in self._loading.get(register, ())]

    def counts_for(self, flights: Iterable[Flight]) -> dict[str, int]:
        counts: dict[str, int] = {}
        for flight in flights:
            if (stamp := self._stamps.get(flight)) is not None:
                name, event = flight.counter, flight.op.event
                counter = self._counters.by_name[name]
                is_doubtful = event in counter.doubtful and event != ANY_EVENT
                age = 0 if is_doubtful or name in self._unordered else self._issued[name] - stamp
                counts[name] = min(age, counts.get(name, counter.limit - 1))
        return counts

    def wait(self, counts: Counts) -> None:
        for name, count in counts.items():
            if not count:
                self._unordered.discard(name)
            queue = self._queues[name]
            while queue and name not in self._unordered:
                if self._issued[name] - self._stamps[queue[0]] < count:
                    break
                del self._stamps[queue.popleft()]

    def issue(self, instruction: Instruction) -> None:
        if instruction.counts:
            self.wait(instruction.counts)
        if "call" in instruction.traits:  # the callee waits for them, or else a kept wait does
            self._loading.clear()
            self._drop([flight for flight in self._stamps if flight.op.loaded])
        for counter in instruction.counters:
            event = instruction.event
            if event not in counter.doubtful:
                self._issued[counter.name] += 1
            if (
                instruction.loaded
                or instruction in self._obligations.watched
                or event in counter.unordered
                or event == "lds"
            ):
                self._add(Flight(instruction, counter.name, True), self._issued[counter.name])

    def _add(self, flight: Flight, stamp: int) -> None:
        self._stamps[flight] = stamp
        self._queues[flight.counter].append(flight)
        if flight.op.event in self._counters.by_name[flight.counter].unordered:
            self._unordered.add(flight.counter)
        for register in flight.op.loaded:
            others = self._loading.get(register, ())
            pending = [f for f in others if f in self._stamps and not _hides(flight, f)]
            self._loading[register] = [*pending, flight]

    def _drop(self, flights: list[Flight]) -> None:
        for flight in flights:
            del self._stamps[flight]
        for name, queue in self._queues.items():
            self._queues[name] = deque(flight for flight in queue if flight in self._stamps)

    def _overtakes(self, instruction: Instruction, flight: Flight) -> bool:
        """Whether one load may follow another into a register; relied on for global loads only."""
        return (
            instruction.event == flight.op.event
            and instruction.event in self._counters.overwrites
            and instruction.name.startswith("global_load")
            and flight.op.name.startswith("global_load")
        )

    def _exposed_by(self, instruction: Instruction) -> list[Flight]:
        """A caller reads its results at once, and other waves the LDS after a barrier."""
        if instruction.is_return:
            return [flight for flight in self._stamps if flight.op.loaded]
        if instruction.name in _BARRIERS:
            writes = (f for f in self._stamps if not f.op.traits.isdisjoint(("store", "atomic")))
            return [flight for flight in writes if flight.op.event == "lds"]
        return []


def _may_meet(op: Instruction, later: Instruction) -> bool:
    """Whether the later one could tell that `op` is in flight, though no register links them."""
    if later.name in _BARRIERS:
        return op.is_shared_access
    if "indexed" in later.traits:
        return bool(op.loaded)
    if not later.address:
        return False
    if "to-lds" in op.traits:
        return "lds" in later.address.spaces
    is_store = "vmem" in later.traits and not later.traits.isdisjoint(("store", "atomic"))
    return "smem" in op.traits and is_store and later.is_shared_access


def _hides(younger: Flight, older: Flight) -> bool:
    """Whether a wait for the younger covers the older, and is needed whenever that one is."""
    return younger.counter == older.counter and younger.op.name == older.op.name and younger.local


def entry_ages(function: Function, obligations: Obligations) -> Ages:
    if CALLER not in obligations.watched:
        return {}
    return {Flight(CALLER, name): 0 for name in function.counters.by_name}


def absorb(ages: Ages, other: Ages) -> bool:
    younger = {flight: age for flight, age in other.items() if age < ages.get(flight, age + 1)}
    ages |= younger
    return bool(younger)


def leaving(board: Scoreboard, obligations: Obligations) -> Ages:
    """The state as the next block sees it."""
    ages: Ages = {}
    for flight, age in board.ages().items():
        earlier = obligations.after_block(flight)
        ages[earlier] = min(age, ages.get(earlier, age))
    return ages


def exit_needs(board: Scoreboard, obligations: Obligations, block: Block) -> dict[str, int]:
    copied = board.loading(obligations.registers_at_exit.get(block, ()))
    return board.counts_for([*obligations.at_exit.get(block, ()), *copied])


def insert_waits(
    function: Function, obligations: Obligations, code: Mapping[Block, Sequence[Bundle]]
) -> dict[Block, list[Bundle]]:
    def walk(block: Block, board: Scoreboard) -> Iterator[tuple[Counts, Bundle | None]]:
        """Each bundle with the wait before it, and last the wait at the end, if no branch is."""
        bundles = code[block]
        has_branch = bool(bundles and bundles[-1].instructions[-1].ends_block)
        for bundle in bundles if has_branch else [*bundles, None]:
            counts = board.needs(bundle.instructions) if bundle else {}
            if bundle is None or (has_branch and bundle is bundles[-1]):
                for name, count in exit_needs(board, obligations, block).items():
                    counts[name] = min(count, counts.get(name, count))
            board.wait(counts)
            for instruction in bundle.instructions if bundle else ():
                board.issue(instruction)
            yield counts, bundle

    def run(block: Block, ages: Ages) -> Ages:
        board = Scoreboard(function.counters, obligations, ages)
        for _ in walk(block, board):
            pass
        return leaving(board, obligations)

    states = [entry_ages(function, obligations), *({} for _ in function.blocks[1:])]
    result: dict[Block, list[Bundle]] = {block: [] for block in function.blocks}
    for block, ages in zip(function.blocks, forward(function, states, run, absorb), strict=True):
        for counts, bundle in walk(block, Scoreboard(function.counters, obligations, ages)):
            if counts:
                written = bundle.fillers if bundle else _last_fillers(block, code[block])
                result[block] += (Bundle((wait,)) for wait in _spell(function, counts, written))
            if bundle:
                result[block].append(bundle)
    return result


def _last_fillers(block: Block, bundles: Sequence[Bundle]) -> list[Instruction]:
    last = max((bundle.instructions[-1].start for bundle in bundles), default=-1)
    return [instruction for instruction in block.instructions if instruction.start > last]


def _spell(
    function: Function, counts: Counts, written: Sequence[Instruction]
) -> Iterator[Instruction]:
    """The input's own lines, where it had the same wait in the same place."""
    left = dict(counts)
    for wait in written:
        if wait.counts and wait.counts.items() <= left.items():
            left = {name: count for name, count in left.items() if name not in wait.counts}
            yield wait
    for text, part in function.counters.spell(left):
        name = text.split()[0]
        yield Instruction(name, text, find_opcode(name).traits, counts=part)
