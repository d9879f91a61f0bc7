"""Pairs the cube and vector halves of a mixed kernel, in each form that they are written in.

Source: PTOAS, docs/designs/ptoas-tpush-tpop-design.md and vpto-section-sugar.md.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from ptosched.ir.ops import Op, Value
from ptosched.pto.pipes import fifos
from ptosched.pto.pipes.cores import declared_core
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.pipetable import CORES, Core


class MixedKernel(NamedTuple):
    """The function that each kind of core starts in. With sections or calls, it is one for both."""

    cube: Op
    vector: Op

    def half(self, core: Core) -> Op:
        return self.cube if core == "cube" else self.vector


def mixed_kernel(kernel: Kernel, function: Op) -> MixedKernel | None:
    """None for a function that runs alone, and for half a kernel."""
    if kernel.is_mixed(function):
        cores = set(map(kernel.core_of, function.walk()))
        return MixedKernel(function, function) if cores >= set(CORES) else None
    return _pairs(kernel).get(function)


@lru_cache(maxsize=1)
def _pairs(kernel: Kernel) -> dict[Op, MixedKernel]:
    launched = (
        function for function in kernel.module.all_functions if function not in kernel.called
    )
    kinds = {
        function: _kind(kernel, function) for function in launched if not kernel.is_mixed(function)
    }
    cubes, vectors = ([function for function in kinds if kinds[function] == core] for core in CORES)
    if not (cubes and vectors):
        return {}
    clues: list[Callable[[Op], Hashable]] = [_peers(kernel).__getitem__]
    clues += [partial(clue, kernel) for clue in (_stem, _lowered_fifos, _exchanges)]
    return {half: MixedKernel(*pair) for pair in _matched(cubes, vectors, clues) for half in pair}


def shared_arguments(kernel: Kernel, mixed: MixedKernel) -> dict[Value, Value]:
    """For each argument of the vector half, the cube half's that the host passes alike."""
    cube, vector = (function.blocks()[0].arguments for function in mixed)
    type_of = kernel.module.type_of
    same_types = list(map(type_of, cube)) == list(map(type_of, vector))
    if same_types and {value.name for value in cube} != {value.name for value in vector}:
        return dict(zip(vector, cube, strict=True))
    named = {(value.name, type_of(value)): value for value in cube}
    keys = {value: (value.name, type_of(value)) for value in vector}
    return {value: named[key] for value, key in keys.items() if key in named}


def paired_fifos(kernel: Kernel, cube: list[Op], vector: list[Op], consumer: Core) -> dict[Op, Op]:
    """Of the ops that make FIFOs in each half: the cube's end for each end in the vector half."""
    module = kernel.module

    def carrying(makers: list[Op]) -> list[Op]:
        masks = {op: fifos.integer_attribute(module, op, "dir_mask") or 0 for op in makers}
        return [op for op, mask in masks.items() if mask & fifos.direction_bit(consumer)]

    def buffer_name(maker: Op) -> Hashable:
        space = "ub" if consumer == "vector" else "l1"
        starts = (ring.start.op for ring in fifos.rings_of(module, maker) if ring.space == space)
        return next((module.attribute(op, "name") for op in starts if op), None)

    clues: list[Callable[[Op], Hashable]] = [
        partial(fifos.flag_ids, module),
        buffer_name,
        lambda maker: module.attribute(maker, "id"),
        lambda maker: True,  # one is left on each side
    ]
    return {ours: theirs for theirs, ours in _matched(carrying(cube), carrying(vector), clues)}


def _matched(
    left: list[Op], right: list[Op], clues: Sequence[Callable[[Op], Hashable]]
) -> Iterator[tuple[Op, Op]]:
    """Two ops match where they alone have one answer to a clue. The surest clue comes first."""
    for clue in clues:
        groups: dict[Hashable, tuple[list[Op], list[Op]]] = defaultdict(lambda: ([], []))
        for side, ops in enumerate((left, right)):
            for op in ops:
                groups[clue(op)][side].append(op)
        pairs = [
            (a[0], b[0]) for answer, (a, b) in groups.items() if answer and len(a) == len(b) == 1
        ]
        yield from pairs
        matched = {op for pair in pairs for op in pair}
        left, right = ([op for op in ops if op not in matched] for ops in (left, right))


def _kind(kernel: Kernel, function: Op) -> Core | None:
    if declared := declared_core(kernel.module, function):
        return declared
    cores = {core for op in function.walk() if (core := kernel.core_of(op))}
    return cores.pop() if len(cores) == 1 else None


def _peers(kernel: Kernel) -> dict[Op, Hashable]:
    """For each function, its name and those of the functions that it shares buffers with."""
    module, linked = kernel.module, defaultdict[str, set[str]](set)
    for importer in module.all_functions:
        for op in importer.walk():
            if op.name == "pto.import_reserved_buffer":
                link = module.symbol(importer), module.symbol(op)
                for name in link:
                    linked[name].update(link)
    return {
        function: frozenset(linked[module.symbol(function)]) for function in module.all_functions
    }


def _stem(kernel: Kernel, function: Op) -> Hashable:
    """Nested modules give both halves one name, and PyPTO calls them X_aic and X_aiv."""
    return kernel.module.symbol(function).removesuffix("_aic").removesuffix("_aiv")


def _lowered_fifos(kernel: Kernel, function: Op) -> Hashable:
    keys = "flag_base", "dir_mask", "slot_size", "slot_num"
    makers = (op for op in function.walk() if op.name in fifos.RINGS)
    return frozenset(tuple(kernel.module.attribute(op, key) for key in keys) for op in makers)


def _exchanges(kernel: Kernel, function: Op) -> Hashable:
    """The last resort: only one function of each kind talks to another core at all."""
    return any(map(kernel.exchange, function.walk()))
