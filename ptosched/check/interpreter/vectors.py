"""Vector registers and masks, lane by lane.

Both are lists with an entry for each of the 256 bytes of a register. A mask's entry is 0 or 1, or
the fingerprint of a comparison; a lane is on if its first entry is. Source: PTOAS,
docs/isa/micro-isa/, pages 03 to 11.
"""

import re
from collections.abc import Callable, Sequence
from itertools import repeat

from ptosched.check.interpreter.memory import LocalMemory, fingerprint, of_text
from ptosched.pto.memory.lanes import MASK_LOGIC, REGISTER_BYTES

Register = list[int]

ZERO = 0
_SPREAD = 1 << 20
_PARTS = {"EVEN": 0, "ODD": 1, "P0": 0, "P1": 1, "P2": 2, "P3": 3}
_SIZED = re.compile(r"(BRC|UNPK|US|1PT|PK|PK4|NORM)(?:_B(\d+))?")


def opaque(made: int) -> Register:
    return list(range(made, made + REGISTER_BYTES))


def first_lanes(count: int, lane_bytes: int) -> Register:
    mask = [0] * REGISTER_BYTES
    count = max(0, min(count, REGISTER_BYTES // lane_bytes))
    mask[: count * lane_bytes : lane_bytes] = [1] * count
    return mask


def combined(name: str, left: Register, right: Register, gate: Register) -> Register:
    """A `pand`, a `por` or a `pxor`. Lanes that the gate has off are off."""
    logic = MASK_LOGIC[name]
    return [
        logic(a, b) & on if {a, b, on} <= {0, 1} else on and fingerprint(of_text(name), a, b, on)
        for a, b, on in zip(left, right, gate, strict=True)
    ]


def lanewise(key: int, sources: Sequence[Register], mask: Register | None, width: int) -> Register:
    """Each lane of `width` bytes is made from that lane of the sources. One that is off is zero."""
    columns = [source[byte::width] for source in sources for byte in range(width)]
    switches = [mask[byte::width] for byte in range(width)] if mask else []
    made = list(
        map(hash, zip(repeat(key, REGISTER_BYTES // width), *switches, *columns, strict=True))
    )
    result = [ZERO] * REGISTER_BYTES
    for byte in range(width):
        result[byte::width] = [lane + byte * _SPREAD for lane in made]
    return masked(result, mask, width) if mask else result


def masked(source: Register, mask: Register, width: int) -> Register:
    if all(mask[::width]):
        return source
    result = list(source)
    for start in range(0, REGISTER_BYTES, width):
        if not any(mask[start : start + width]):
            result[start : start + width] = [ZERO] * width
    return result


def converted(
    key: int, source: Register, mask: Register, widths: tuple[int, int], part: str
) -> Register:
    """Of a wide lane, the narrow side of a conversion is only the part that is named."""
    width, narrow = max(widths), min(widths)
    kept = (
        range(_PARTS[part] * narrow, (_PARTS[part] + 1) * narrow)
        if part in _PARTS
        else range(width)
    )

    def only_that_part(register: Register) -> Register:
        register = list(register)
        for byte in range(width):
            if byte not in kept:
                register[byte::width] = [ZERO] * (REGISTER_BYTES // width)
        return register

    if widths[0] < widths[1]:
        return lanewise(key, [only_that_part(source)], only_that_part(mask), width)
    return only_that_part(lanewise(key, [source], mask, width))


def selected(first: Register, second: Register, mask: Register, width: int) -> Register:
    result: Register = []
    for start in range(0, REGISTER_BYTES, width):
        switch, a, b = mask[start], first[start : start + width], second[start : start + width]
        if switch in (0, 1):
            result += a if switch else b
        else:
            result += [fingerprint(switch, *pair) for pair in zip(a, b, strict=True)]
    return result


def loader(dist: str) -> Callable[[LocalMemory, int], Register] | None:
    """None for a distribution that is not followed byte by byte."""
    kind, size = _kind_and_size(dist)
    if dist == "UNPK4":
        return lambda memory, at: _spaced(memory.load(at, at + REGISTER_BYTES // 4), 1, 4)
    if kind == "NORM":
        return lambda memory, at: memory.load(at, at + REGISTER_BYTES)
    if kind == "BRC" and size:
        return lambda memory, at: memory.load(at, at + size) * (REGISTER_BYTES // size)
    if kind == "UNPK" and size:
        return lambda memory, at: _spaced(memory.load(at, at + REGISTER_BYTES // 2), size, 2 * size)
    return None


def storer(
    dist: str, element: int
) -> Callable[[LocalMemory, int, Register, Register], None] | None:
    kind, size = _kind_and_size(dist)
    width = size or element
    kept = {"NORM": width, "1PT": width, "PK": width // 2, "PK4": width // 4}.get(kind)
    if not kept:
        return None

    def store(memory: LocalMemory, at: int, data: Register, mask: Register) -> None:
        switches = [1] if kind == "1PT" else mask[::width]
        packed = [ZERO] * (len(switches) * kept)
        for byte in range(kept):
            packed[byte::kept] = data[byte::width][: len(switches)]
        count = next((n for n, switch in enumerate(switches) if switch != 1), len(switches))
        memory.store(at, packed[: count * kept])
        for lane in range(count, len(switches)):
            if switch := switches[lane]:
                start, new = at + lane * kept, packed[lane * kept : (lane + 1) * kept]
                if switch != 1:
                    old = memory.load(start, start + kept)
                    new = [fingerprint(switch, *pair) for pair in zip(new, old, strict=True)]
                memory.store(start, new)

    return store


def _kind_and_size(dist: str) -> tuple[str, int]:
    found = _SIZED.fullmatch("NORM" if dist == "-" else dist)
    return (found[1], int(found[2] or 0) // 8) if found else ("", 0)


def _spaced(data: Register, size: int, width: int) -> Register:
    """Elements of `size` bytes, each at the start of a lane of zeros."""
    result = [ZERO] * REGISTER_BYTES
    for byte in range(size):
        result[byte::width] = data[byte::size]
    return result
