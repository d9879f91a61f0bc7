"""Keeps values in registers, and drops the loads and stores that are then of no use.

    store t[i] = %x
    %y = load t[i]             store y[i] = exp(%x)
    store y[i] = exp(%y)

Accesses are compared over all trips of the loops around them. What follows from that holds for
one loop's body, and for the joined bodies of several, each of which would have run to its end.
"""

from collections import Counter
from dataclasses import replace

from ptosched.passes.vector.fusion.nest import (
    Body,
    Load,
    Mask,
    Nest,
    Operand,
    Statement,
    Store,
    Substitution,
    Tail,
    accesses_in,
    covers,
    leaves_of,
    needs,
    overlap,
)
from ptosched.pto.memory.lanes import REGISTER_BYTES

_UNPACKED_BY = {"PK_B16": "UNPK_B8", "PK_B32": "UNPK_B16"}
_MOST_HOISTED = 8

Tally = Counter[str]
"""How often each kind of change was made."""


def forward(body: Body, after: Substitution, tally: Tally) -> list[Statement]:
    """`after` learns what stands for each load that has gone."""
    kept: list[Statement] = []
    for statement in map(after.statement, body):
        if isinstance(statement, Load) and (value := _known_value(statement, kept)) is not None:
            after.values[statement] = value
            is_repeat = isinstance(value, Load) and _is_same_load(value, statement)
            tally["merged" if is_repeat else "forwarded"] += 1
        else:
            kept.append(statement)
    return kept


def _known_value(load: Load, earlier: Body) -> Operand | None:
    for statement in reversed(earlier):
        if isinstance(statement, Load):
            if _is_same_load(statement, load):
                return statement
        elif isinstance(statement, Store):
            if overlap(statement, load):
                return statement.data if _reads_back(load, statement) else None
        elif any(isinstance(x, Store) and overlap(x, load) for x in statement.accesses):
            return None
    return None


def _is_same_load(first: Load, second: Load) -> bool:
    same = first.address.absolute == second.address.absolute and first.dist == second.dist
    keeps_odd_lanes = second.is_unpacked_only or not first.is_unpacked_only
    return (
        same and first.type == second.type and covers(first.used, second.used) and keeps_odd_lanes
    )


def _reads_back(load: Load, store: Store) -> bool:
    """Whether the stored register has, in every lane that is used, what the load would bring."""
    if load.address.absolute != store.address.absolute or load.type != store.type:
        return False
    is_whole = load.dist in ("-", "NORM")
    if store.is_one_element:
        return is_whole and covers(store.size, load.used)
    if not (isinstance(store.mask, Mask | Tail) and covers(store.lanes, load.used)):
        return False
    if store.size == REGISTER_BYTES:
        return is_whole
    return _UNPACKED_BY.get(store.dist) == load.dist and load.is_unpacked_only


def live_before(body: Body, live: int) -> int:
    """The bytes that are read before they are written, if `live` are those after the body."""
    for statement in reversed(body):
        if isinstance(statement, Load):
            live |= statement.footprint.may
        elif isinstance(statement, Store):
            live &= ~statement.overwrites
        elif not statement.is_distributable:
            for access in statement.accesses:
                live |= access.footprint.may if isinstance(access, Load) else 0
        else:
            live = live_before(statement.body, live)
    return live


def prune(body: Body, live: int, wanted: set[Operand], tally: Tally) -> list[Statement]:
    """Without what adds nothing to the `live` bytes or the `wanted` values, which it adds to."""
    kept: list[Statement] = []
    overwriting: list[Store] = []
    for statement in reversed(body):
        if isinstance(statement, Store):
            is_read = statement.footprint.may & live
            if not is_read or any(_replaces(later, statement) for later in overwriting):
                tally["dropped"] += 1
                continue
            if not statement.overwrites:
                overwriting.append(statement)
        elif isinstance(statement, Load):
            if statement not in wanted:
                continue
        elif statement.is_distributable:
            if statement.carried:
                wanted |= leaves_of(statement.yielded)
            statement = replace(statement, body=prune(statement.body, live, wanted, tally))
            has_stores = any(isinstance(access, Store) for access in statement.accesses)
            if not has_stores and wanted.isdisjoint(statement.results):
                continue
        loads = [access for access in accesses_in([statement]) if isinstance(access, Load)]
        overwriting = [s for s in overwriting if not any(overlap(s, load) for load in loads)]
        live = live_before([statement], live)
        wanted |= needs(statement)
        kept.append(statement)
    return kept[::-1]


def _replaces(later: Store, store: Store) -> bool:
    """For addresses or counts that only the run will tell."""
    same = later.address.absolute == store.address.absolute and later.dist == store.dist
    return same and isinstance(later.mask, Mask | Tail) and covers(later.lanes, store.lanes)


def hoist_loads(body: Body, tally: Tally) -> list[Statement]:
    """Those that bring the same bytes on every trip, as far as there may be registers for them."""
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Nest):
            inner = hoist_loads(statement.body, tally)
            fixed = [s for s in inner if isinstance(s, Load) and _is_invariant(s, statement)]
            fixed = fixed[:_MOST_HOISTED]
            tally["hoisted"] += len(fixed)
            result += fixed
            statement = replace(statement, body=[s for s in inner if s not in fixed])
        result.append(statement)
    return result


def _is_invariant(load: Load, nest: Nest) -> bool:
    """A loop with a run-time count may make no trip, and its addresses may then mean nothing."""
    if not isinstance(nest.trip.trips, int) or isinstance(load.used, Tail):
        return False
    if nest.index in dict(load.address.absolute.terms) | dict(load.address.offset.terms):
        return False
    return not any(isinstance(other, Store) and overlap(other, load) for other in nest.accesses)
