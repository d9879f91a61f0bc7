"""Reading operands: registers, their classes, and memory. A bad register raises ValueError."""

import re
from functools import lru_cache

from ptosched.amdgpu.mir.program import Bank, MemoryOperand, Operand, RegisterClass

_OPERAND = re.compile(r"((?:[a-z-]+\s+)*)([$%][\w-]+|_)(?:\.(\w+))?(?::(\w+))?")
_SUBREGISTER = re.compile(r"(sub\d\d?(?:_sub\d\d?)*)?_?(lo16|hi16)?")
_NUMBERED = re.compile(r"(vgpr|agpr|sgpr|ttmp)(0|[1-9]\d{0,2})")
_CLASS = re.compile(r"(?:gfx_)?(?:ccr_)?([vas])(?:gpr|reg|v|s)_(?:lo|hi)?([1-9]\d{0,3})(?:_\w+)?")

_BANKS: dict[str, Bank] = {"v": "vgpr", "a": "agpr", "s": "sgpr"}
_FILE_SIZES = {"vgpr": 256, "agpr": 256, "sgpr": 106, "ttmp": 16}
_PAIRS = ("vcc", "exec", "flat_scr", "xnack_mask", "tba", "tma")
_SINGLES = ("scc", "m0", "mode", "sp_reg", "fp_reg", "pc_reg", "private_rsrc_reg")
_APERTURES = [f"src_{space}_{end}" for space in ("shared", "private") for end in ("base", "limit")]
_CONSTANTS = (
    *("noreg", "sgpr_null", "sgpr_null64", "src_pops_exiting_wave_id"),
    *(aperture + half for aperture in _APERTURES for half in ("", "_lo", "_hi")),
)
_SPECIAL_PARTS: dict[str, tuple[str, ...]] = {
    **{pair: (f"{pair}_lo", f"{pair}_hi") for pair in _PAIRS},
    **{pair + half: (pair + half,) for pair in _PAIRS for half in ("_lo", "_hi")},
    **{name: (name,) for name in _SINGLES},
    **dict.fromkeys(_CONSTANTS, ()),
    "src_scc": ("scc",),
    "src_vccz": ("vcc_lo", "vcc_hi"),
    "src_execz": ("exec_lo", "exec_hi"),
}
_MEMORY_OPERAND = re.compile(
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


@lru_cache(maxsize=4096)
def parse_operand(text: str, is_result: bool = False) -> Operand:
    if not (found := _OPERAND.match(text)):
        raise ValueError(f"'{text}' is not a register")
    flags, name, subregister = frozenset(found[1].split()), found[2], found[3]
    writes = is_result or not flags.isdisjoint(("def", "implicit-def"))
    if name[0] == "%":
        lanes, is_half = _lanes(subregister) if subregister else (None, False)
        return Operand(text, name, writes, flags, lanes, (), is_half, found[4] or "")
    if subregister:
        raise ValueError(f"only a virtual register takes a subregister such as '{subregister}'")
    whole = re.sub(r"_(lo|hi)16$", "", name)
    parts = () if name == "_" else _parts(whole[1:])
    return Operand(text, name, writes, flags, None, parts, whole != name)


def _lanes(subregister: str) -> tuple[range, bool]:
    found = _SUBREGISTER.fullmatch(subregister)
    numbers = [int(number) for number in re.findall(r"\d+", found[1] or "0")] if found else []
    if not found or not _is_run(numbers):
        raise ValueError(f"unknown subregister '{subregister}'")
    return range(numbers[0], numbers[-1] + 1), bool(found[2])


def _parts(name: str) -> tuple[str, ...]:
    if name in _SPECIAL_PARTS:
        return _SPECIAL_PARTS[name]
    parts = name.split("_")
    matches = [found for part in parts if (found := _NUMBERED.fullmatch(part))]
    files, numbers = {found[1] for found in matches}, [int(found[2]) for found in matches]
    if len(matches) < len(parts) or len(files) > 1 or not _is_run(numbers):
        raise ValueError(f"unknown register '${name}'")
    file = files.pop()
    if numbers[-1] >= _FILE_SIZES[file]:
        raise ValueError(f"no register '${name}'; the last is '${file}{_FILE_SIZES[file] - 1}'")
    return tuple(parts)


def _is_run(numbers: list[int]) -> bool:
    return numbers == list(range(numbers[0], numbers[0] + len(numbers)))


@lru_cache(maxsize=256)
def parse_class(name: str) -> RegisterClass:
    """A class that can be in either vector file (`av_32`) starts out as VGPRs."""
    if name in ("_", "sgpr", "vgpr", "agpr", "vcc"):
        raise ValueError("instruction selection has not run; use -stop-before=machine-scheduler")
    if not (found := _CLASS.fullmatch(name)) or int(found[2]) > 1024:
        raise ValueError(f"unknown register class '{name}'")
    bank, size = "vgpr" if name[:2] == "av" else _BANKS[found[1]], -(-int(found[2]) // 32)
    if bank == "sgpr":
        return RegisterClass(bank, size, size if size <= 2 else 4)
    return RegisterClass(bank, size, 2 if "align2" in name else 1)


def parse_memory_operand(text: str) -> MemoryOperand:
    """A form that LLVM 19 does not print is taken for a volatile access, which never moves."""
    found = _MEMORY_OPERAND.fullmatch(text)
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
