"""Orders the accesses of a nest, which the hardware does not do within a scope.

    store a; load a; store b; load b        store a; store b; mem_bar; load a; load b

Statements are sorted into phases as they are, so that few barriers do. passes/sync/mem_bars.py
places barriers in code that must stay in its order.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ptosched.passes.vector.fusion.nest import (
    Body,
    Conflict,
    Load,
    Nest,
    Statement,
    Store,
    accesses_in,
    conflicts,
    defines,
    leaves_of,
    needs,
)
from ptosched.pto.pipes.mem_bars import VECTOR, weakest_kinds


@dataclass(eq=False)
class Barrier:
    kind: str


@dataclass(eq=False)
class Looped:
    nest: Nest
    parts: Sequence["Part"]


Part = Load | Store | Looped | Barrier


def with_barriers(body: Body, in_loops: bool) -> list[Part]:
    """Fusion makes no need for one in a loop. `in_loops` is for an input that may have had some."""
    parts: list[Part] = []
    for waits, statements in _phases(body):
        parts += _barriers(waits)
        parts += [_part(statement, in_loops) for statement in statements]
    return parts


def walk(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield part
        if isinstance(part, Looped):
            yield from walk(part.parts)


def unordered(earlier: Statement, later: Statement) -> Iterator[Conflict]:
    """Conflicts that need a barrier. A store cannot pass a load that its data comes from."""
    for first, second in conflicts(accesses_in([earlier]), list(accesses_in([later]))):
        if not (isinstance(second, Store) and first in leaves_of([second.data])):
            yield first, second


def _part(statement: Statement, in_loops: bool) -> Part:
    if not isinstance(statement, Nest):
        return statement
    if not in_loops:
        return Looped(statement, [_part(inner, in_loops) for inner in statement.body])
    parts = with_barriers(statement.body, in_loops)
    carried = list(statement.carried_conflicts())
    waiting = {second for _, second in carried}
    first = next((n for n, part in enumerate(parts) if not waiting.isdisjoint(walk([part]))), 0)
    return Looped(statement, [*parts[:first], *_barriers(carried), *parts[first:]])


def _phases(body: Body) -> list[tuple[list[Conflict], list[Statement]]]:
    """Each with the conflicts that a barrier before it must order."""
    phase_of: dict[Statement, int] = {}
    waits: dict[int, list[Conflict]] = defaultdict(list)
    for statement in body:
        phase, needed, own = 0, needs(statement), list(accesses_in([statement]))
        found: list[Conflict] = []
        for earlier, its_phase in phase_of.items():
            shares_bytes = any(conflicts(accesses_in([earlier]), own))
            if shares_bytes and (pairs := list(unordered(earlier, statement))):
                found += pairs
                phase = max(phase, its_phase + 1)
            elif shares_bytes or any(value in needed for value in defines(earlier)):
                phase = max(phase, its_phase)
        phase_of[statement] = phase
        waits[phase] += found
    return [(waits[n], [s for s in body if phase_of[s] == n]) for n in sorted(waits)]


def _barriers(found: Iterable[Conflict]) -> list[Part]:
    def kind(access: Load | Store) -> str:
        load, store = VECTOR
        return load if isinstance(access, Load) else store

    orderings = [(kind(first), kind(second)) for first, second in found]
    return [Barrier(name) for name in weakest_kinds(orderings)]
