"""What ptoas will make of a scope's pure ops, which decides how many registers the scope needs.

On its way to code, ptoas hoists what a loop does not change and merges equal ops
(prepareVPTOForEmission in tools/ptoas/ptoas.cpp). Both make values live longer:

    scf.for %row ... {                      %m0, %left = pto.plt_b32 %c128
      %m0, %left = pto.plt_b32 %c128        %m1, %none = pto.plt_b32 %left
      pto.vsts ..., %m0                     scf.for %row ... {
      %m1, %none = pto.plt_b32 %left          pto.vsts ..., %m0
      pto.vsts ..., %m1                       pto.vsts ..., %m1
    }                                       }

The left needs one mask and the right two. The text made here is only measured, and never written.
"""

from collections import ChainMap, defaultdict
from collections.abc import Hashable

from ptosched.ir.ops import Block, Op, Value
from ptosched.ir.source import Source
from ptosched.passes.vector.describe import Describer
from ptosched.pto.memory.lanes import PATTERN_MASKS, REDUCTIONS, pattern_lanes
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.control import loop_of
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.rewriter import Rewriter

_DIVISIONS = ("divsi", "divui", "ceildivsi", "ceildivui")
_Available = ChainMap[Hashable, Op]


class Cleanup:
    def __init__(self, describer: Describer, scope: Op) -> None:
        self._describer, self._module, self._scope = describer, describer.module, scope
        self._hoisted: dict[Op, Op] = {}
        """Each op that leaves its loop, with the outermost loop that it will stand before."""
        self._merged: dict[Op, Op] = {}
        """Each op that goes, with the equal one that stays."""
        self._repeats_a_load = False
        for op in scope.walk():
            if loop := self._outermost_loop_left(op):
                self._hoisted[op] = loop
        self._before: defaultdict[Op, list[Op]] = defaultdict(list)
        for op, loop in self._hoisted.items():
            self._before[loop].append(op)
        for block in scope.blocks():
            self._merge(block, ChainMap())

    @property
    def changes_pressure(self) -> bool:
        """Whether a value that takes a register is hoisted or merged."""
        limited = self._describer.model.limits
        values = (value for op in (*self._hoisted, *self._merged) for value in op.results)
        return any(self._describer.reg(value).pressure_set in limited for value in values)

    @property
    def may_change_pressure(self) -> bool:
        """The same for any order of the regions: equal loads merge once no store parts them."""
        return self._repeats_a_load or self.changes_pressure

    def source(self) -> Source:
        rewriter = Rewriter(self._module)
        for op, kept in self._merged.items():
            rewriter.erase(op)
            for value, replacement in zip(op.results, kept.results, strict=True):
                rewriter.replace_uses(value, replacement)
        for op, loop in self._hoisted.items():
            if op not in self._merged:
                rewriter.before(loop).move(op)
                rewriter.rename_results(op, "_up")  # its name may be in use in another loop
        return rewriter.source()

    def _outermost_loop_left(self, op: Op) -> Op | None:
        if not self._may_run_early(op):
            return None
        left, loop = None, op.parent
        while loop and loop_of(loop) and not any(self._is_inside(v, loop) for v in op.operands):
            left, loop = loop, loop.parent
        return left

    def _may_run_early(self, op: Op) -> bool:
        if arithmetic.operation(op.name) in _DIVISIONS and op.operands:
            return (self._describer.integers.constant(op.operands[-1]) or 0) > 0
        return self._module.facts(op).pure and not op.regions

    def _is_inside(self, value: Value, loop: Op) -> bool:
        """Whether the value is still made in the loop, once its op has been hoisted."""
        maker = self._hoisted.get(value.op, value.op) if value.op else None
        holder = maker.parent if maker else value.block.parent
        return holder is not None and loop in (holder, *holder.ancestors())

    def _merge(self, block: Block, outer: _Available) -> None:
        """A pure op merges with one that comes first on every path; a load only in its block."""
        available = outer.new_child()
        loads_since_store: dict[Hashable, Op] = {}
        all_loads: set[Hashable] = set()
        for stays in (op for op in block.ops if op not in self._hoisted):
            for op in (*self._before.get(stays, ()), stays):
                facts = self._module.facts(op)
                if facts.pure and not op.regions:
                    self._merge_with_first(op, available)
                elif facts.memory == "read":
                    self._repeats_a_load |= self._key(op) in all_loads
                    all_loads.add(self._key(op))
                    self._merge_with_first(op, loads_since_store)
                else:
                    loads_since_store.clear()
            for inner in stays.blocks():
                self._merge(inner, ChainMap() if facts.isolated else available)

    def _merge_with_first(self, op: Op, seen: _Available | dict[Hashable, Op]) -> None:
        first = seen.setdefault(self._key(op), op)
        if first is not op:
            self._merged[op] = first

    def _key(self, op: Op) -> Hashable:
        operands = tuple(map(self._identity, op.operands))
        return op.name, "".join(self._module.shape(op).split()), len(op.results), operands

    def _identity(self, value: Value) -> Hashable:
        """ptoas folds arithmetic first, so constants are equal however they were reached."""
        written = self._module.type_of(value)
        is_integer = spelling.integer_bits(written)
        if is_integer and (number := self._describer.integers.constant(value)) is not None:
            return number, written
        kept = self._merged.get(value.op) if value.op else None
        return kept.results[value.index] if kept else value


def regrouped_reductions(describer: Describer, scope: Op) -> int:
    """The most reductions that ptoas would make into one, which rounds differently.

    It turns `(a + vcadd x) + vcadd y` into `vcadd (x + y) + a`, if the sums have one mask
    (VPTOCombineReductions.cpp). So no rewrite may bring reductions together in that way.
    """
    trees: dict[Op, tuple[int, int]] = {}
    """For each op at the root of such a tree: its reductions, and its other leaves."""
    for op in scope.walk():
        if op.name not in REDUCTIONS or len(op.operands) != 3:
            continue
        reductions = others = 0
        for source in (value.op for value in op.operands[:2]):
            if source and source.name in REDUCTIONS[op.name]:
                reductions += 1
            elif not source or source.name != op.name:
                others += 1
            elif source in trees and _mask_key(describer, source) == _mask_key(describer, op):
                reductions, others = reductions + trees[source][0], others + trees[source][1]
            else:
                break
        else:
            if others <= 1:
                trees[op] = reductions, others
    return max((count for count, _ in trees.values() if count > 1), default=0)


def _mask_key(describer: Describer, op: Op) -> Hashable:
    """The same for two ops whose masks ptoas may come to see as one."""
    module, maker = describer.module, op.operands[-1].op
    if maker is None:
        return op.operands[-1]
    if maker.name in PATTERN_MASKS:
        return maker.name, pattern_lanes(module.header(maker), PATTERN_MASKS[maker.name])
    return maker.name, "".join(module.shape(maker).split())
