"""VPTO vector code of any size, for the benchmark."""

_POINTER, _VECTOR, _MASK = "!pto.ptr<f32, ub>", "!pto.vreg<64xf32>", "!pto.mask<b32>"
_HEAD = f"""\
module attributes {{pto.target_arch = "a5"}} {{
  func.func @rows() {{
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c1024 = arith.constant 1024 : index
    %in_at = arith.constant 0 : i64
    %in = pto.castptr %in_at : i64 -> {_POINTER}
    %out_at = arith.constant 131072 : i64
    %out = pto.castptr %out_at : i64 -> {_POINTER}
"""
_SCOPE = '    pto.vecscope {\n      %all = pto.pset_b32 "PAT_ALL" : ' + _MASK + "\n"
_ROW = f"""\
      %x{{n}} = pto.vlds %in[{{at}}] : {_POINTER} -> {_VECTOR}
      %e{{n}} = pto.vexp %x{{n}}, %all : {_VECTOR}, {_MASK} -> {_VECTOR}
      %s{{n}} = pto.vadd %e{{n}}, %x{{n}}, %all : {_VECTOR}, {_VECTOR}, {_MASK} -> {_VECTOR}
      %q{{n}} = pto.vdiv %e{{n}}, %s{{n}}, %all : {_VECTOR}, {_VECTOR}, {_MASK} -> {_VECTOR}
      pto.vsts %q{{n}}, %out[{{at}}], %all : {_VECTOR}, {_POINTER}, {_MASK}
"""
_TAIL = "    return\n  }\n}\n"


def vector_block(ops: int) -> str:
    """One region of about so many ops."""
    rows = (
        f"      %at{n} = arith.constant {n % 512 * 64} : index\n" + _ROW.format(n=n, at=f"%at{n}")
        for n in range(ops // 6)
    )
    return "".join((_HEAD, _SCOPE, *rows, "    }\n", _TAIL))


def vector_loops(loops: int) -> str:
    """So many scopes, each with one loop."""
    header = "      scf.for %i = %c0 to %c1024 step %c64 {\n"
    scope = _SCOPE + header + _ROW.format(n="", at="%i") + "      }\n    }\n"
    return _HEAD + scope * loops + _TAIL


def generic_form(ops: int) -> str:
    """A function in MLIR's generic form, which tools that lack the dialect can read too."""
    steps = (
        f'  %x{n} = "pto.vlds"(%in, %at) {{dist = "NORM"}} : ({_POINTER}, index) -> {_VECTOR}\n'
        f'  %y{n} = "pto.vexp"(%x{n}, %all) : ({_VECTOR}, {_MASK}) -> {_VECTOR}\n'
        f'  "pto.vsts"(%y{n}, %in, %at, %all) : ({_VECTOR}, {_POINTER}, index, {_MASK}) -> ()\n'
        for n in range(ops // 3)
    )
    head = f"func.func @f(%in: {_POINTER}, %at: index, %all: {_MASK}) {{\n"
    return "".join((head, *steps, "  func.return\n}\n"))
