"""Compiles a GEMM for an AMD chip, which needs no GPU, and prints its assembly.

usage: matmul.py CHIP
"""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(a, b, c, n, k, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    depth = tl.arange(0, STEP)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, STEP):
        left = tl.load(a + rows[:, None] * k + start + depth[None, :])
        right = tl.load(b + columns[None, :] * k + start + depth[:, None])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16))


chip = sys.argv[1]
types = {"a": "*fp16", "b": "*fp16", "c": "*fp16", "n": "i32", "k": "i32"}
source = ASTSource(
    matmul,
    signature=types | {"TILE": "constexpr", "STEP": "constexpr"},
    constexprs={"TILE": 128, "STEP": 32},
    attrs={(place,): [["tt.divisibility", 16]] for place in range(len(types))},
)
kernel = triton.compile(source, GPUTarget("hip", chip, 64 if chip.startswith("gfx9") else 32))
print(kernel.asm["amdgcn"])
