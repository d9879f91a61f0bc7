"""Random vector kernels, and an interpreter that runs them on concrete numbers."""

import re
from random import Random

from ptosched.ir.source import Source
from ptosched.pto.syntax.module import Module

V, M, P = "!pto.vreg<64xf32>", "!pto.mask<b32>", "!pto.ptr<f32, ub>"


def kernel(body, arguments="", prelude=""):
    """A kernel with %in at byte 0, %out at byte 8192, some constants and the mask %all."""
    constants = "".join(f"    %c{n} = arith.constant {n} : index\n" for n in (0, 1, 4, 32, 64, 128))
    lines = "".join(f"      {line.strip()}\n" for line in body.strip().splitlines())
    text = f"""module attributes {{pto.target_arch = "a5"}} {{
  func.func @kernel({arguments}) {{
{constants}    %low = arith.constant 0 : i64
    %high = arith.constant 8192 : i64
    %in = pto.castptr %low : i64 -> $P
    %out = pto.castptr %high : i64 -> $P
    {prelude}
    pto.vecscope {{
      %all = pto.pset_b32 "PAT_ALL" : $M
{lines}    }}
    return
  }}
}}
"""
    return text.replace("$V", V).replace("$M", M).replace("$P", P)


class _Generator:
    def __init__(self, seed):
        self.random = Random(seed)
        self.lines = []
        self.count = 0

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def define(self, pool, text):
        pool.append(self.name())
        self.lines.append(f"{pool[-1]} = {text}")
        return pool[-1]

    def constant(self, number, kind="index"):
        return self.define([], f"arith.constant {number} : {kind}")

    def block(self, outer, length, depth):
        pools = {kind: list(names) for kind, names in outer.items()}
        for _ in range(length):
            self.op(pools, depth)
        return pools

    def op(self, pools, depth):
        pick, roll = self.random.choice, self.random.random()
        x, y, mask = pick(pools["v"][-6:]), pick(pools["v"]), pick(pools["m"])
        if roll < 0.45:
            self.access(pools, x, mask)
        elif roll < 0.80:
            self.compute(pools, x, y, mask)
        elif roll < 0.88:
            self.address(pools)
        elif roll < 0.91:
            self.rare(pools, x, mask)
        elif depth < 2:
            (self.loop if roll < 0.98 else self.branch)(pools, depth + 1)

    def access(self, pools, x, mask):
        pick = self.random.choice
        at = f"{pick(pools['p'])}[{pick(pools['i'][-5:])}]"
        kind = self.random.randrange(12)
        if kind < 5:
            dist = pick(["", "", ' {dist = "BRC_B32"}', ' {dist = "DS_B16"}'])
            self.define(pools["v"], f"pto.vlds {at}{dist} : $P -> $V")
        elif kind < 10:
            dist = pick(["", "", ' {dist = "1PT_B32"}'])
            self.lines.append(f"pto.vsts {x}, {at}, {mask}{dist} : $V, $P, $M")
        elif kind == 10:
            self.define(pools["p"], f"pto.vsts {x}, {at}, {mask} : $V, $P, $M -> $P")
        else:
            pair = self.name()
            self.lines.append(f"{pair}:2 = pto.vlds {at} : $P -> $V, $P")
            pools["v"].append(f"{pair}#0")
            pools["p"].append(f"{pair}#1")

    def compute(self, pools, x, y, mask):
        pick = self.random.choice
        kind, text = pick(
            [
                ("v", f"pto.{pick(['vadd', 'vmul', 'vdiv'])} {x}, {y}, {mask} : $V, $V, $M -> $V"),
                ("v", f"pto.vexp {x}, {mask} : $V, $M -> $V"),
                ("v", f"pto.vmula {y}, {x}, {x}, {mask} : $V, $V, $V, $M -> $V"),
                ("v", f"pto.vbitcast {y} : $V -> $V"),
                ("v", f'pto.vdup {x}, {mask} {{position = "LOWEST"}} : $V, $M -> $V'),
                ("m", f'pto.vcmp {x}, {y}, {mask}, "lt" : $V, $V, $M -> $M'),
                ("m", f'pto.pset_b32 "PAT_VL{pick([1, 2, 4, 8])}" : $M'),
                ("m", f"pto.pnot {mask}, %all : $M, $M -> $M"),
            ]
        )
        self.define(pools[kind], text)

    def address(self, pools):
        pick = self.random.choice
        index, number = pick(pools["i"]), self.constant(pick([1, 32, 63, 64, 128]))
        if self.random.random() < 0.3:
            self.define(pools["p"], f"pto.addptr {pick(pools['p'])}, {number} : $P -> $P")
        else:
            self.define(pools["i"], f"arith.{pick(['addi', 'muli'])} {index}, {number} : index")

    def rare(self, pools, x, mask):
        kind = self.random.randrange(4)
        if kind == 0:
            self.lines.append('pto.mem_bar "VST_VLD"')
        elif kind == 1:
            self.lines.append(f"test.unknown {x} : $V")
        elif kind == 2:
            self.define(pools["v"], f"pto.vsqz {x}, {mask} : $V, $M -> $V")
        else:
            align = self.define([], "pto.init_align : !pto.align")
            types = "!pto.align, $V, $P -> !pto.align"
            self.define([], f'pto.vstur {align}, {x}, %out, "POST_UPDATE" : {types}')

    def loop(self, pools, depth):
        pick = self.random.choice
        kind, step, first = pick(["index", "i16", "i32"]), pick([1, 3, 64]), pick([0, 0, 2, -3])
        bounds = [
            self.constant(n, kind) for n in (first, first + step * pick([0, 2, 3, 4, 9]), step)
        ]
        for end in (0, 1):
            if self.random.random() < 0.1 + 0.2 * end:
                bounds[end] = f"%n_{kind}"
        kinds = self.random.sample(["v", "v", "p", "i"], self.random.randrange(4))
        counter, carried, result = self.name(), [self.name() for _ in kinds], self.name()
        types = ", ".join({"v": "$V", "p": "$P", "i": "index"}[k] for k in kinds)
        initial = ", ".join(f"{c} = {pick(pools[k])}" for c, k in zip(carried, kinds, strict=True))
        head = "scf.for {} = {} to {} step {}".format(counter, *bounds)
        if kinds:
            head = f"{result}:{len(kinds)} = {head} iter_args({initial}) -> ({types})"
        self.lines.append(head + (" {" if kind == "index" else f" : {kind} {{"))
        inner = {k: list(names) for k, names in pools.items()}
        if kind != "index":
            counter = self.define([], f"arith.index_cast {counter} : {kind} to index")
        self.define(inner["i"], f"arith.muli {counter}, {pick(['%c1', '%c64'])} : index")
        for name, k in zip(carried, kinds, strict=True):
            inner[k].append(name)
        inner = self.block(inner, self.random.randrange(3, 10), depth)
        for name, k in zip(carried, kinds, strict=True):
            if k == "i":
                self.define(inner[k], f"arith.addi {name}, %c64 : index")
            elif k == "p" and self.random.random() < 0.7:
                self.define(inner[k], f"pto.addptr {name}, {pick(['%c32', '%c64'])} : $P -> $P")
        if kinds:
            ends = (pick(inner[k][-2:]) if k == "v" else inner[k][-1] for k in kinds)
            self.lines.append(f"scf.yield {', '.join(ends)} : {types}")
        self.lines.append("}")
        for index, k in enumerate(kinds):
            pools[k].append(f"{result}#{index}")

    def branch(self, pools, depth):
        condition = self.define([], "arith.cmpi sgt, %n_index, %c4 : index")
        result = self.name()
        self.lines.append(f"{result} = scf.if {condition} -> ($V) {{")
        for ending in ("} else {", "}"):
            inner = self.block(pools, self.random.randrange(5), depth)
            self.lines += [f"scf.yield {inner['v'][-1]} : $V", ending]
        pools["v"].append(result)


def random_kernel(seed, length=30):
    generator = _Generator(seed)
    pools = {"v": [], "m": ["%all"], "p": ["%in", "%out", "%in", "%out"], "i": ["%c0", "%c64"]}
    pools["p"] += ["%any"] * (seed % 3 == 0)
    generator.define(pools["v"], "pto.vlds %in[%c0] : $P -> $V")
    pools = generator.block(pools, length, 0)
    for vector in pools["v"][-3:]:
        generator.access(pools, vector, generator.random.choice(pools["m"]))
    arguments = "%n_index: index, %n_i16: i16, %n_i32: i32, %any: $P"
    return kernel("\n".join(generator.lines), arguments)


_SIZES = {"": 256, "BRC_B32": 4, "DS_B16": 512, "1PT_B32": 4}
_INTEGER = {
    "addi": lambda a, b, _: a + b,
    "subi": lambda a, b, _: a - b,
    "muli": lambda a, b, _: a * b,
    "maxsi": lambda a, b, _: max(a, b),
    "remui": lambda a, b, bits: (a % 2**bits) % (b % 2**bits),
    "cmpi": lambda a, b, _: int(a > b),
    "index_cast": lambda a, _: a,
}


class BlockRunner:
    """Runs the ops of a block in order. A machine supplies `values` and `op`."""

    def block(self, block, arguments):
        self.values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            operands = [self.values[value] for value in op.operands]
            if op.name in ("scf.yield", "func.return"):
                return operands
            self.values.update(zip(op.results, self.op(op, operands), strict=False))
        return []


class _Machine(BlockRunner):
    """Vectors and masks are hashes of how they were made. Memory is in words of four bytes."""

    def __init__(self, module):
        self.module, self.values, self.memory, self.seen = module, {}, {}, []
        self.squeezed = None

    def op(self, op, operands):
        dialect, name = op.name.split(".")
        header = self.module.shape(op)
        if name == "for":
            carried = operands[3:]
            for counter in range(*operands[:3]):
                carried = self.block(op.blocks()[0], [counter, *carried])
            return carried
        if op.regions:
            return self.block(op.blocks()[name == "if" and not operands[0]], [])
        if dialect == "arith":
            bits = int((re.findall(r"\bi(\d+)\s*$", header) or [64])[0])
            exact = (
                int(header.split()[0]) if name == "constant" else _INTEGER[name](*operands, bits)
            )
            wrapped = (exact + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
            assert wrapped == exact or "nsw" not in header
            return [wrapped]
        return self.vector_op(name, header, operands)

    def vector_op(self, name, header, operands):
        made = hash((name, *re.findall(r'"(\w+)"', header), *operands))
        if name in ("castptr", "addptr"):
            return [operands[0] + 4 * sum(operands[1:])]
        if name in ("vlds", "vsts"):
            pointer, offset = operands[name == "vsts" :][:2]
            start = (pointer if re.search("->.*ptr", header) else pointer + 4 * offset) // 4
            words = range(start, start + _SIZES["".join(re.findall(r'dist = "(\w+)', header))] // 4)
            if name == "vlds":
                return [hash(tuple(self.memory.get(w, w) for w in words)), pointer + 4 * offset]
            self.memory.update((word, hash((made, word))) for word in words)
            return [pointer + 4 * offset]
        if name == "vsqz":
            self.squeezed = made
        elif name in ("vstur", "mem_bar", "unknown"):
            hidden = None if name == "mem_bar" else self.squeezed
            self.seen.append((made, hidden, hash(frozenset(self.memory.items()))))
        return [made]


def behaviour(text):
    """What the kernel leaves in memory and shows on the way, for several arguments."""
    module, outcomes = Module(Source("kernel.pto", text)), []
    for count, pointer in ((-5, 0), (0, 8192), (5, 128), (11, 8320), (70, 4096)):
        machine = _Machine(module)
        body = module.functions[0].blocks()[0]
        machine.block(body, [count, count, count, pointer][: len(body.arguments)])
        outcomes.append((machine.seen, machine.memory))
    return outcomes
