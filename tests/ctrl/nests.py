"""Random nests of loops, branches, guards and explicit accesses."""

import random

MAD_TYPES = "!pto.ptr<f16, l0a>, !pto.ptr<f16, l0b>, !pto.ptr<f32, l0c>, i64"
ALWAYS = 1 << 45 | 1 << 46 | 1 << 47 | 1 << 51
MODES = [(ALWAYS, 0), (ALWAYS, 1 << 51), (ALWAYS | 1 << 48, 1 << 48 | 1 << 46), (1 << 48, 0)]
BOUNDS = ["%n0", "%n1", "%n2", "%n3"]
ARGUMENTS = ", ".join(
    [
        "%a: !pto.ptr<f16, l0a>, %b: !pto.ptr<f16, l0b>, %c: !pto.ptr<f32, l0c>, %word: i64",
        *(f"{name}: index" for name in BOUNDS),
    ]
)
WEIGHTS = {
    "guard": 8,
    "round_trip": 4,
    "loop": 7,
    "branch": 4,
    "flag": 2,
    "consumer": 2,
    "long_trip": 1,
    "read": 0.5,
    "write": 1,
    "call": 0.5,
    "scope": 0.5,
    "tangle": 0.5,
}


class Nest:
    """All `pto` ops are in generic form, so that mlir-opt can read the text."""

    def __init__(self, seed, without=()):
        self.random = random.Random(seed)
        # Leaving some kinds out of each nest gives the others room to combine.
        kinds = [k for k in WEIGHTS if k not in without and self.random.random() < 0.75]
        self.kinds = list(dict.fromkeys(["guard", *kinds]))
        self.modes = self.random.sample(MODES, self.random.choice([1, 1, 2, 3]))
        self.count = 0
        body = [
            *(f"%c{n} = arith.constant {n} : index" for n in range(3)),
            *self.block(0, BOUNDS),
            "return",
        ]
        lines = ["func.func private @other()", f"func.func @nest({ARGUMENTS}) {{"]
        self.text = "\n".join([*lines, *indented(body), "}", ""])

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def block(self, depth, indices):
        lines = []
        kinds = [
            k for k in self.kinds if depth < 4 or k not in ("loop", "branch", "long_trip", "scope")
        ]
        for _ in range(
            self.random.randint(2, 5) if depth == 0 else self.random.choice([0, 1, 1, 2, 2, 3])
        ):
            (kind,) = self.random.choices(kinds, [WEIGHTS[kind] for kind in kinds])
            lines += getattr(self, kind)(depth + 1, indices)
        return lines

    def mad(self):
        return f'"pto.mad_raw"(%a, %b, %c, %word) {{id = {self.name()[2:]}}} : ({MAD_TYPES}) -> ()'

    def guard(self, depth, indices):
        controlled, required = self.random.choice(self.modes)
        bits = f"controlled_bits = {controlled} : i64, required_bits = {required} : i64"
        return ['"pto.ctrl_state_guard"() ({', "  " + self.mad(), f"}}) {{{bits}}} : () -> ()"]

    def changed(self, saved):
        controlled, required = self.random.choice(self.modes)
        lines, word = [], saved
        for bit in (bit for bit in range(64) if controlled >> bit & 1):
            position, result = self.name(), self.name()
            op = f"pto.sbitset{required >> bit & 1}"
            lines.append(f"{position} = arith.constant {bit} : i64")
            lines.append(f'{result} = "{op}"({word}, {position}) : (i64, i64) -> i64')
            word = result
        return [*lines, set_ctrl(word)]

    def around(self, inside):
        saved = self.name()
        return [get_ctrl(saved), *self.changed(saved), *inside, set_ctrl(saved)]

    def round_trip(self, depth, indices):
        return self.around([self.mad()])

    def long_trip(self, depth, indices):
        return self.around(self.block(depth, indices))

    def tangle(self, depth, indices):
        """Saves and restores in no order."""
        saved = [self.name()]
        lines = [get_ctrl(saved[0])]
        for _ in range(self.random.randint(2, 7)):
            old, step = self.random.choice(saved), self.random.randrange(4)
            if step == 0:
                saved.append(self.name())
            lines += [[get_ctrl(saved[-1])], self.changed(old), [set_ctrl(old)], [self.mad()]][step]
        return lines

    def loop(self, depth, indices):
        counter, before = self.name(), []
        lower = self.random.choice(["%c0"] * 4 + ["%c1", self.random.choice(indices)])
        upper = self.random.choice(["%c2", "%c2", "%c1", *indices])
        if self.random.random() < 0.15:
            before = [f"{(late := self.name())} = arith.subi {upper}, %c1 : index"]
            upper = late
        body = self.block(depth, [*indices, counter])
        return [
            *before,
            f"scf.for {counter} = {lower} to {upper} step %c1 {{",
            *indented(body),
            "}",
        ]

    def branch(self, depth, indices):
        test = self.name()
        lines = [f"{test} = arith.cmpi eq, {self.random.choice(indices)}, %c1 : index"]
        lines += [f"scf.if {test} {{", *indented(self.block(depth, indices))]
        if self.random.random() < 0.6:
            lines += ["} else {", *indented(self.block(depth, indices))]
        return [*lines, "}"]

    def scope(self, depth, indices):
        return ["scf.execute_region {", *indented([*self.block(depth, indices), "scf.yield"]), "}"]

    def flag(self, depth, indices):
        return ['"pto.set_flag"() : () -> ()']

    def consumer(self, depth, indices):
        return [f'"pto.copy_matrix_cc_to_gm"() {{id = {self.name()[2:]}}} : () -> ()']

    def read(self, depth, indices):
        word = self.name()
        return [get_ctrl(word), f'"pto.set_fpc"({word}) : (i64) -> ()']

    def write(self, depth, indices):
        saved = self.name()
        number = self.random.choice([0, 8, -1, 1 << 48 | 1 << 45])
        constant, shifted = f"{saved} = arith.constant {number} : i64", self.name()
        one = [f"{saved} = arith.constant 1 : i64"]
        return self.random.choice(
            [
                [set_ctrl("%word")],
                [get_ctrl(saved), *self.changed(saved)],
                [constant, set_ctrl(saved)],
                [constant, *self.changed(saved)],
                [constant, f"{shifted} = arith.ori {saved}, %word : i64", set_ctrl(shifted)],
                [*one, f"{shifted} = arith.shli {saved}, {saved} : i64", set_ctrl(shifted)],
            ]
        )

    def call(self, depth, indices):
        return [self.random.choice(["func.call @other() : () -> ()", '"pto.novel"() : () -> ()'])]


def get_ctrl(name):
    return f'{name} = "pto.get_ctrl"() : () -> i64'


def set_ctrl(name):
    return f'"pto.set_ctrl"({name}) : (i64) -> ()'


def indented(lines):
    return ["  " + line for line in lines]
