"""Random tile kernels, one op a line, with loops, branches and buffers that overlap."""

import random

BLOCK = 256
VIEW = "!pto.tensor_view<?x?xf32>"
WINDOW = "!pto.partition_tensor_view<1x64xf32>"
RING = "!pto.multi_tile_buf<vec, 1x64xf32, count={}>"


def tile_type(space="vec", rows=1):
    return f"!pto.tile_buf<{space}, {rows}x64xf32>"


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.types = {}
        self.count = 0
        self.counters = []
        self.tiles = {}
        self.rings = {}
        pick = self.random.choice
        self.kinds = pick([["vector"], ["vector"], ["cube"], ["vector", "cube"]])
        self.spread = pick([2, 4, 8, 24])
        self.fanciness = pick([0, 0.1, 0.5])

    def emit(self, line):
        self.lines.append(line)

    def name(self, stem):
        self.count += 1
        return f"%{stem}{self.count}"

    def value(self, stem, text, kind=None):
        name = self.name(stem)
        self.emit(f"{name} = {text}")
        self.types[name] = kind
        return name

    def declare(self):
        for number in range(9):
            self.emit(f"%c{number} = arith.constant {number} : index")
        self.emit("%c64 = arith.constant 64 : index")
        self.emit(
            "%view = pto.make_tensor_view %gm, shape = [%c64, %c64], strides = [%c64, %c1]"
            f" : {VIEW}"
        )
        for space in ("vec", "mat", "left", "right", "acc"):
            self.tiles[space] = []
            for _ in range(self.spread):
                kind = tile_type(space, self.random.choice([1, 1, 1, 2]))
                at = self.address(self.random.randrange(self.spread + 1))
                self.tiles[space].append(
                    self.value("t", f"pto.alloc_tile addr = {at} : {kind}", kind)
                )
        for slots in (2, 3):
            at = self.address(self.random.choice([0, 30 + 3 * slots]))
            self.rings[
                self.value("ring", f"pto.alloc_multi_tile addr = {at} : {RING.format(slots)}")
            ] = slots

    def address(self, block):
        return self.value("at", f"arith.constant {block * BLOCK} : i64")

    def unknown(self):
        """A number from 0 to 4 that may differ each time it is read."""
        at = self.value("word", f"arith.constant {self.count * 8} : index")
        for counter in self.counters[-1:]:
            at = self.value("word", f"arith.addi {at}, {counter} : index")
        return self.value("u", f"pto.load_scalar %choices[{at}] : !pto.ptr<i64> -> index")

    def index(self):
        if not self.counters:
            return f"%c{self.random.randrange(3)}"
        counter = self.random.choice(self.counters[-2:])
        return self.value("i", f"arith.addi {counter}, %c{self.random.randrange(3)} : index")

    def tile(self, space="vec"):
        if space != "vec" or self.random.random() >= self.fanciness:
            return self.random.choice(self.tiles[space])
        ring, slots = self.random.choice(list(self.rings.items()))
        slot = self.value("s", f"arith.remui {self.index()}, %c{slots} : index")
        text = f"pto.multi_tile_get {ring}[{slot}] : {RING.format(slots)} -> {tile_type()}"
        return self.value("slot", text, tile_type())

    def window(self):
        row = self.unknown() if self.random.random() < self.fanciness / 3 else self.index()
        place = f"offsets = [{row}, %c0], sizes = [%c1, %c64]"
        text = f"pto.partition_view %view, {place} : {VIEW} -> {WINDOW}"
        return self.value("w", text, WINDOW)

    def source(self):
        return self.window() if self.random.random() < self.fanciness else "%input"

    def op(self, name, ins, out):
        self.types["%input"] = WINDOW
        kinds = ", ".join(self.types[value] for value in ins)
        self.emit(f"pto.{name} ins({', '.join(ins)} : {kinds}) outs({out} : {self.types[out]})")

    def vector(self):
        roll = self.random.random()
        if roll < 0.3:
            self.op("tload", [self.source()], self.tile())
        elif roll < 0.65:
            self.op("tadd", [self.tile(), self.tile()], self.tile())
        elif roll < 0.88:
            self.op("tstore", [self.tile()], self.window())
        elif roll < 0.94:
            tile = self.tile()
            self.emit(f"pto.tsetval ins(%c0, %x : index, f32) outs({tile} : {self.types[tile]})")
        else:
            self.emit("pto.store_scalar %x, %gm[%c64] : !pto.ptr<f32>, f32")

    def cube(self):
        roll = self.random.random()
        if roll < 0.25:
            self.op("tload", [self.source()], self.tile("mat"))
        elif roll < 0.6:
            self.op("tmov", [self.tile("mat")], self.tile(self.random.choice(["left", "right"])))
        elif roll < 0.88:
            self.op("tmatmul", [self.tile("left"), self.tile("right")], self.tile("acc"))
        else:
            self.op("tstore", [self.tile("acc")], self.window())

    def block(self, depth, length=None):
        for _ in range(length or self.random.choice([0, 1, 2, 3, 4, 6])):
            roll = self.random.random()
            if depth and roll < 0.35:
                self.random.choice([self.loop] * 5 + [self.branch] * 4 + [self.repeat, self.swap])(
                    depth - 1
                )
            elif roll > 0.995:
                self.emit("pto.barrier <PIPE_ALL>")
            else:
                getattr(self, self.random.choice(self.kinds))()

    def loop(self, depth):
        upper = self.random.choice(["%c1", "%c2", "%c5", None, None]) or self.unknown()
        lower, step = self.random.choice([("%c0", "%c1")] * 4 + [("%c1", "%c1"), ("%c1", "%c2")])
        self.counters.append(self.name("k"))
        self.emit(f"scf.for {self.counters[-1]} = {lower} to {upper} step {step} {{")
        self.block(depth, self.random.choice([2, 3, 4, 6]))
        self.emit("}")
        self.counters.pop()

    def swap(self, depth):
        """A loop that hands two tiles round."""
        singles = [tile for tile in self.tiles["vec"] if self.types[tile] == tile_type()]
        if not singles:
            return
        upper, kind = self.unknown(), tile_type()
        first, second = self.name("a"), self.name("b")
        starts = (
            f"{first} = {self.random.choice(singles)}, {second} = {self.random.choice(singles)}"
        )
        self.counters.append(self.name("k"))
        self.emit(
            f"{self.name('r')}:2 = scf.for {self.counters[-1]} = %c0 to {upper} step %c1"
            f" iter_args({starts}) -> ({kind}, {kind}) {{"
        )
        self.types |= {first: kind, second: kind}
        self.tiles["vec"] += [first, second]
        self.block(depth, 4)
        del self.tiles["vec"][-2:]
        self.emit(f"scf.yield {second}, {first} : {kind}, {kind}")
        self.emit("}")
        self.counters.pop()

    def branch(self, depth):
        condition = self.value("if", f"arith.cmpi slt, {self.unknown()}, %c2 : index")
        self.emit(f"scf.if {condition} {{")
        self.block(depth)
        if self.random.random() < 0.6:
            self.emit("} else {")
            self.block(depth)
        self.emit("}")

    def repeat(self, depth):
        upper, before, after = self.unknown(), self.name("n"), self.name("m")
        self.emit(f"{self.name('r')} = scf.while ({before} = %c0) : (index) -> index {{")
        self.counters.append(before)
        self.block(depth)
        condition = self.value("if", f"arith.cmpi slt, {before}, {upper} : index")
        self.emit(f"scf.condition({condition}) {before} : index")
        self.emit("} do {")
        self.emit(f"^bb0({after}: index):")
        self.counters[-1] = after
        self.block(depth)
        self.emit(f"scf.yield {self.value('n', f'arith.addi {after}, %c1 : index')} : index")
        self.emit("}")
        self.counters.pop()


def random_kernel(seed):
    builder = Builder(seed)
    builder.declare()
    builder.block(builder.random.choice([1, 2, 3, 3]), builder.random.choice([2, 4, 8, 16]))
    if builder.random.random() < 0.15:
        builder.block(0, 60)
    target = builder.random.choice(["a3", "a5"])
    arguments = f"%gm: !pto.ptr<f32>, %choices: !pto.ptr<i64>, %input: {WINDOW}, %x: f32"
    head = [
        f'module attributes {{pto.target_arch = "{target}"}} {{',
        f"func.func @k({arguments}) {{",
    ]
    return "\n".join([*head, *builder.lines, "return", "}", "}", ""])
