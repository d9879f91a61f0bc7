"""What one op does on which pipes, by the entries of pipes.toml."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ptosched.ir.affine import Affine
from ptosched.ir.ops import Op, Value
from ptosched.pto.memory import copies, cube, lanes
from ptosched.pto.memory.regions import (
    SCATTERED,
    UNKNOWN_LENGTH,
    Extent,
    MemoryRegion,
    Numbers,
    Use,
)
from ptosched.pto.pipes import pipetable
from ptosched.pto.pipes.forms import CONDITIONS, Form
from ptosched.pto.pipes.pipetable import ALL, Match, Route, Rule, StepRule, Target
from ptosched.pto.semantics.constants import Constants
from ptosched.pto.semantics.ops import access_of
from ptosched.pto.syntax import spelling

_LETTER_OF_MEMORY = {"read": "r", "write": "w", "any": "s"}


class Step(NamedTuple):
    """An op's work on one pipe. An op that nothing describes has one step, on ALL."""

    op: Op
    phase: int
    pipe: str
    uses: tuple[Use, ...]
    before: tuple[Route, ...] = ()
    after: tuple[Route, ...] = ()
    """Flags that the op itself sets and waits for around this step, which order other ops too."""
    unsettled: bool = False
    """The hardware may order this step with later ops, though nothing says that it does."""


class OwnFlag(NamedTuple):
    route: Route
    id: int
    sure: bool


class Work(NamedTuple):
    steps: tuple[Step, ...] = ()
    own_flags: tuple[OwnFlag, ...] = ()
    loop_registers: str = ""
    waiver: str = ""
    """A rule's, or "registers" for vector code, which only `mem_bar` orders with its like."""
    unit_flag: bool = False
    """The hardware orders this op's use of the accumulator with the next one's that says so too."""
    long_results: tuple[Value, ...] = ()
    """Those that a V op can read with no barrier, as it cannot catch up with this one."""
    fractals: int | None = None
    """Of a product of tiles whose valid shapes are known: the 16 x 16 blocks that it computes."""

    @property
    def staging_tiles(self) -> set[Value | None]:
        """Those that a copy goes through: a step on MTE2 fills them, and the next empties them."""
        if [step.pipe for step in self.steps] != ["MTE2", "MTE3"]:
            return set()
        return {u.operand for u in self.steps[0].uses if u.space != "gm" and not u.reads}


NO_WORK = Work()


def unknown_work(op: Op) -> Work:
    return Work((Step(op, 0, ALL, ()),))


def work_of(form: Form, target: Target) -> Work:
    op, module = form.op, form.constants.module
    known, candidates = module.facts(op), pipetable.rules().get(op.name, [])
    if not candidates and known.memory:
        step = StepRule("V" if known.level else "S", _LETTER_OF_MEMORY[known.memory])
        is_contiguous = known.footprint and known.level == "vector"
        candidates = [Rule(Match(), "", [step], "vector" if is_contiguous else "scattered")]
    for rule in candidates:
        fits = _fits(rule.match, form, target)
        if fits is not False:
            return _apply(rule, form, target, sure=bool(fits))
    return unknown_work(op)


def _fits(match: Match, form: Form, target: Target) -> bool | None:
    """None where only the run can tell."""
    spaces = [form.handle(values[0]).space if values else "" for values in (form.ins, form.outs)]
    if (
        match.target not in ("", target)
        or match.from_space not in ("", spaces[0])
        or match.to_space not in ("", spaces[1])
        or match.operands not in (0, len(form.ins) + len(form.outs))
    ):
        return False
    return CONDITIONS[match.when](form) if match.when else True


def _apply(rule: Rule, form: Form, target: Target, sure: bool) -> Work:
    """Of a rule that may not fit, the first step is what the op does either way."""
    op, module = form.op, form.constants.module
    own_flags, before, after = _library_flags(form, target)
    steps: list[Step] = []
    for phase, step in enumerate(rule.steps):
        uses = list(_uses(rule, step, form))
        if phase and not sure:
            uses = [use._replace(doubtful=True) for use in uses]
        pipe = "V" if step.pipe == "S" and _in_vector_code(form) else step.pipe
        if phase:
            before = [(steps[-1].pipe, pipe)] if step.waits and sure else []
        steps.append(Step(op, phase, pipe, tuple(uses), tuple(before), (), step.unsettled))
    if steps:
        steps[-1] = steps[-1]._replace(after=tuple(after))
    in_registers = module.facts(op).level in ("vector", "vmi")
    return Work(
        tuple(steps),
        tuple(own_flags),
        rule.loop_registers,
        "registers" if in_registers else rule.waiver,
        cube.uses_unit_flag(form.constants, op),
        tuple(tile for tile in form.outs if _is_long(form, tile)),
        _fractals(form) if steps and steps[0].pipe == "M" else None,
    )


def _library_flags(form: Form, target: Target) -> tuple[list[OwnFlag], list[Route], list[Route]]:
    """All of them, and those that surely come before and after the op's work."""
    own: list[OwnFlag] = []
    before: list[Route] = []
    after: list[Route] = []
    for rule in pipetable.flag_rules().get(form.op.name, ()):
        fits = _fits(rule.match, form, target)
        if fits is False:
            continue
        routes = map(pipetable.route_of, (*rule.before, *rule.inside, *rule.after))
        own += [OwnFlag(route, 0, bool(fits)) for route in routes]
        for route in map(pipetable.route_of, rule.per_tile):
            own += [OwnFlag(route, number, True) for number in range(len(_local(form)))]
        if fits:
            before += map(pipetable.route_of, rule.before)
            after += map(pipetable.route_of, rule.after)
    return own, before, after


def _local(form: Form) -> list[Value]:
    return [value for value in form.ins if form.handle(value).space != "gm"]


def _in_vector_code(form: Form) -> bool:
    return any(
        form.constants.module.facts(outer).vector_scope or outer.name == "pto.section.simt"
        for outer in form.op.ancestors()
    )


def _is_long(form: Form, tile: Value) -> bool:
    handle, least = form.handle(tile), pipetable.table()["hand_over"]
    valid = form.valid_shape(tile)
    if handle.space != "ub" or len(valid) != 2 or not (handle.element and valid[0] and valid[1]):
        return False
    outer, inner = (1, 0) if handle.by_column else (0, 1)
    is_contiguous = valid[inner] == handle.shape[inner] or valid[outer] == 1
    repeats = -(-valid[0] * valid[1] * handle.element // least["bytes_per_repeat"])
    return is_contiguous and bool(repeats >= least["repeats"])


def _fractals(form: Form) -> int | None:
    shapes = {form.handle(tile).space: form.valid_shape(tile) for tile in form.ins}
    left, right = shapes.get("l0a", ()), shapes.get("l0b", ())
    if len(left) != 2 or len(right) != 2 or left[0] is None or right[1] is None:
        return None
    return (left[0] // cube.FRACTAL_ROWS) * (right[1] // cube.FRACTAL_ROWS)


def _lettered(values: Sequence[Value], letters: str) -> list[tuple[Value, str]]:
    return [(value, letters[min(n, len(letters) - 1)]) for n, value in enumerate(values)]


def lettered_uses(value: Value, space: str, letter: str, extent: Extent | None) -> Iterator[Use]:
    if letter != "-":
        yield Use(value, space, writes=letter in "wxt", reads=letter in "rxs", extent=extent)
    if letter == "s":
        yield Use(value, space, writes=True, reads=False, doubtful=True, extent=extent)


def _uses(rule: Rule, step: StepRule, form: Form) -> Iterator[Use]:
    tiles = _local(form) if step.tiles else []
    plain = [value for value in form.ins if value not in tiles]
    lettered = _lettered(plain, step.ins) + _lettered(form.outs, step.outs)
    for position, (value, letter) in enumerate(lettered + _lettered(tiles, step.tiles)):
        handle, extent = form.handle(value), None
        if handle.kind == "pointer":
            extent = _EXTENTS[rule.extent](form.constants, form.op, position)
        space = handle.space + "_mx" if rule.extent == "scale_load" and position else handle.space
        for use in lettered_uses(value, space, letter, extent):
            yield from _at_bound_operands(form, use) if handle.space.endswith("_mx") else [use]
    yield from _unnamed_uses(rule, form)


def _unnamed_uses(rule: Rule, form: Form) -> Iterator[Use]:
    """What the op touches beyond what its operands name."""
    constants, op = form.constants, form.op
    if rule.hidden_scratch:
        yield Use(None, "ub", writes=True, reads=False, doubtful=True, extent=_HIDDEN_SCRATCH)
    elif rule.extent == "bursts" and len(form.ins) == 2 and copies.is_padded(constants, op):
        padded = copies.bursts(constants, op, 1, padded=True)
        yield Use(form.ins[1], "ub", writes=True, reads=False, doubtful=True, extent=padded)
    elif rule.extent == "product" and "_mx" in op.name:
        for position, value in enumerate(form.ins[:2]):
            scales = cube.product(constants, op, position, scales=True)
            yield Use(value, form.handle(value).space + "_mx", False, True, extent=scales)
    elif rule.extent == "write_back" and cube.register_write(op, "pto.set_fpc"):
        yield Use(None, "fb", writes=False, reads=True, doubtful=True)


def _at_bound_operands(form: Form, use: Use) -> Iterator[Use]:
    """`tget_scale_addr` moves a scale tile to beside an operand, whatever its own address."""
    assert use.operand
    bindings = [
        user
        for user in use.operand.users
        if user.name == "pto.tget_scale_addr" and user.operands[1:] == [use.operand]
    ]
    earlier = [op for op in bindings if op.start < form.op.start]
    if earlier and earlier[-1].block is form.op.block:
        bindings = earlier[-1:]
    handle = form.handle(use.operand)
    rows, columns = handle.shape if len(handle.shape) == 2 else (None, None)
    size = Affine(rows * columns) if rows and columns else None
    extent = cube.scales_of(Extent(lambda place, numbers: place.rows(size)))
    owners = dict.fromkeys(op.operands[0] for op in bindings)
    for owner in owners:
        doubtful = use.doubtful or len(owners) > 1
        yield use._replace(operand=owner, extent=extent, doubtful=doubtful)
    if not owners:
        yield use


def _hidden_scratch(place: MemoryRegion, numbers: Numbers) -> MemoryRegion:
    scratch = pipetable.table()["hidden_scratch"]
    return place.moved(Affine(scratch["address"])).rows(Affine(scratch["bytes"]))


def _element(constants: Constants, op: Op, position: int) -> Extent:
    access = access_of(constants.module, op)
    if access is None or not spelling.is_flat(constants.module.type_of(access.pointer)):
        return SCATTERED
    offset = access.offset

    def locate(place: MemoryRegion, numbers: Numbers) -> MemoryRegion:
        return place.moved(numbers.number(offset).times(place.element)).rows(Affine(place.element))

    return Extent(locate, [offset])


_HIDDEN_SCRATCH = Extent(_hidden_scratch)
_EXTENTS: dict[str, Callable[[Constants, Op, int], Extent]] = {
    "": lambda constants, op, position: UNKNOWN_LENGTH,
    "scattered": lambda constants, op, position: SCATTERED,
    "element": _element,
    "vector": lambda constants, op, position: lanes.vector_access(constants.module, op),
    "bursts": copies.bursts,
    "fill": cube.fill,
    "fractal_load": cube.fractal_load,
    "operand_load": cube.operand_load,
    "product": cube.product,
    "scale_load": cube.scale_load,
    "write_back": cube.write_back,
}
