"""Code with loops, as a timing model sees it, and the stream of instructions that it runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ptosched.sched.instr import Instr, Order, Reg
from ptosched.sched.model import Model, SchedClass

ASSUMED_TRIPS = 8
# A loop is simulated until it has run about so many instructions; the rest is extrapolated.
_LOOP_SAMPLE = 600
_MAX_SOURCES = 4


class Stretch:
    """Instructions that run one after another, in an order that a schedule may change."""

    def __init__(self, instrs: Sequence[Instr]) -> None:
        self.instrs = instrs
        self.size = sum(instr.sched_class.slots > 0 for instr in instrs)


class Bind(NamedTuple):
    """Each target now stands for its source, as a loop's argument does for what was yielded."""

    targets: Sequence[Reg]
    sources: Sequence[Reg]


class Repeat:
    """`trips` is None where the count is not known, and `sampled` is how many are simulated.

    `share` gives this loop's trips from the unknown count: unrolling splits that between two.
    """

    def __init__(
        self,
        line: int,
        trips: int | None,
        body: "Flow",
        whole: bool = False,
        share: Callable[[int], int] = int,
    ) -> None:
        self.line, self.trips, self.body, self.share = line, trips, body, share
        self.count = share(ASSUMED_TRIPS) if trips is None else trips
        per_trip = size_of(body)
        self.sampled = min(
            self.count, self.count if whole else _LOOP_SAMPLE // (per_trip or _LOOP_SAMPLE) or 1
        )
        self.size = self.sampled * per_trip


Flow = Sequence[Stretch | Bind | Repeat]
Orders = Mapping[Stretch, Sequence[int]]


def size_of(flow: Flow) -> int:
    """How many instructions a simulation of it runs."""
    return sum(part.size for part in flow if not isinstance(part, Bind))


def weighted(flow: Flow, runs: int = 1) -> Iterator[tuple[Stretch | Repeat, int]]:
    """Each stretch and loop, with how often it is entered."""
    for part in flow:
        if not isinstance(part, Bind):
            yield part, runs
        if isinstance(part, Repeat):
            yield from weighted(part.body, runs * part.count)


def with_trips(flow: Flow, assumed: int) -> Flow:
    """The same flow, if each loop whose count is not known made so many trips."""
    parts = list(flow)
    for index, part in enumerate(parts):
        if isinstance(part, Repeat):
            trips = part.share(assumed) if part.trips is None else part.trips
            parts[index] = Repeat(part.line, trips, with_trips(part.body, assumed))
    return parts


class Stream:
    """A flow with its loops laid out. Instructions are numbered as the input would run them.

    One that costs nothing gets no number, and hands its sources on to its readers. A tied
    instruction is preceded by the copy that it may need; `copies` has their numbers.
    """

    def __init__(self, flow: Flow, model: Model) -> None:
        self.classes: list[SchedClass] = []
        self.sources: list[tuple[int, ...]] = []
        self.readers: list[list[tuple[int, int]]] = []
        """(reader, cycles from this one's start until the reader may start)"""
        self.renamed: list[bool] = []
        self.copies: set[int] = set()
        self.skipped: list[Repeat] = []
        """A loop for each time that it is entered and not run to its end."""
        self.runs: list[tuple[Stretch, int]] = []
        self.offsets: dict[Stretch, list[range]] = {}
        """For each node of a stretch, its numbers, counted from the start of a run."""
        self._copy = model.class_for("copy")
        self._renamed_set = model.out_of_order.renamed if model.out_of_order else ""
        self._producers: dict[Reg, tuple[int, ...]] = {}
        self._fence: int | None = None
        self._accesses: list[int] = []
        self._lay_out(flow)

    def sequence(self, orders: Orders) -> list[int]:
        """The instructions as they are dispatched. A stretch with no order keeps the input's."""
        patterns = {
            stretch: [n for node in orders.get(stretch, range(len(offsets))) for n in offsets[node]]
            for stretch, offsets in self.offsets.items()
        }
        return [first + offset for stretch, first in self.runs for offset in patterns[stretch]]

    def _lay_out(self, flow: Flow) -> None:
        for part in flow:
            if isinstance(part, Stretch):
                self._run(part)
            elif isinstance(part, Bind):
                producers = [self._producers.get(source, ()) for source in part.sources]
                self._producers.update(zip(part.targets, producers, strict=False))
            else:
                for _ in range(part.sampled):
                    self._lay_out(part.body)
                if part.sampled < part.count:
                    self.skipped.append(part)

    def _run(self, stretch: Stretch) -> None:
        first, producers = len(self.classes), self._producers
        self.runs.append((stretch, first))
        offsets = self.offsets[stretch] = []
        for instr in stretch.instrs:
            start = len(self.classes) - first
            sources = tuple({n: None for reg in instr.uses for n in producers.get(reg, ())})
            made = (
                self._issue(instr, sources) if instr.sched_class.slots else sources[-_MAX_SOURCES:]
            )
            for reg in instr.defs:
                producers[reg] = () if reg.kind == "updated-address" else made
            offsets.append(range(start, len(self.classes) - first))

    def _issue(self, instr: Instr, sources: tuple[int, ...]) -> tuple[int]:
        if instr.tied and self._copy.known and self._copy.slots:
            copy = self._add(self._copy, self._producers.get(instr.tied, ())[-1:], renamed=False)
            self.copies.add(copy)
            sources += (copy,)
        renamed = any(reg.pressure_set == self._renamed_set != "" for reg in instr.defs)
        number = self._add(instr.sched_class, sources, renamed)
        if instr.order is Order.FENCE or instr.accesses:
            self._keep_behind_fences(number, instr.order is Order.FENCE)
        return (number,)

    def _add(self, sched_class: SchedClass, sources: tuple[int, ...], renamed: bool) -> int:
        number = len(self.classes)
        for source in sources:
            self.readers[source].append((number, self.classes[source].delay_to(sched_class)))
        self.classes.append(sched_class)
        self.sources.append(sources)
        self.readers.append([])
        self.renamed.append(renamed)
        return number

    def _keep_behind_fences(self, number: int, is_fence: bool) -> None:
        """A fence waits for the accesses before it to end, and those after it wait for it."""
        earlier = [] if self._fence is None else [self._fence]
        if is_fence:
            earlier += self._accesses
            self._fence, self._accesses = number, []
        else:
            self._accesses.append(number)
        for other in earlier:
            self.readers[other].append((number, self.classes[other].latency))
