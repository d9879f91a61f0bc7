"""Small tile kernels over rows of global buffers, and what --sched=on makes of them.

A line is `[name =] op operands`, with a tile op's result last. `@in[i]` is block `i` of a buffer.
`for i 0 8` and `if c` open a region, `else` goes on with it, and `end` closes it.
`alloc a x` makes a tile `a` at the address of `x`.
"""

import json
import re

import ptosched

TILE = "!pto.tile_buf<vec, 16x256xf32>"
TILE_BYTES = 16384
VIEW, WINDOW = "!pto.tensor_view<?x?xf32>", "!pto.partition_tensor_view<16x256xf32>"
BUFFERS = ("in", "other", "out")


class _Writer:
    def __init__(self, types):
        self.lines, self.types, self.count = [], types, 0

    def value(self, text):
        self.count += 1
        self.lines.append(f"%t{self.count} = {text}")
        return f"%t{self.count}"

    def index(self, word):
        return self.value(f"arith.constant {word} : index") if word.isdigit() else f"%{word}"

    def operand(self, word):
        if block := re.fullmatch(r"@(\w+)\[(\w+)\]", word):
            row = self.value(f"arith.muli {self.index(block[2])}, %c16 : index")
            sizes = f"offsets = [{row}, %c0], sizes = [%c16, %c256]"
            view = f"pto.partition_view %{block[1]}_view, {sizes} : {VIEW} -> {WINDOW}"
            return self.value(view), WINDOW
        return f"%{word}", self.types.get(word, "f32")

    def line(self, text):
        name, *words = text.split()
        if name == "for":
            bounds = [self.index(word) for word in words[1:]]
            self.lines.append(f"scf.for %{words[0]} = {bounds[0]} to {bounds[1]} step %c1 {{")
        elif name == "if":
            test = f"arith.cmpi {words[1]}, {self.index(words[0])}, {self.index(words[2])} : index"
            self.lines.append(f"scf.if {self.value(test)} {{")
        elif name == "alloc":
            self.types[words[0]] = self.types[words[1]]
            address = f"addr = %at_{words[1]} : {self.types[words[1]]}"
            self.lines.append(f"%{words[0]} = pto.alloc_tile {address}")
        elif name in ("else", "end"):
            self.lines.append("} else {" if name == "else" else "}")
        elif name.startswith(("%", "pto.", "func.", '"')):
            self.lines.append(text.replace("TILE", TILE))
        else:
            *ins, out = map(self.operand, words)
            listed = (", ".join(part) for part in zip(*ins, strict=True))
            self.lines.append(f"pto.{name} ins({' : '.join(listed)}) outs({' : '.join(out)})")


def kernel(body, target="a3", name="k", **tiles):
    """Each tile has an address, in tiles of 16 KiB; or a pair of that and a type."""
    types = {n: tile[1] if isinstance(tile, tuple) else TILE for n, tile in tiles.items()}
    writer = _Writer(types)
    writer.lines += [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 16, 256, 4096)]
    for buffer in BUFFERS:
        layout = "shape = [%c4096, %c256], strides = [%c256, %c1]"
        writer.lines.append(f"%{buffer}_view = pto.make_tensor_view %{buffer}, {layout} : {VIEW}")
    for tile, place in tiles.items():
        address = round((place[0] if isinstance(place, tuple) else place) * TILE_BYTES)
        writer.lines.append(f"%at_{tile} = arith.constant {address} : i64")
        writer.lines.append(f"%{tile} = pto.alloc_tile addr = %at_{tile} : {types[tile]}")
    for line in filter(None, map(str.strip, body.replace(";", "\n").splitlines())):
        writer.line(line)
    pointers = ", ".join(f"%{buffer}: !pto.ptr<f32>" for buffer in BUFFERS)
    head = f"func.func @{name}({pointers}, %k: f32, %n: index) {{"
    return "\n".join(
        [
            f'module attributes {{pto.target_arch = "{target}"}} {{',
            head,
            *writer.lines,
            "return\n}\n}\n",
        ]
    )


class Scheduled:
    def __init__(self, text, **options):
        result = ptosched.run(text, ptosched.Options(**{"sched": "on", **options}))
        self.output = result.output
        self.said = [
            line.split(": ", 1)[1] for d in result.diagnostics for line in d.splitlines()[:1]
        ]
        sections = json.loads(result.report("json"))["sections"]
        self.functions = next(s["functions"] for s in sections if s["kind"] == "pipes")
        self.estimate = self.functions[0]["estimate"]
        self.improvement = self.functions[0]["improvement"]

    def changes(self, kind):
        return [change for change in self.improvement["changes"] if change["kind"] == kind]

    @property
    def ratio(self):
        """Of the cycles after and before, without the launch."""
        launch, gain = self.estimate["launch_cycles"], self.improvement
        return (gain["cycles_after"] - launch) / (gain["cycles_before"] - launch)

    @property
    def ops(self):
        found = re.findall(r"(?m)^\s*(?:%\w+ = )?(?:pto\.(t[a-z]+) |scf\.(for|if) )", self.output)
        return " ".join(map("".join, found))
