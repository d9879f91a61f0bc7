"""Which two accesses must be ordered."""

import math
from collections import Counter
from collections.abc import Set
from functools import cache, partial
from typing import Literal, NamedTuple

from ptosched.check.sync.acceptance import is_accepted
from ptosched.check.sync.run.numbers import Atoms
from ptosched.check.sync.run.program import Program
from ptosched.check.sync.run.relations import could_meet
from ptosched.check.sync.run.trace import (
    Access,
    Footprint,
    Issue,
    Signalled,
    in_other_trips,
    shared_bytes,
)
from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.cores import declared_core
from ptosched.pto.pipes.signals import pipes_named

Kind = Literal["RAW", "WAR", "WAW", "RAR"]

_QUESTIONS_A_PAIR = 6
_QUESTIONS = 600
_FRACTAL_BYTES = 1024


class Touch(NamedTuple):
    issue: Issue
    access: Access


class Meeting(NamedTuple):
    """Bytes that two accesses share. If it is not sure, `bytes` may be None."""

    sure: bool
    bytes: tuple[int, int] | None


def kind_of(earlier: Access, later: Access) -> Kind:
    if earlier.writes:
        return "RAW" if later.reads else "WAW"
    return "WAR" if later.writes else "RAR"


class Rules:
    """`ordered` are earlier and later ops that other cores keep in order."""

    def __init__(self, program: Program, ordered: Set[tuple[Op, Op]] = frozenset()) -> None:
        self._ordered = ordered
        self._declared_core = cache(partial(declared_core, program.kernel.module))
        self.target = program.kernel.target(program.function)
        self.target_is_assumed = program.kernel.target_is_assumed(program.function)
        self.in_order = pipetable.in_order(self.target)
        self.accepts = cache(partial(is_accepted, program.kernel.module))
        self.mends = True
        self._asked: Counter[tuple[Op, Op]] = Counter()
        self._not_refuted: set[tuple[Op, Op]] = set()
        self._questions_left = _QUESTIONS + len(program.ops)

    def counts_as_mended(self, code: str, ops: list[Op]) -> bool:
        """A replay goes on as if a race had been mended, so that one missing flag is one error."""
        return self.mends and not any(self.accepts(code, op) for op in ops)

    def meeting(self, earlier: Touch, later: Touch, atoms: Atoms) -> Meeting | None:
        """What the two share in this run, or else whether other inputs could make them meet.

        The solver is asked about the first few runs of two ops, which stand for the rest.
        """
        met = meeting(earlier.access, later.access, atoms)
        pair = earlier.issue.step.op, later.issue.step.op
        if met is None or met.bytes or pair in self._not_refuted:
            return met
        if self._asked[pair] >= _QUESTIONS_A_PAIR:
            return None
        self._asked[pair] += 1
        self._questions_left -= 1
        regions = earlier.access.region, later.access.region
        facts = *earlier.issue.facts, *later.issue.facts
        if self._questions_left < 0 or could_meet(*regions, facts, atoms):
            self._not_refuted.add(pair)
            return met
        return None

    def next_run(self) -> None:
        """What was refuted on one path need not be on the next."""
        for pair, asked in self._asked.items():
            self._asked[pair] = min(asked, _QUESTIONS_A_PAIR - 1)

    def missing_pipe(self, event: Signalled) -> str | None:
        """One that the flag or barrier names, and that its core does not have."""
        core = event.core or self._declared_core(event.op)
        named = (pipe for pipe in pipes_named(event.signal) if pipe in pipetable.PIPES)
        return next((pipe for pipe in named if core and pipe not in pipetable.pipes_of(core)), None)

    def conflict(self, earlier: Touch, later: Touch) -> bool:
        """Whether two accesses of one core need ordering if they share bytes."""
        (first, a), (second, b) = earlier, later
        in_accumulator = a.footprint.memory[0] == "l0c"
        same_pipe = first.step.pipe == second.step.pipe
        if not (a.writes or b.writes or (in_accumulator and not same_pipe)):
            return False
        if (first.step.op, second.step.op) in self._ordered:
            return False
        if in_accumulator and first.work.unit_flag and second.work.unit_flag:
            return False
        if first.step.op is second.step.op and first.step.phase < second.step.phase:
            return in_other_trips(first.trip, second.trip) and not same_pipe
        return not (same_pipe and self._pipe_orders(earlier, later))

    def _pipe_orders(self, earlier: Touch, later: Touch) -> bool:
        (first, a), (second, b) = earlier, later
        waivers = {first.work.waiver, second.work.waiver}
        if first.step.pipe in self.in_order or "signal" in waivers:
            return True
        if waivers in ({"load"}, {"registers"}):
            return True
        if _runs_on(a.footprint, b.footprint) or _runs_on(b.footprint, a.footprint):
            return True
        if a.footprint.memory[0] == "fb" and a.writes and not b.writes:
            # As in pto-isa's device tests tmov_acc2vec and tpushpop_fixpipe, on the A5.
            return True
        if first.step.pipe == "M":
            return (_fractals(earlier) or 0) >= int(pipetable.table()["accumulation"]["fractals"])
        return first.step.pipe == "V" and _is_handed_over(earlier, later)


def is_unsettled(earlier: Touch, later: Touch) -> bool:
    """Whether the hardware may order the two, though nothing shows that it does."""
    on_m = earlier.issue.step.pipe == later.issue.step.pipe == "M"
    return earlier.issue.step.unsettled or (on_m and _fractals(earlier) is None)


def _fractals(product: Touch) -> int | None:
    """A product through pointers touches just the fractals that it computes."""
    touched = product.access.footprint
    if touched.allocation or touched.is_endless:
        return product.issue.work.fractals
    return (touched.end - touched.start) // _FRACTAL_BYTES


def _is_handed_over(earlier: Touch, later: Touch) -> bool:
    """Whether the later op reads just what the earlier one wrote, too much to catch up with."""
    (first, a), (second, b) = earlier, later
    return (
        a.writes
        and b.reads
        and a.footprint == b.footprint
        and a.operand in first.work.long_results
        and first.step.op.start < second.step.op.start
        and not in_other_trips(first.trip, second.trip)
    )


def _runs_on(low: Footprint, high: Footprint) -> bool:
    """Whether `low` reaches `high` only because nothing says where it ends."""
    return low.is_endless and low.start < high.start


def meeting(earlier: Access, later: Access, atoms: Atoms) -> Meeting | None:
    a, b = earlier.footprint, later.footprint
    if a.allocation and b.allocation and not _overlap(a.allocation, b.allocation):
        return None
    apart = Affine(0, a.terms).minus(Affine(0, b.terms)) if a.terms or b.terms else Affine()
    if shared := shared_bytes(a, b):
        sure_a, sure_b = a.surely(), b.surely()
        known = sure_a and sure_b and shared_bytes(sure_a, sure_b)
        doubtful = earlier.doubtful or later.doubtful or atoms.is_guessed(apart.terms)
        return Meeting(bool(known) and not doubtful, known or shared)
    return Meeting(False, None) if apart.terms and _could_meet(a, b, apart, atoms) else None


def _could_meet(a: Footprint, b: Footprint, apart: Affine, atoms: Atoms) -> bool:
    """With other inputs, which move `a` against `b` by `apart`."""
    now, reach = apart.bounds().low, atoms.range_of(apart.terms)
    if a.start + reach.low - now >= b.end or a.end + reach.high - now <= b.start:
        return a.elastic or b.elastic
    # Windows in different columns never meet, whatever their rows.
    strides = [stride for _, stride in (*a.rows, *b.rows)]
    pitch = math.gcd(*(factor for _, factor in apart.terms), *strides)
    ahead = (a.start - b.start) % pitch
    return ahead < b.length or ahead + a.length > pitch


def _overlap(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return a[0] < b[1] and b[0] < a[1]
