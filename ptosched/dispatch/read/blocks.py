"""A task's rows, sorted into its blocks. Block numbers are not recorded, and rows get lost."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ptosched.dispatch.machine import Machine, Slot
from ptosched.dispatch.read.capture import NO_KERNEL, Row
from ptosched.dispatch.read.deps import Declared

Block = list[Row | None]  # by active core; None where the row is lost


class Blocks(NamedTuple):
    mask: tuple[Slot, ...]
    kernels: tuple[int, ...]  # by active core
    recorded: list[Block]  # in the order in which they were sent
    wanted: int  # how many there should be


class Mismatch(Exception):
    """A row that the task, as deps.json declares it, cannot have written."""

    def __init__(self, row: Row, problem: str) -> None:
        self.row = row
        self.problem = problem


def arrange(rows: Sequence[Row], declared: Declared | None, machine: Machine) -> Blocks:
    rows = sorted(rows, key=lambda row: (row.start if row.sent is None else row.sent, row.core))
    kernels = declared.kernels if declared else None
    if kernels is None:
        kernels = _kernels_seen(rows, machine)
    mask = tuple(sorted(kernels))
    blocks: list[Block] = []
    of_cluster: defaultdict[int, list[Block]] = defaultdict(list)
    visits: Counter[int] = Counter()
    for row in rows:
        part = _part(row, mask, machine)
        if NO_KERNEL not in (row.kernel, kernels[mask[part]]) and declared and declared.kernels:
            _check_kernel(row, kernels[mask[part]])
        # The nth visits to the cores of one cluster make one MIX block.
        siblings = of_cluster[machine.cluster_of(row.core)]
        if len(mask) == 1 or visits[row.core] == len(siblings):
            blocks.append([None] * len(mask))
            siblings.append(blocks[-1])
        siblings[-1 if len(mask) == 1 else visits[row.core]][part] = row
        visits[row.core] += 1
    count = (declared and declared.blocks) or len(blocks) or 1
    if len(blocks) > count:
        raise Mismatch(rows[-1], f"ran {len(blocks)} blocks, but its block_num is {count}")
    return Blocks(mask, tuple(kernels[slot] for slot in mask), blocks, count if mask else 0)


def _kernels_seen(rows: Sequence[Row], machine: Machine) -> dict[Slot, int]:
    """Two AIVs that run one kernel cannot be told from two blocks, and count as two blocks."""
    by_slot = {machine.slot_of(row.core): row.kernel for row in rows}
    if Slot.AIC in by_slot or len(set(by_slot.values())) > 1:
        return by_slot
    return {Slot.AIV0: rows[0].kernel} if rows else {}


def _part(row: Row, mask: Sequence[Slot], machine: Machine) -> int:
    slot = machine.slot_of(row.core)
    if len(mask) == 1 and mask[0].core_type == row.core_type:
        return 0
    if slot not in mask:
        raise Mismatch(row, f"ran on an {slot.name}, but has no kernel for one")
    return mask.index(slot)


def _check_kernel(row: Row, declared: int) -> None:
    if row.kernel != declared:
        raise Mismatch(row, f"ran kernel {row.kernel}, but its kernel_ids say {declared}")
