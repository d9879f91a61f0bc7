"""Cube kernels for measuring --expand-mad and --optimize-ctrl."""

_POINTERS = "%a: !pto.ptr<f16, l0a>, %b: !pto.ptr<f16, l0b>, %acc: !pto.ptr<f32, l0c>"
_TYPES = "!pto.ptr<f16, l0a>, !pto.ptr<f16, l0b>, !pto.ptr<f32, l0c>, i64, i64, i64"
_MODES = ("", " n_dir", " nosat")
_MADS_PER_NEST = 4


def mad_kernel(mads: int) -> str:
    """One function with `mads` semantic MADs, in GEMM nests of four.

    A nest has a loop over tiles, a reduction with run-time bounds and a first-step branch. The
    nests take turns among three modes, and every other one copies each tile out.
    """
    lines = [
        'module attributes {pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<cube>} {',
        f"  func.func @gemms({_POINTERS}, %out: !pto.ptr<f32, gm>, %steps: index) {{",
        "    %c0 = arith.constant 0 : index",
        "    %c1 = arith.constant 1 : index",
        "    %tiles = arith.constant 4 : index",
        "    %size = arith.constant 64 : i64",
    ]
    nests, rest = divmod(mads, _MADS_PER_NEST)
    for nest in range(nests):
        lines += (f"    {line}" for line in _nest(_MODES[nest % len(_MODES)], nest % 2 == 1))
    lines += [f"    {_mad('mad_acc', '')}"] * rest
    return "\n".join([*lines, "    return", "  }", "}", ""])


def _mad(name: str, clauses: str) -> str:
    return f"pto.{name} %a, %b, %acc, %size, %size, %size{clauses} : {_TYPES}"


def _nest(clauses: str, copies_out: bool) -> list[str]:
    copy = (
        "  pto.copy_matrix_cc_to_gm %acc, %out, %size, %size"
        " : !pto.ptr<f32, l0c>, !pto.ptr<f32, gm>, i64, i64"
    )
    return [
        "scf.for %tile = %c0 to %tiles step %c1 {",
        "  scf.for %k = %c0 to %steps step %c1 {",
        "    pto.wait_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID0>]",
        "    %first = arith.cmpi eq, %k, %c0 : index",
        "    scf.if %first {",
        f"      {_mad('mad', clauses)}",
        "    } else {",
        f"      {_mad('mad_acc', clauses)}",
        "    }",
        *[f"    {_mad('mad_acc', clauses)}"] * 2,
        "    pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]",
        "  }",
        *[copy] * copies_out,
        "}",
    ]
