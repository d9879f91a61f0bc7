"""AMDGPU inputs of any size, for the benchmark."""

from collections.abc import Iterator
from itertools import count, islice

_HEAD = """\
\t.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
\t.text
\t.globl block
\t.type block,@function
block:
\ts_load_dwordx2 s[4:5], s[0:1], 0
\ts_waitcnt lgkmcnt(0)
\tv_lshlrev_b32 %vv0, 4, v0
"""


def _elements() -> Iterator[str]:
    """One array element after another, as a simple compiler emits them: load, wait, load, wait."""
    for element in count():
        address, left, right, product, total = (f"%vv{5 * element + n}" for n in range(1, 6))
        yield f"v_add_u32 {address}, {16 * element}, %vv0"
        yield f"global_load_dword {left}, {address}, s[4:5]"
        yield "s_waitcnt vmcnt(0)"
        yield f"global_load_dword {right}, {address}, s[4:5] offset:4"
        yield "s_waitcnt vmcnt(0)"
        yield f"v_mul_f32 {product}, {left}, {right}"
        yield f"v_add_f32 {total}, {product}, {left}"
        yield f"global_store_dword {address}, {total}, s[4:5] offset:8"


def vreg_block(instructions: int) -> str:
    """A kernel whose one block has about so many instructions, waits included."""
    body = "".join(f"\t{line}\n" for line in islice(_elements(), instructions))
    return f"{_HEAD}{body}\ts_endpgm\n"
