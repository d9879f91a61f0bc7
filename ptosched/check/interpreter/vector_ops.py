"""What vector ops do to registers and to memory."""

from collections.abc import Callable

from ptosched.check.interpreter import vectors
from ptosched.check.interpreter.any_op import AnyOp, Effect
from ptosched.check.interpreter.core import Core
from ptosched.check.interpreter.machine import CannotRunError, Values
from ptosched.check.interpreter.memory import fingerprint
from ptosched.ir.affine import Affine
from ptosched.pto.memory.lanes import (
    COUNTED_MASKS,
    MASK_LOGIC,
    PATTERN_MASKS,
    REGISTER_BYTES,
    pattern_lanes,
)
from ptosched.pto.memory.regions import MemoryRegion
from ptosched.pto.semantics.ops import access_of
from ptosched.pto.syntax import spelling


class VectorOp(AnyOp):
    def effect(self) -> Effect | None:
        """None for one that is only known by its operands and by the bytes that it touches."""
        op, facts, module = self.op, self.module.facts(self.op), self.module
        if op.name in COUNTED_MASKS or op.name in PATTERN_MASKS:
            return self._mask()
        if op.name in ("pto.vlds", "pto.vsts"):
            return self._access()
        if op.name in MASK_LOGIC and len(op.operands) == 3:
            return lambda core, values: values.update(
                (result, vectors.combined(op.name, *(values[value] for value in op.operands)))
                for result in op.results
            )
        if facts.view:
            return lambda core, values: values.__setitem__(op.results[0], values[op.operands[0]])
        types = [module.type_of(value) for value in (*op.operands, *op.results)]
        elements = [spelling.vector_element(text) for text in types]
        widths = [spelling.element_bytes(element) or 0 for element in elements if element]
        masks = [value for value in op.operands if spelling.is_mask(module.type_of(value))]
        if len(op.results) != 1 or not widths or not all(widths) or len(masks) > 1:
            return None
        if not (facts.lanes or op.name in ("pto.vdup", "pto.vbr")):
            return None
        sources = [value for value, element in zip(op.operands, elements, strict=False) if element]
        scalars = [value for value in op.operands if value not in sources and value not in masks]
        compute, is_mask = self._lanes(widths), spelling.is_mask(types[-1])

        def run(core: Core, values: Values) -> None:
            state = (core.registers[name] for _, name in facts.state)
            key = fingerprint(self.meaning, core.of(values[value] for value in scalars), *state)
            result = compute(key, [values[v] for v in sources], values[masks[0]] if masks else None)
            if is_mask:
                on = vectors.first_lanes(REGISTER_BYTES, widths[0])
                result = [byte if first else 0 for byte, first in zip(result, on, strict=True)]
            values[op.results[0]] = result

        return run

    def _lanes(self, widths: list[int]) -> Callable[..., vectors.Register]:
        op, width = self.op, max(widths)
        if op.name == "pto.vsel":
            return lambda key, sources, mask: vectors.selected(sources[0], sources[1], mask, width)
        if op.name == "pto.vcvt":
            part = self.module.attribute(op, "part") or ""
            pair = widths[0], widths[-1]
            return lambda key, sources, mask: vectors.converted(key, sources[0], mask, pair, part)
        if op.name == "pto.vdup" and len(widths) == 2:
            lane = slice(-width, None) if "HIGHEST" in self.module.header(op) else slice(width)
            lanes = REGISTER_BYTES // width
            return lambda key, sources, mask: vectors.masked(sources[0][lane] * lanes, mask, width)
        if self.module.facts(op).lanes == "across":
            return lambda key, sources, mask: vectors.opaque(
                fingerprint(
                    key, *(tuple(vectors.masked(s, mask, widths[0])) for s in sources), tuple(mask)
                )
            )
        return lambda key, sources, mask: vectors.lanewise(key, sources, mask, width)

    def _mask(self) -> Effect | None:
        op = self.op
        if op.name in PATTERN_MASKS:
            lanes = pattern_lanes(self.module.header(op), PATTERN_MASKS[op.name])
            if lanes is None:
                return None
            mask = vectors.first_lanes(lanes, PATTERN_MASKS[op.name])
            return lambda core, values: values.update(dict.fromkeys(op.results, mask))
        width = COUNTED_MASKS[op.name]

        def count(core: Core, values: Values) -> None:
            left = self.number(values, op.operands[0]) % 2**32
            rest = max(left - REGISTER_BYTES // width, 0)
            values.update(zip(op.results, (vectors.first_lanes(left, width), rest), strict=False))

        return count

    def _access(self) -> Effect | None:
        access = access_of(self.module, self.op)
        if access is None or not access.unit or spelling.is_volatile(self.module.header(self.op)):
            return None
        register = (access.stored or self.op.results)[:1]
        element = (
            spelling.element_bytes(spelling.vector_element(self.module.type_of(register[0])) or "")
            if register
            else None
        )
        load = None if access.stored else vectors.loader(access.dist)
        store = vectors.storer(access.dist, element) if access.mask and element else None
        unit = access.unit

        def run(core: Core, values: Values) -> None:
            place, step = values[access.pointer], self.number(values, access.offset) * unit
            if not isinstance(place, MemoryRegion) or place.axes is None:
                raise CannotRunError(self.op)
            memory, at = core.local(place.space, place.buffer), place.offset.constant
            if access.advanced:
                values[access.advanced] = place.moved(Affine(step))
            else:
                at += step
            if load:
                values[register[0]] = load(memory, at)
            elif store and access.mask:
                store(memory, at, values[register[0]], values[access.mask])

        return run if element and (load or store) else None
