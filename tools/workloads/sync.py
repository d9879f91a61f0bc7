"""Tile kernels for measuring --insert-sync, --check-sync and --sched=analyze."""

_TILE = "!pto.tile_buf<vec, 16x64xf32>"
_VIEW = "!pto.tensor_view<?x?xf32>"
_WINDOW = "!pto.partition_tensor_view<16x64xf32>"
_TILE_BYTES = 4096
_TILES = 12
_OPS_PER_STAGE = 10


def tile_kernel(ops: int) -> str:
    """One function with about `ops` tile ops and no flags, in stages of ten.

    A stage clears a sum, adds up tiles in a loop with run-time bounds and a branch, and stores the
    result. Stages take turns on twelve tiles, so each depends on those before it.
    """
    lines = [
        'module attributes {pto.target_arch = "a3"} {',
        "  func.func @stages(%in: !pto.ptr<f32>, %out: !pto.ptr<f32>, %rows: index, %zero: f32) {",
        *(f"    %c{n} = arith.constant {n} : index" for n in (0, 1, 16, 64)),
        *(
            f"    %{name}_view = pto.make_tensor_view %{name}, shape = [%rows, %c64],"
            f" strides = [%c64, %c1] : {_VIEW}"
            for name in ("in", "out")
        ),
    ]
    for tile in range(_TILES):
        lines.append(f"    %at{tile} = arith.constant {tile * _TILE_BYTES} : i64")
        lines.append(f"    %t{tile} = pto.alloc_tile addr = %at{tile} : {_TILE}")
    for stage in range(max(1, ops // _OPS_PER_STAGE)):
        lines += (f"    {line}" for line in _stage(stage))
    return "\n".join([*lines, "    return", "  }", "}", ""])


def _stage(stage: int) -> list[str]:
    a, b, product, total = (f"%t{(stage * 3 + n) % _TILES}" for n in range(4))

    def window(name: str, view: str, row: str) -> str:
        place = f"offsets = [{row}, %c0], sizes = [%c16, %c64]"
        return f"{name} = pto.partition_view {view}, {place} : {_VIEW} -> {_WINDOW}"

    def vector(name: str, result: str, *sources: str) -> str:
        types = ", ".join([_TILE] * len(sources))
        return f"pto.{name} ins({', '.join(sources)} : {types}) outs({result} : {_TILE})"

    return [
        f"pto.texpands ins(%zero : f32) outs({total} : {_TILE})",
        "scf.for %row = %c0 to %rows step %c16 {",
        "  " + window("%src", "%in_view", "%row"),
        *(f"  pto.tload ins(%src : {_WINDOW}) outs({tile} : {_TILE})" for tile in (a, b)),
        "  " + vector("tmul", product, a, b),
        "  %first = arith.cmpi eq, %row, %c0 : index",
        "  scf.if %first {",
        "    " + vector("tmov", total, product),
        "  } else {",
        "    " + vector("texp", product, product),
        "    " + vector("tadd", total, total, product),
        "  }",
        "}",
        vector("tsqrt", total, total),
        vector("trecip", product, total),
        f"%row{stage} = arith.constant {stage * 16} : index",
        window(f"%dst{stage}", "%out_view", f"%row{stage}"),
        f"pto.tstore ins({product} : {_TILE}) outs(%dst{stage} : {_WINDOW})",
    ]


def mixed_kernel(ops: int) -> str:
    """A cube half and a vector half that pass about `ops` / 4 blocks through global memory."""
    acc = "!pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>"
    stages = range(max(1, ops // 4))

    def half(name: str, kind: str, tile: str, stage: list[str]) -> list[str]:
        lines = [
            f"  func.func @{name}(%work: !pto.ptr<f32>, %rows: index)"
            f" attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{",
            *(f"    %c{n} = arith.constant {n} : index" for n in (0, 1, 16, 64)),
            "    %at = arith.constant 0 : i64",
            f"    %t = pto.alloc_tile addr = %at : {tile}",
            "    %all = pto.make_tensor_view %work, shape = [%rows, %c64], strides = [%c64, %c1]"
            f" : {_VIEW}",
        ]
        for n in stages:
            lines += [
                f"    %row{n} = arith.constant {n * 16} : index",
                f"    %w{n} = pto.partition_view %all, offsets = [%row{n}, %c0],"
                f" sizes = [%c16, %c64] : {_VIEW} -> {_WINDOW}",
                *(f"    {line.replace('%w', f'%w{n}')}" for line in stage),
            ]
        return [*lines, "    return", "  }"]

    store = f"pto.tstore ins(%t : {acc}) outs(%w : {_WINDOW})"
    load = f"pto.tload ins(%w : {_WINDOW}) outs(%t : {_TILE})"
    cube = [store, "pto.sync.set <PIPE_FIX>, 0", "pto.sync.wait <PIPE_FIX>, 1"]
    vector = ["pto.sync.wait <PIPE_MTE2>, 0", load, "pto.sync.set <PIPE_MTE2>, 1"]
    halves = half("k_aic", "cube", acc, cube) + half("k_aiv", "vector", _TILE, vector)
    return "\n".join(['module attributes {pto.target_arch = "a3"} {', *halves, "}", ""])


def scope_kernel(ops: int) -> str:
    """One vector scope whose `ops` / 3 stages each load what the one before has stored."""
    pointer, register, mask = "!pto.ptr<f32, ub>", "!pto.vreg<64xf32>", "!pto.mask<b32>"
    lines = [
        'module attributes {pto.target_arch = "a5"} {',
        "  func.func @chain() {",
        "    %at = arith.constant 0 : i64",
        f"    %ub = pto.castptr %at : i64 -> {pointer}",
        *(f"    %o{n} = arith.constant {64 * n} : index" for n in range(_TILES)),
        "    pto.vecscope {",
        f'      %all = pto.pset_b32 "PAT_ALL" : {mask}',
    ]
    for n in range(max(1, ops // 3)):
        lines += [
            f"      %x{n} = pto.vlds %ub[%o{n % _TILES}] : {pointer} -> {register}",
            f"      %y{n} = pto.vexp %x{n}, %all : {register}, {mask} -> {register}",
            f"      pto.vsts %y{n}, %ub[%o{(n + 1) % _TILES}], %all"
            f" : {register}, {pointer}, {mask}",
        ]
    return "\n".join([*lines, "    }", "    return", "  }", "}", ""])
