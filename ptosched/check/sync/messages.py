"""The checker's findings as diagnostics."""

from collections.abc import Iterator
from typing import NamedTuple

from ptosched.check.sync import findings
from ptosched.check.sync.findings import (
    CrossCoreRace,
    ExchangeFault,
    Finding,
    Gap,
    Limit,
    MissingMemBar,
    NotifyOvertakes,
    Path,
    Race,
    SignalFault,
)
from ptosched.check.sync.happens_before import WINDOW
from ptosched.check.sync.hazards import Rules, is_unsettled, kind_of
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.trace import Decision, Exchanged, Trip
from ptosched.ir.diagnostics import Diagnostic, note
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory.runs import ENDLESS
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.exchanges import CoreFlag, FifoOp
from ptosched.pto.pipes.mem_bars import mem_bar_text
from ptosched.pto.pipes.pipetable import Route
from ptosched.pto.pipes.signals import FENCE_TEXT, Flag, Lock, barrier_text, flag_text
from ptosched.pto.syntax.module import Module

_SHOWN = 6
_TILE_WORDS = {
    "ub": "vec",
    "l1": "mat",
    "l0a": "left",
    "l0b": "right",
    "l0c": "acc",
    "l0a_mx": "left-scales",
    "l0b_mx": "right-scales",
}
_ORDER_CORES = "order the cores with a FIFO, or with pto.sync.set and pto.sync.wait"
_HANGS = findings.Starved, findings.Deadlock
_UNMATCHED_INPUTS = "the halves are steered by different values, which were taken to be equal"


class _Words(NamedTuple):
    message: str
    at_other: str = ""
    mend: str = ""


_SIGNAL_FAULTS: dict[type[SignalFault], _Words] = {
    findings.NeverSet: _Words(
        "{pipe} waits for ever here: nothing has set {flag}",
        "its last set was used up here",
        "put {set} before it on this path",
    ),
    findings.SetTwice: _Words(
        "{flag} is set again before it has been waited for",
        "it was set here",
        "put {wait} between the two, or use another id",
    ),
    findings.LeftSet: _Words(
        "{flag} is still set when the function returns", mend="put {wait} after it on this path"
    ),
    findings.IdOutOfRange: _Words("{flag} is out of range: ids go from 0 to {last}"),
    findings.NoSuchPipe: _Words("this core has no {missing} pipe, and naming it can hang the core"),
    findings.SetOnOtherCore: _Words(
        "{pipe} waits for ever here: {flag} is set on another core",
        "it is set here; a flag joins the pipes of one core",
        _ORDER_CORES,
    ),
    findings.UsedByLibrary: _Words(
        "{flag} is still set when a library op uses it", "this op uses it inside", "use another id"
    ),
    findings.NoBufferIds: _Words(
        "buffer ids exist only on a5, and nothing says that this function is for it"
    ),
    findings.TakenTwice: _Words(
        "{flag} is taken again before it has been released", "it was taken here"
    ),
    findings.NotTaken: _Words("{flag} is released without having been taken"),
    findings.LeftTaken: _Words("{flag} is still held when the function returns"),
}
_EXCHANGE_FAULTS: dict[type[ExchangeFault], _Words] = {
    findings.Starved: _Words(
        "{seat} waits for ever here: it needs {wanted} from {sender}, which gives {count} in all",
        "{sender} goes no further than this",
        "make both sides run equally often on this path, with the same id",
    ),
    findings.Deadlock: _Words(
        "deadlock between cores: {seat} waits here for {wanted} that comes only after another wait",
        "this is that wait, and what it needs comes only after the first",
        "have one side give before it waits, or give the FIFO more slots",
    ),
    findings.CounterOverflows: _Words(
        "cross-core id {id} can be set more than {count} times before {seat} takes the first set",
        "the first is taken here",
        "wait for a flag back from the other core",
    ),
    findings.CoreIdOutOfRange: _Words(
        "cross-core id {id} is out of range: ids go from 0 to {count}"
    ),
    findings.CoreIdTaken: _Words(
        "cross-core id {id} is in use already, and the two users would take each other's sets",
        "this uses it",
        "use another id",
    ),
    findings.TilesLeft: _Words(
        "{seat} never pops {count} of the tiles that are pushed; on A2 and A3 that can hang the "
        "producer at its exit"
    ),
    findings.FreeWithoutPop: _Words("this frees a slot, but none is held"),
    findings.UseAfterRelease: _Words(
        "'{name}' uses a FIFO's slot that is no longer its own",
        "the slot was given up here",
        "use it before that, or give the FIFO more local slots",
    ),
    findings.RingOverlaps: _Words(
        "'{name}' writes a tile that lies in the slots of a FIFO",
        "the FIFO is made here",
        "move the tile or the FIFO's buffer",
    ),
    findings.EndsDiffer: _Words(
        "the two ends of this FIFO differ in slot_num or slot_size", "the cube's end is made here"
    ),
}
_SOME_PATHS = "only some paths were followed: "
_LIMITS = {
    Limit.UNPLACED_TILES: "{count} tile(s) have no address yet, and were taken not to overlap",
    Limit.UNKNOWN_OP: "the pipes and accesses of {name} are not known",
    Limit.UNKNOWN_REGIONS: "the regions of {name} were taken to run once",
    Limit.UNKNOWN_POINTER: (
        "which buffer this pointer, made from an integer, points into is not known"
    ),
    Limit.NO_FINISHED_RUN: "no run reached the end of the function",
    Limit.UNKNOWN_LENGTHS: (
        "{count} op(s) touch an unknown length; on one pipe only starts were compared"
    ),
    Limit.WRONG_EXTRACT: (
        "this reads outside its matrix, as where ptoas has lowered a textract with an "
        "offset; it was checked as reading that matrix, which it will not do"
    ),
    Limit.UNREACHED_OPS: "no input that was tried reaches {count} op(s)",
    Limit.RUN_TIME_ADDRESSES: "{count} op(s) with run-time addresses were compared only in runs",
    Limit.SKIPPED_TRIPS: "the middle trips of long loops were not run",
    Limit.WINDOW: f"an access was compared with at most {WINDOW} unordered ones of a pipe",
    Limit.UNKNOWN_LANES: (
        "{count} access(es) in vector scopes touch unknown bytes, and may lack a mem_bar"
    ),
    Limit.HALF_A_KERNEL: "no other half was found, so the cores were not run together",
    Limit.UNPAIRED_FIFO: "which FIFO of the other core this one joins is not known",
    Limit.AMBIGUOUS_FLAG: (
        "unordered pipes share this cross-core id; its sets and waits were paired in issue order"
    ),
    Limit.CORES_CUT_SHORT: "between cores, the later trips of long loops were only counted",
    Limit.JUMPS: _SOME_PATHS + "it has blocks that jump",
    Limit.CALLEE_HAS_FLAGS: _SOME_PATHS + "a function that it calls has flags",
    Limit.RUN_TIME_IDS: _SOME_PATHS + "ids are computed at run time",
    Limit.MAYBE_SET: _SOME_PATHS + "only the conditions tell if this flag is clear",
    Limit.MAYBE_CLEAR: _SOME_PATHS + "only the conditions tell if this flag is set",
    Limit.MAYBE_LEFT_SET: _SOME_PATHS + "a flag is left set",
    Limit.PATHS_DIFFER: _SOME_PATHS + "its paths leave different flags set",
}


def gap_text(module: Module, gap: Gap) -> str:
    op = gap.op
    name = f"@{module.symbol(op)}" if op.name == "func.call" else f"'{op.name}'"
    return _LIMITS[gap.limit].format(count=gap.ops, name=name)


def memory_name(memory: tuple[str, Value | None]) -> str:
    """`vec` for the whole of a local memory, and a value's name for a buffer of its own."""
    space, buffer = memory
    return buffer.name if buffer else _TILE_WORDS.get(space, space)


class Messages:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._module = program.kernel.module
        self._rules = Rules(program)

    def diagnostic(self, finding: Finding) -> Diagnostic:
        if isinstance(finding, Race):
            message, notes = self._race(finding)
        elif isinstance(finding, ExchangeFault):
            message, notes = self._exchange(finding)
        elif isinstance(finding, findings.NeedlessMemBar):
            message, notes = "this mem_bar orders nothing that would be unordered without it", ()
        else:
            assert isinstance(finding, SignalFault)
            message, notes = self._flag(finding)
        place = self._module.locate(finding.op)
        return Diagnostic(
            "error" if finding.sure else "warning", place, message, notes, finding.code
        )

    def _race(self, race: Race) -> tuple[str, tuple[Diagnostic, ...]]:
        first, second = race.earlier.issue, race.later.issue
        message = self._race_message(race)
        place = self._module.locate(second.step.op)._replace(line_text="")
        trips = self._trips(first.trip) if race.path else ""
        earlier = note(
            self._module.locate(first.step.op), f"the earlier op{trips and ', in ' + trips}"
        )
        if race.path:
            path = self._path(race.path, second.trip)
        else:
            path = "the two are unordered on a path that no input that was tried takes"
        notes = [path, _doubt(race), f"to mend it, {self._race_mend(race)}"]
        return message, (earlier, *(note(place, text) for text in notes if text))

    def _race_message(self, race: Race) -> str:
        first, second = race.earlier.issue.step, race.later.issue.step
        kind, line = kind_of(race.earlier.access, race.later.access), self._module.line(first.op)
        doing = "reads" if kind in ("RAW", "RAR") else "writes"
        done = "reading" if kind in ("WAR", "RAR") else "writing"
        if isinstance(race, NotifyOvertakes):
            memory = memory_name(race.earlier.access.footprint.memory)
            return (
                f"'{second.op.name}' can overtake '{first.op.name}' on {first.pipe} at line "
                f"{line}, which may still be {done} {memory}"
            )
        what, places = "race", [f" on {first.pipe}", f" on {second.pipe}"]
        if isinstance(race, CrossCoreRace):
            what = "race between cores"
            places = [f"{pipe} of {seat}" for pipe, seat in zip(places, race.seats, strict=True)]
        elif isinstance(race, MissingMemBar):
            what, places = "race in a vector scope", ["", ""]
        return (
            f"{'' if race.sure else 'possible '}{kind} {what}: '{second.op.name}'{places[1]} "
            f"{doing} {_bytes(race)} while '{first.op.name}'{places[0]} at line {line} may still "
            f"be {done} them"
        )

    def _race_mend(self, race: Race) -> str:
        first, second = race.earlier.issue, race.later.issue
        route = first.step.pipe, second.step.pipe
        setter, waiter = self._outside_scopes(first.step.op), self._outside_scopes(second.step.op)
        before = f"before line {self._module.line(waiter)}"
        if isinstance(race, CrossCoreRace):
            return f"{_ORDER_CORES}: the set on {route[0]}, and the wait on {route[1]}"
        if isinstance(race, NotifyOvertakes):
            return f"put {FENCE_TEXT} {before}"
        if isinstance(race, MissingMemBar):
            return f"put {mem_bar_text('_'.join(race.ordering))} between the two"
        if route[0] == route[1]:
            return f"put {barrier_text(route[0])} {before}"
        number = self._free_id(route)
        setting, waiting = flag_text(True, route, number), flag_text(False, route, number)
        if (
            setter.block is waiter.block
            and setter.start < waiter.start
            and first.trip == second.trip
        ):
            last = self._module.source.line(setter.end - 1)
            return f"put {setting} after line {last} and {waiting} {before}"
        return f"put {setting} and then {waiting} {before}"

    def _outside_scopes(self, op: Op) -> Op:
        scopes = [outer for outer in op.ancestors() if self._module.facts(outer).vector_scope]
        return scopes[-1] if scopes else op

    def _free_id(self, route: Route) -> int:
        kernel = self._program.kernel
        signals = (kernel.signal(op) for op in self._program.ops)
        taken = {s.id for s in signals if isinstance(s, Flag) and s.route == route}
        own = (flag for op in self._program.ops for flag in kernel.work(op).own_flags)
        taken |= {flag.id for flag in own if flag.route == route}
        free = (n for n in pipetable.event_ids() if n not in taken | pipetable.avoided_ids(route))
        return next(free, 0)

    def _flag(self, fault: SignalFault) -> tuple[str, tuple[Diagnostic, ...]]:
        event, signal, said = fault.event, fault.event.signal, _SIGNAL_FAULTS[type(fault)]
        words = {"flag": f"buffer id {event.id}", "last": str(pipetable.buffer_ids()[-1])}
        if isinstance(signal, Flag):
            words = {
                "flag": f"event {event.id} of {signal.route[0]}->{signal.route[1]}",
                "pipe": signal.route[1],
                "last": str(pipetable.event_ids()[-1]),
                "set": flag_text(True, signal.route, event.id),
                "wait": flag_text(False, signal.route, event.id),
            }
        words["missing"] = self._rules.missing_pipe(event) or ""
        place = self._module.locate(event.op)._replace(line_text="")
        notes = []
        if fault.other:
            notes.append(note(self._module.locate(fault.other), said.at_other))
        path = self._path(fault.path, event.trip) if fault.path else ""
        if path and not isinstance(fault, findings.NoBufferIds):
            notes.append(note(place, path))
        if event.guessed:
            notes.append(note(place, "the id is not known before the run, so this is a guess"))
        if said.mend and not isinstance(signal, Lock):
            notes.append(note(place, f"to mend it, {said.mend.format(**words)}"))
        return said.message.format(**words), tuple(notes)

    def _exchange(self, fault: ExchangeFault) -> tuple[str, tuple[Diagnostic, ...]]:
        event, said = fault.event, _EXCHANGE_FAULTS[type(fault)]
        words = {
            "seat": fault.seat,
            "sender": fault.sender,
            "count": fault.count,
            "name": fault.op.name,
        }
        if isinstance(event, Exchanged):
            words |= {"id": event.id, "wanted": _wanted(event)}
        place = self._module.locate(fault.op)._replace(line_text="")
        texts = [
            self._path(fault.path, event.trip) if fault.path else "",
            "" if fault.sure or not isinstance(fault, _HANGS) else _UNMATCHED_INPUTS,
            said.mend and f"to mend it, {said.mend}",
        ]
        notes = [note(place, text) for text in texts if text]
        if fault.other:
            notes.insert(0, note(self._module.locate(fault.other), said.at_other.format(**words)))
        return said.message.format(**words), tuple(notes)

    def _path(self, path: Path, trip: Trip | None) -> str:
        inputs = [f"{value.name} = {number}" for value, number in path.inputs.items()]
        latest = {decision.op: decision for decision in path.decisions}
        decisions = [self._decision(decision) for decision in latest.values()]
        parts = [
            "with " + ", ".join(_some(inputs)) if inputs else "",
            ", ".join(_some(decisions[::-1])[::-1]),
            "this is in " + self._trips(trip) if trip else "",
        ]
        return "path: " + "; ".join(filter(None, parts)) if any(parts) else ""

    def _decision(self, decision: Decision) -> str:
        line, outcome = self._module.line(decision.op), decision.outcome
        if decision.op.name in ("scf.for", "scf.while"):
            return f"the loop at line {line} makes {outcome} {'trip' if outcome == 1 else 'trips'}"
        if decision.op.name == "scf.index_switch":
            return f"the switch at line {line} takes arm {outcome + 1}"
        return f"the condition at line {line} is {'false' if outcome else 'true'}"

    def _trips(self, trip: Trip | None) -> str:
        named = [
            f"trip {each.number + 1}{f' of {each.total}' if each.total else ''}"
            f" of the loop at line {self._module.line(each.loop)}"
            for each in _outwards(trip)
        ]
        return ", ".join(_some(named))


def _wanted(wait: Exchanged) -> str:
    if isinstance(wait.exchange, CoreFlag):
        return f"a set of id {wait.id}"
    if isinstance(wait.exchange, FifoOp):
        return "a free slot" if wait.exchange.produces else "a tile"
    return "a syncall"


def _outwards(trip: Trip | None) -> Iterator[Trip]:
    while trip:
        yield trip
        trip = trip.outer


def _some(items: list[str]) -> list[str]:
    return items if len(items) <= _SHOWN else [*items[:_SHOWN], "..."]


def _bytes(race: Race) -> str:
    memory = memory_name(race.later.access.footprint.memory)
    if race.bytes is None or max(map(abs, race.bytes)) >= ENDLESS or _is_floating(race):
        return f"bytes of {memory}"
    return f"bytes [{race.bytes[0]}, {race.bytes[1]}) of {memory}"


def _is_floating(race: Race) -> bool:
    """Whether the address is one that the run has made up."""
    return not race.sure and bool(race.later.access.footprint.terms)


def _doubt(race: Race) -> str:
    accesses = race.earlier.access, race.later.access
    if race.sure:
        return ""
    if isinstance(race, NotifyOvertakes):
        return "this matters if the peer then writes what is being read"
    if isinstance(race, MissingMemBar) and race.ordering == ("VST", "VST"):
        return "the back end may order two stores, but nothing in the kernel does"
    if isinstance(race, CrossCoreRace) and race.seats[0].kind == race.seats[1].kind:
        return "this is harmless if both vector cores write the same data"
    if race.later.issue.step.pipe == "M" and is_unsettled(race.earlier, race.later):
        return "only small products need the barrier, and the size of this one is not known"
    if race.earlier.issue.step.unsettled:
        return "the library ends that op on S and sets no flag; the hardware may order the two"
    if any(access.doubtful and access.operand is None for access in accesses):
        return "the library may keep scratch data there, though no operand names those bytes"
    if any(access.doubtful for access in accesses):
        return "one of the two may not touch these bytes at all"
    if any(access.footprint.certain != "all" for access in accesses):
        return "how many bytes one of the two touches is not known, so they may not meet"
    return "whether the two meet depends on addresses given at run time" if race.path else ""
