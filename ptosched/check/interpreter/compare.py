"""Runs two versions of a function on the same inputs, until every op of both has run.

Trip counts that are known only at run time take the values 0, 1, 2, 3 and some larger ones. A
function too long to run whole has its outer loops cut short, and a branch that no input takes is
forced; both happen alike in the two versions.
"""

from collections import Counter
from collections.abc import Container, Set
from dataclasses import dataclass

from ptosched.check.interpreter.core import Core, Inputs
from ptosched.check.interpreter.machine import CannotRunError, Limits, TooLongError
from ptosched.check.interpreter.run import Runnable
from ptosched.ir.ops import Block, Op
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.semantics import arithmetic
from ptosched.pto.semantics.control import loop_of

_BRANCHES, _LOOPS = ("scf.if", "scf.index_switch"), ("scf.for",)
_SAME_FOR_ALL = (1, 0, 2, 3, 7, 130)
_SIZES = (0, 0, 1, 1, 2, 3, 5, 9, 17, 63, 64, 65, 130)
_MIXED_RUNS = 2
_MOST_FORCED_RUNS = 40
_RUNS_OF_ONE_LENGTH = 2
_OPS_A_RUN = 4_000
_OPS_A_SHORT_RUN = 400_000
_SHORT_LOOPS = (9, 5, 3)


@dataclass(frozen=True)
class Difference:
    """Why two versions are not known to be the same. `op` is in the new one if `is_new`."""

    op: Op
    is_new: bool


@dataclass(frozen=True)
class OtherResult(Difference):
    """What the op stores or hands over is in one version only."""


@dataclass(frozen=True)
class Misplaced(Difference):
    problem: str


@dataclass(frozen=True)
class NotRun(Difference):
    """The op cannot be run, or no input that was tried reaches it."""


def describe(difference: Difference) -> str:
    name = f"'{difference.op.name}'"
    if isinstance(difference, Misplaced):
        return f"a tile of this {name} {difference.problem}"
    if isinstance(difference, NotRun):
        return f"the check could not run this {name}"
    if difference.op.name == "func.func":
        return "the function would leave other bytes behind"
    return f"this {name} would {'write other bytes' if difference.is_new else 'be lost'}"


class Reference:
    """The runs of the old version, which are kept for as many new ones as are compared with it."""

    def __init__(
        self, kernel: Kernel, function: Op, forces: bool = True, whole: Container[int] = ()
    ) -> None:
        """`forces` needs new versions that were rewritten from the old one's text. `whole` has
        the places of loops that a new version lacks, which may not be cut short."""
        self._forces, self._whole = forces, whole
        self._old = Runnable(kernel, function)
        self._runs: list[tuple[Inputs, Limits, Core]] = []
        self._limits = [Limits(_OPS_A_RUN), *(Limits(_OPS_A_RUN, n) for n in _SHORT_LOOPS)]
        self._limits.append(Limits(_OPS_A_SHORT_RUN, _SHORT_LOOPS[-1]))
        self._has_inputs = False
        self._has_vectors = any(kernel.module.facts(op).level == "vector" for op in function.walk())
        self._lengths: Counter[int] = Counter()
        self._obstacle: Op | None = None
        self._cover()

    def unreached(self) -> list[Op]:
        """The ops on memory that no run has reached. A pass that leaves them alone needs none."""
        return _unreached(self._old)

    def find_difference(self, kernel: Kernel, function: Op) -> Difference | None:
        if not self._runs:
            return NotRun(self._obstacle or self._old.function, is_new=False)
        new = Runnable(kernel, function)
        for inputs, limits, expected in self._runs:
            try:
                found = new.run(inputs, limits._replace(ops=4 * limits.ops))
            except CannotRunError as error:
                return NotRun(error.op, is_new=True)
            except TooLongError:
                return NotRun(function, is_new=True)
            if difference := _difference(expected, found):
                # A version with other branches cannot be forced along the same path.
                old_branches = _places(self._old.kernel, self._old.function, _BRANCHES)
                if limits.forced and old_branches != _places(kernel, function, _BRANCHES):
                    return NotRun(difference.op, difference.is_new)
                return difference
        unreached = self.unreached()
        return NotRun(unreached[0], is_new=False) if unreached else None

    def _cover(self) -> None:
        choices = [_same(number) for number in _SAME_FOR_ALL] + [*map(_mixed, range(_MIXED_RUNS))]
        for choose in choices:
            self._run(choose, {})
            if not self._has_inputs:
                break
        tried: set[Block] = set()
        for _ in range(_MOST_FORCED_RUNS if self._forces else 0):
            op = next((op for op in self.unreached() if op.block not in tried), None)
            if op is None:
                break
            tried.add(op.block)
            for with_loops in (False, True):
                if op in self.unreached():
                    self._run(_same(_SHORT_LOOPS[-1]), self._way_to(op, with_loops))

    def _way_to(self, op: Op, with_loops: bool) -> dict[int, int]:
        forced = {}
        for inner, outer in zip((op, *op.ancestors()), op.ancestors(), strict=False):
            loop = loop_of(outer)
            if outer.name in _BRANCHES:
                forced[self._old.machine.origin(outer)] = outer.blocks().index(inner.block)
            elif loop and with_loops and self._old.kernel.constants.trip_count(loop) is None:
                forced[self._old.machine.origin(outer)] = _SHORT_LOOPS[-1]
        return forced

    def _run(self, choose: Inputs, forced: dict[int, int]) -> None:
        def inputs(made: int, bits: int) -> int:
            self._has_inputs = True
            number = choose(made, bits)
            return number % 2 if bits == 1 else arithmetic.signed(number, bits)

        machine = self._old.machine
        for tried, limits in enumerate(self._limits):
            entered, limits = (
                set(machine.entered),
                limits._replace(forced=forced, whole=self._whole),
            )
            try:
                core = self._old.run(inputs, limits)
            except (TooLongError, CannotRunError) as error:
                machine.entered = entered
                if isinstance(error, CannotRunError):
                    self._obstacle = error.op
                    return
                continue
            self._lengths[machine.ops_run] += 1
            # Runs of one length differ only in their addresses, unless a vector's tail does.
            is_new = self._lengths[machine.ops_run] <= _RUNS_OF_ONE_LENGTH or self._has_vectors
            if is_new or machine.entered != entered:
                self._runs.append((inputs, limits, core))
            self._limits = self._limits[tried:]
            return


def find_difference(
    before: Kernel, old: Op, after: Kernel, new: Op, whole: Set[int] = frozenset()
) -> Difference | None:
    """None if the two wrote the same bytes in every run, and every op of the old one has run.

    `whole` has the places of loops whose later trips the new version relies on.
    """
    unrolled = _places(before, old, _LOOPS) - _places(after, new, _LOOPS)
    return Reference(before, old, whole=unrolled | whole).find_difference(after, new)


def _places(kernel: Kernel, function: Op, names: Container[str]) -> set[int]:
    origin = kernel.module.source.origin
    return {origin(op.name_start) for op in function.walk() if op.name in names}


def _same(number: int) -> Inputs:
    return lambda made, bits: number


def _mixed(seed: int) -> Inputs:
    return lambda made, bits: _SIZES[hash((seed, made)) % len(_SIZES)]


def _unreached(runnable: Runnable) -> list[Op]:
    kernel, entered = runnable.kernel, runnable.machine.entered
    dead: set[Block] = set()
    for op in runnable.function.walk():
        if op.block in dead or op.name in ("scf.if", "scf.for"):
            dead.update(op.blocks() if op.block in dead else _never_entered(kernel, op))
    ops = (
        op for op in runnable.function.walk() if op.block not in entered and op.block not in dead
    )
    return [op for op in ops if kernel.work(op).steps]


def _never_entered(kernel: Kernel, op: Op) -> list[Block]:
    numbers = [kernel.constants.constant(value) for value in op.operands[:2]]
    if None in numbers:
        return []
    if op.name == "scf.for":
        return op.blocks() if (numbers[0] or 0) >= (numbers[1] or 0) else []
    return op.blocks()[1:] if numbers[0] else op.blocks()[:1]


def _difference(expected: Core, found: Core) -> Difference | None:
    for misplacement, op in found.misplacements.items():
        if misplacement not in expected.misplacements:
            return Misplaced(op, is_new=True, problem=misplacement.problem)
    was, now = (Counter(made for made, _ in core.effects) for core in (expected, found))
    for made, op in found.effects:
        if now[made] > was[made] and not (op.name == "func.func" and len(was) > len(now)):
            return OtherResult(op, is_new=True)
    lost = (op for made, op in expected.effects if was[made] > now[made])
    return next((OtherResult(op, is_new=False) for op in lost), None)
