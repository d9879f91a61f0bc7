"""Small kernels from a few lines of ops, and what the two passes make of them.

`$name` is an operand, which brings its type along. `A->B` is a flag that is set and waited for at
once; `+A->B` and `-A->B` are its two ends, with id 0 unless `:N` follows; `|A` is a barrier.
"""

import re

import ptosched
from ptosched.ir.diagnostics import Log
from ptosched.ir.source import Source
from ptosched.passes.sync.check import CheckSync
from ptosched.pto.syntax.module import Module

NZ = "blayout=col_major, slayout=row_major"
TYPES = {
    "f": "vec, 4x64xf32",
    "i": "vec, 4x64xi32",
    "big": "vec, 16x64xf32",
    "col": "vec, 8x1xf32, blayout=col_major",
    "mat": f"mat, 16x16xf16, {NZ}",
    "left": "left, 16x16xf16, slayout=row_major",
    "acc": f"acc, 16x16xf32, {NZ}, fractal=1024",
}
WINDOW = "!pto.partition_tensor_view<4x64xf32>"


def _line(line, types):
    line = line.strip()
    if barrier := re.fullmatch(r"\|(\w+)", line):
        return f"pto.barrier <PIPE_{barrier[1]}>"
    if flag := re.fullmatch(r"([+-]?)(\w+)->(\w+)(?::(\d))?", line):
        ends = {"+": ["set"], "-": ["wait"], "": ["set", "wait"]}[flag[1]]
        named = f"<PIPE_{flag[2]}>, <PIPE_{flag[3]}>, <EVENT_ID{flag[4] or 0}>"
        return "\n".join(f"pto.{end}_flag[{named}]" for end in ends)

    def typed(group):
        names = re.findall(r"\$(\w+)", group[1])
        listed = ", ".join(types[name] for name in names)
        return f"({group[1].replace('$', '%')} : {listed})" if names else group[0]

    return re.sub(r"\(([^()]*)\)", typed, line)


def kernel(body, target="a3", core=None, arguments="", **tiles):
    """Each tile is a type, or a type and an address; by default they lie 8 KiB apart."""
    types = {"in": WINDOW, "out": WINDOW, "k": "f32", "n": "index", "fifo": "!pto.pipe"}
    lines = [f"%c{n} = arith.constant {n} : index" for n in range(4)]
    lines += [f"%i{n} = arith.constant {n} : i64" for n in sorted(_numbers(body))]
    for number, (name, tile) in enumerate(tiles.items()):
        text, address = tile if isinstance(tile, tuple) else (tile, number * 8192)
        types[name] = f"!pto.tile_buf<{TYPES.get(text, text)}>"
        if address is None:
            lines.append(f"%{name} = pto.declare_tile -> {types[name]}")
        else:
            lines.append(f"%at_{name} = arith.constant {address} : i64")
            lines.append(f"%{name} = pto.alloc_tile addr = %at_{name} : {types[name]}")
    lines += [_line(line, types) for line in body.strip().splitlines()]
    kind = f" attributes {{pto.kernel_kind = #pto.kernel_kind<{core}>}}" if core else ""
    return "\n".join(
        [
            f'module attributes {{pto.target_arch = "{target}"}} {{',
            f"func.func @k(%in: {WINDOW}, %out: {WINDOW}, %k: f32, %n: index{arguments}){kind} {{",
            *lines,
            "return\n}\n}\n",
        ]
    )


def _numbers(body):
    return {int(digits) for digits in re.findall(r"%i(\d+)\b", body)}


def said(text, **options):
    """The errors and warnings, without their places."""
    try:
        diagnostics = ptosched.run(text, ptosched.Options(**options)).diagnostics
    except ptosched.Error as error:
        diagnostics = error.diagnostics
    return [
        found[1] for one in diagnostics if (found := re.search(r": ((error|warning): .*)", one))
    ]


def findings(text):
    return said(text, check_sync=True)


def coded(text):
    """Each error and warning of the check, as its severity and its code."""
    log = Log()
    CheckSync().run(Module(Source("k.pto", text)), log)
    return [f"{one.severity} {one.code}" for one in log.diagnostics if one.severity != "remark"]


def inserted(text):
    """The output's ops in short: waits as `A->B`, barriers as `|A`, and other ops by name."""
    output = ptosched.run(text, ptosched.Options(insert_sync=True, werror=True)).output
    short = []
    for line in output.splitlines():
        pipes = re.findall(r"PIPE_(\w+)", line)
        if "wait_flag" in line:
            short.append("->".join(pipes))
        elif "barrier" in line and "tail" not in line:
            short.append(f"|{pipes[0]}")
        elif name := re.match(r"\s*pto\.(t[\w.]+|m[a-z]+)[ (]", line):
            short.append(name[1])
    return " ".join(short)
