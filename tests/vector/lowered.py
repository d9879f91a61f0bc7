"""Kernels in the manner of ptoas's lowering, a loop for each tile op, and a machine to run them."""

import re
from random import Random

from vector.kernels import BlockRunner

from ptosched.ir.source import Source
from ptosched.pto.syntax.module import Module

TYPES = {"$V": "!pto.vreg<64xf32>", "$M": "!pto.mask<b32>", "$P": "!pto.ptr<f32, ub>"}
TYPES |= {"$H": "!pto.vreg<128xbf16>", "$Q": "!pto.ptr<bf16, ub>", "$G": "!pto.ptr<f32, gm>"}
BUFFERS = {"a": 0, "b": 32768, "c": 65536, "d": 98304, "s": 131072}


def flag(source, target, event=0):
    ends = f"[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]"
    return f"pto.set_flag{ends}\npto.wait_flag{ends}\n"


def scope(*ops):
    return "pto.vecscope {\n" + "".join(ops) + "}\n"


def function(*parts):
    """`%k64` is the index 64, `%h64` an i16, `%w64` an i32 and `%q64` an i64."""
    body = "".join(f"%{name} = pto.castptr %q{at} : i64 -> $P\n" for name, at in BUFFERS.items())
    body += "".join(f"%{name}16 = pto.castptr %q{at} : i64 -> $Q\n" for name, at in BUFFERS.items())
    body += "%two = arith.constant 2.0 : f32\n%false = arith.constant false\n" + "".join(parts)
    kinds = {"k": "index", "h": "i16", "w": "i32", "q": "i64"}
    used = sorted(set(re.findall(r"%([khwq])(\d+)\b", body)))
    constants = "".join(f"%{k}{n} = arith.constant {n} : {kinds[k]}\n" for k, n in used)
    text = (
        'module attributes {pto.target_arch = "a5"} {\n'
        "func.func @kernel(%gm: $G, %count: index) {\n"
        f"{constants}{body}return\n}}\n}}\n"
    )
    for short, written in TYPES.items():
        text = text.replace(short, written)
    return text


class Tiles:
    """Ops on tiles of one shape. `valid` is the operand that counts a row's valid columns."""

    def __init__(self, rows, columns, valid=None, row_bound=None):
        self.rows, self.columns = rows, columns
        self.valid, self.row_bound = valid or f"%k{columns}", row_bound

    def _nest(self, body, start="", end="", carries=False):
        more = (", %sum = %zero", ", $V", ", %next") if carries else ("", "", "")
        rows = f"%h0 to %h{self.rows} step %h1 : i16 {{\n%row = arith.index_cast %r : i16 to index"
        if self.row_bound:
            rows = f"%k0 to {self.row_bound} step %k1 {{\n%row = arith.addi %r, %k0 : index"
        return f"""scf.for %r = {rows}
%first = arith.muli %row, %k{self.columns} : index
{start}%done:{1 + carries} = scf.for %j = %h0 to %h{self.columns} step %h64 iter_args(%left = {self.valid}{more[0]}) -> (index{more[1]}) : i16 {{
%column = arith.index_cast %j : i16 to index
%narrow = arith.index_cast %left : index to i32
%m, %rest = pto.plt_b32 %narrow : i32 -> $M, i32
%wide = arith.index_cast %rest : i32 to index
%at = arith.addi %first, %column : index
{body}scf.yield %wide{more[2]} : index{more[1]}
}}
{end}}}
"""  # noqa: E501

    def _map(self, target, body):
        return self._nest(f"{body}pto.vsts %z, %{target}[%at], %m : $V, $P, $M\n")

    def _binary(self, name, target, source, second):
        first = f"%x = pto.vlds %{source}[%at] : $P -> $V\n"
        return self._map(target, f"{first}{second}%z = pto.{name} %x, %y, %m : $V, $V, $M -> $V\n")

    def exp(self, target, source):
        load = f"%x = pto.vlds %{source}[%at] : $P -> $V\n"
        return self._map(target, load + "%z = pto.vexp %x, %m : $V, $M -> $V\n")

    def fill(self, target):
        return self._map(target, "%z = pto.vdup %two, %m : f32, $M -> $V\n")

    def add(self, target, source, other, at="%at"):
        return self._binary("vadd", target, source, f"%y = pto.vlds %{other}[{at}] : $P -> $V\n")

    def add_first_row(self, target, source, other):
        return self.add(target, source, other, at="%column")

    def scale_rows(self, target, source, factors):
        spread = f"""%f = pto.vlds %{factors}[%row] : $P -> $V
%y = pto.vdup %f, %m {{position = "LOWEST"}} : $V, $M -> $V
"""
        return self._binary("vmul", target, source, spread)

    def sum_rows(self, target, source):
        start = "%one, %none = pto.plt_b32 %w1 : i32 -> $M, i32\n%zero = pto.vbr %two : f32 -> $V\n"
        body = f"""%x = pto.vlds %{source}[%at] : $P -> $V
%part = pto.vcadd %x, %m : $V, $M -> $V
%next = pto.vadd %sum, %part, %one : $V, $V, $M -> $V
"""
        end = f'pto.vsts %done#1, %{target}[%row], %one {{dist = "1PT_B32"}} : $V, $P, $M\n'
        return self._nest(body, start, end, carries=True)

    def narrow(self, target, source):
        return self._nest(f"""%x = pto.vlds %{source}[%at] : $P -> $V
%z = pto.vcvt %x, %m {{part = "EVEN", rnd = "A", sat = "SAT"}} : $V, $M -> $H
pto.vsts %z, %{target}16[%at], %m {{dist = "PK_B32"}} : $H, $Q, $M
""")

    def widen(self, target, source):
        body = f"""%all = pto.pset_b16 "PAT_ALL" : !pto.mask<b16>
%x = pto.vlds %{source}16[%at] {{dist = "UNPK_B16"}} : $Q -> $H
%z = pto.vcvt %x, %all {{part = "EVEN"}} : $H, !pto.mask<b16> -> $V
"""
        return self._map(target, body)

    def load(self, target):
        size = f"%q{4 * self.rows * self.columns}"
        operands = f"%gm, %{target}, %q0, %q1, {size}, %q0, %q0, %false, %q0, {size}, {size}"
        return f"pto.copy_gm_to_ubuf {operands} : $G, $P, {'i64, ' * 5}i1, i64, i64, i64\n"

    def store(self, source):
        size = f"%q{4 * self.rows * self.columns}"
        operands = f"%{source}, %gm, %q0, %q1, {size}, %q0, {size}, {size}"
        return f"pto.copy_ubuf_to_gm {operands} : $P, $G{', i64' * 6}\n"

    def kernel(self, *parts, result="d"):
        """Between the load of `a` and the store of the result."""
        first, last = self.load("a") + flag("MTE2", "V"), flag("V", "MTE3") + self.store(result)
        return function(first, *parts, last)


def random_kernel(seed):
    random = Random(seed)
    rows, columns = random.choice([(1, 64), (1, 256), (3, 40), (9, 128), (4, 200), (2, 600)])
    run_time = random.choice([{}, {}, {}, {"valid": "%count"}, {"row_bound": "%count"}])
    shapes = [Tiles(rows, columns, **run_time)] * 3 + [Tiles(1, rows * columns)]
    arities = {"exp": 2, "fill": 1, "add": 3, "add_first_row": 3, "scale_rows": 3, "sum_rows": 2}
    scopes, last = [], "a"
    for _ in range(random.randint(1, 3)):
        ops = []
        for name in random.choices(list(arities), [4, 1, 4, 1, 2, 2], k=random.randint(1, 3)):
            buffers = [random.choice("abcd"), last, random.choice("abcd")][: arities[name]]
            ops.append(getattr(random.choice(shapes), name)(*buffers))
            last = buffers[0]
        scopes.append(scope(*ops))
    return shapes[0].kernel(*scopes, result=last)


class _Machine(BlockRunner):
    """Lanes are words of four bytes, and a word is a hash of how it was made."""

    def __init__(self, module):
        self.module, self.values, self.memory, self.stored = module, {}, {}, []

    def op(self, op, x):
        name, header = op.name.partition(".")[2], self.module.shape(op)
        if name == "for":
            carried = x[3:]
            for counter in range(*x[:3]):
                carried = self.block(op.blocks()[0], [counter, *carried])
            return carried
        if op.regions:
            return self.block(op.blocks()[0], [])
        if name == "constant":
            return [int(float(header.split()[0].replace("false", "0")))]
        if name in _SCALAR:
            return [_SCALAR[name](*x)]
        if name == "plt_b32":
            return [range(min(x[0], 64)), max(x[0] - 64, 0)]
        return self._memory(name, header, x) or [self._lanes(name, x)]

    def _memory(self, name, header, x):
        if name == "vlds":
            step = 0 if "BRC" in header else 1
            return [[self._read(x[0] + x[1] + step * lane) for lane in range(64)]]
        if name == "vsts":
            for lane in range(1) if "1PT" in header else x[3]:
                self.memory[x[1] + x[2] + lane] = x[0][lane]
        elif name == "copy_ubuf_to_gm":
            self.stored.append([self._read(x[0] + word) for word in range(x[4] // 4)])
        elif name not in ("copy_gm_to_ubuf", "set_flag", "wait_flag", "mem_bar", "barrier"):
            return None
        return [None]

    def _read(self, word):
        return self.memory.get(word, word)

    def _lanes(self, name, x):
        if name in ("vbr", "vdup"):
            return [x[0][0] if isinstance(x[0], list) else x[0]] * 64
        *sources, mask = x
        if name == "vcadd":
            return [hash(tuple(sources[0][: len(mask)]))] + [0] * 63
        made = [hash((name, *(source[lane] for source in sources))) for lane in mask]
        return made + [0] * (64 - len(mask))


_SCALAR = {
    "addi": int.__add__,
    "subi": int.__sub__,
    "muli": int.__mul__,
    "remui": int.__mod__,
    "maxsi": max,
    "index_cast": int,
    "castptr": lambda address: address // 4,
    "pset_b32": lambda: range(64),
    "pge_b32": lambda: range(64),
}


def stored_words(text, count):
    """What a kernel of 32-bit lanes copies to global memory."""
    module = Module(Source("kernel.pto", text))
    machine = _Machine(module)
    machine.block(module.functions[0].blocks()[0], [0, count])
    return machine.stored
