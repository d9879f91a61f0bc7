"""Reading one memory operand, such as `(load (s32) from %ir.p + 4, addrspace 1)`."""

import re

from ptosched.amdgpu.mir.program import MemoryOperand

_OPERAND = re.compile(
    r"""\(\s*(?P<flags>(?:(?:[a-z_-]+|"[^"]*"|syncscope\("[^"]*"\))\s+)+?)
    (?:\((?:<(?P<count>\d{1,4})\ x\ )?(?P<unit>[sp])(?P<bits>\d{1,5})>?\)|unknown-size|\d+)
    (?:\s+(?:from|into|on)\s+
        (?:%ir\.(?P<local>[\w$.-]+|"[^"]*")
          |(?P<global>@(?:[\w$.-]+|"[^"]*"))
          |`ptr(?:\ addrspace\(\d+\))?\ (?P<constant>[^`]*)`
          |(?:[^,"`+\s]|"[^"]*"|`[^`]*`|\ (?![+-]))+?)
        (?:\s+(?P<sign>[+-])\s*(?P<offset>\d{1,19}))?)?
    \s*(?P<details>,.*)?\)""",
    re.VERBOSE,
)
_DETAIL = re.compile(r",\s*(addrspace|!tbaa|!alias\.scope|!noalias)\s+(!?\d{1,9})\b")
_ORDERINGS = frozenset(("unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"))
# From the data layout of amdgcn.
_POINTER_BITS = {0: 64, 1: 64, 2: 32, 3: 32, 4: 64, 5: 32, 6: 32, 7: 256, 8: 128, 9: 256}
_NOT_UNDERSTOOD = MemoryOperand(frozenset(("load", "store", "volatile")))


def parse_memory_operand(text: str) -> MemoryOperand:
    """A form that LLVM 19 does not print is taken for a volatile access, which never moves."""
    found = _OPERAND.fullmatch(text)
    if not found or (flags := frozenset(found["flags"].split())).isdisjoint(("load", "store")):
        return _NOT_UNDERSTOOD
    details = dict(_DETAIL.findall(found["details"] or ""))
    return MemoryOperand(
        flags=flags,
        is_atomic=not flags.isdisjoint(_ORDERINGS),
        address_space=int(details.get("addrspace", "0").lstrip("!")),
        pointer=f"%{found['local']}" if found["local"] else _other_pointer(found),
        offset=int(found["sign"] + found["offset"]) if found["offset"] else 0,
        size=_size(found),
        type_tag=details.get("!tbaa", ""),
        scopes=details.get("!alias.scope", ""),
        outside_scopes=details.get("!noalias", ""),
    )


def _other_pointer(found: re.Match[str]) -> str:
    pointer = found["global"] or found["constant"] or ""
    return "" if pointer in ("poison", "undef") else pointer


def _size(found: re.Match[str]) -> int | None:
    if not found["unit"]:
        return None
    number = int(found["bits"])
    bits = number if found["unit"] == "s" else _POINTER_BITS.get(number, 0)
    return -(-bits * int(found["count"] or 1) // 8) or None
