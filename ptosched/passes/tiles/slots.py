"""How many slots each buffer of a loop rotates through, and which loads run a trip early.

    for i: tload -> %a; texp %a        for i: tload -> %a[i % 2]; texp %a[i % 2]

With a second slot, the load of the next trip need not wait for this one's reader. It then runs
ahead by itself, unless the scalar pipe, which issues it, is waiting. Only then must it move.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import geometric_mean

from ptosched.ir.ops import Op
from ptosched.passes.tiles.buffers import Buffer
from ptosched.passes.tiles.simulation import Schedule, Simulation, on_a_busy_chip

_USUAL_SLOTS = 2
# Each buffer of a small loop is tried with fewer slots, but only the largest of a long one.
_TRIED_STATEMENTS = 2_000
_FEWEST_TRIALS = 6
_NO_LOSS = 1.002
_WORTH_MORE_SLOTS = 1.005
_WORTH_PREFETCHING = 1.02

Slots = dict[Buffer, int]
Worth = dict[Buffer, float]
"""The cycles that each buffer's last slot saves."""


def ample_slots(simulation: Simulation, count: int) -> dict[Buffer, int]:
    return {b: min(count, simulation.trips(loop)) for b, loop in simulation.rotations.items()}


def choose_slots(simulation: Simulation, schedule: Schedule, most: int) -> tuple[Schedule, Worth]:
    """As if there were room for all: the fewest that lose nothing."""
    nests: dict[Op, list[Buffer]] = defaultdict(list)
    for buffer, loop in simulation.rotations.items():
        around = (loop.op, *loop.op.ancestors())
        nests[next(op for op in around if op.block is simulation.code.body)].append(buffer)
    usual, ample = ample_slots(simulation, min(most, _USUAL_SLOTS)), ample_slots(simulation, most)
    chosen, worth = replace(schedule, slots={}, prefetched=set()), Worth()
    for nest, buffers in nests.items():
        time = _timer(simulation, nest, schedule)
        slots, more = {b: usual[b] for b in buffers}, {b: ample[b] for b in buffers}
        best = time(slots)
        early = _prefetchable(simulation, buffers) if most > 1 else {}
        if early:
            time_if_early = _timer(simulation, nest, replace(schedule, prefetched=set(early)))
            if (cycles := time_if_early(slots)) * _WORTH_PREFETCHING < best:
                time, best = time_if_early, cycles
                chosen.prefetched.update(early)
        if more != slots and (cycles := time(more)) * _WORTH_MORE_SLOTS < best:
            slots, best = more, cycles
        trials = max(_FEWEST_TRIALS, _TRIED_STATEMENTS // len(simulation.code.touches[nest]))
        needed = {buffer for load, buffer in early.items() if load in chosen.prefetched}
        for buffer in sorted(buffers, key=lambda buffer: -buffer.size)[:trials]:
            while slots[buffer] > (_USUAL_SLOTS if buffer in needed else 1):
                cycles = time({**slots, buffer: slots[buffer] - 1})
                if cycles > _NO_LOSS * best:
                    worth[buffer] = cycles - best
                    break
                slots[buffer] -= 1
        chosen.slots.update({buffer: count for buffer, count in slots.items() if count > 1})
    return chosen, worth


def _timer(simulation: Simulation, nest: Op, schedule: Schedule) -> Callable[[Slots], float]:
    """The mean time: as it is, on a busy chip, and if no branch that can be skipped is taken."""
    visits = list(simulation.visits([nest], schedule, {}))
    cases = [visits, on_a_busy_chip(visits)]
    if any(visit.is_optional for visit in visits):
        # The flags of an arm that is skipped are still waited for.
        cases.append([v._replace(cycles=0) if v.is_optional else v for v in visits])
    return lambda slots: geometric_mean(1 + simulation.cycles(case, slots) for case in cases)


def _prefetchable(simulation: Simulation, buffers: list[Buffer]) -> dict[Op, Buffer]:
    """The loads that start these buffers' lives, in loops whose scalar pipe waits for a tile."""
    code, found = simulation.code, {}
    for buffer in buffers:
        loop, load = simulation.rotations[buffer], buffer.touches[0].op
        stalls = any(touch.pipe == "S" for touch in code.touches[loop.op])
        if not stalls or load.name != "pto.tload" or load.block is not loop.body:
            continue
        anchor = code.anchor(buffer.touches[0].operand)
        if loop.op in code.fences or not anchor or anchor.op.name != "pto.alloc_tile":
            continue
        if code.computation_of(load, loop, loop.counter) is None or code.reshaped_operands(load):
            continue
        carried = code.conflict_in_global_memory(loop.op, load, loop)
        if not (carried or code.conflict_in_global_memory(loop.op, load)):
            found[load] = buffer
    return found
