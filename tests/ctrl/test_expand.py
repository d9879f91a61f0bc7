"""--expand-mad on random MADs, against the bits that the ISA gives each clause."""

import random
import re
import subprocess

from ctrl.execute import ONES, Run, read
from hypothesis import given
from hypothesis import strategies as st

import ptosched

EXPAND = ptosched.Options(expand_mad=True, input_format="pto")
BOTH = ptosched.Options(expand_mad=True, optimize_ctrl=True, input_format="pto")
OPS = ["mad", "mad_acc", "mad_bias", "mad_mx", "mad_mx_acc", "mad_mx_bias"]
RUN_TIME = [
    ("unit_flag_value", "i32", 55, 3),
    ("acc_init", "i1", 63, 1),
    ("disable_gemv_value", "i1", 61, 1),
    ("bias_init", "i1", 62, 1),
]


class Case:
    """One random MAD in both forms, with the op, CTRL and packed word that it must come to."""

    def __init__(self, seed):
        chosen = random.Random(seed)
        self.op = chosen.choice(OPS)
        element = "f8E4M3FN" if "mx" in self.op else chosen.choice(["f32", "f16", "!pto.hif8"])
        spaces = [(element, "l0a"), (element, "l0b"), ("f32", "l0c"), ("f32", "bt")]
        pointers = spaces[: 3 + ("bias" in self.op)]
        self.types = {f"p{n}": "!pto.ptr<{}, {}>".format(*p) for n, p in enumerate(pointers)}
        self.numbers = {size: chosen.choice([1, 16, 48, 4095]) for size in "mnk"}
        self.types |= dict.fromkeys("mnk", "i64")
        self.fixed = [f"%{name}" for name in self.types]
        self.clauses, self.attributes, self.segments = [], [], [1] * len(self.types)
        self.bits = {45: "hif8" in element, 46: 0, 47: 0, 51: 0}
        self.fields = {63: self.op in ("mad", "mad_mx"), 62: "bias" in self.op}
        self.add_run_time_and_constant_clauses(chosen, element)
        self.constants = {name for name in self.numbers if chosen.random() < 0.5}

    def add_run_time_and_constant_clauses(self, chosen, element):
        if word := chosen.choice(["", "check_only", "check_and_set"]):
            self.add(f"unit_flag({word})", f"unit_flag_mode = #pto<mad_unit_flag_mode {word}>")
            self.fields[55] = 2 + (word == "check_and_set")
        if chosen.random() < 0.4:
            self.add("disable_gemv", "disable_gemv")
            self.fields[61] = 1
        if word := chosen.choice(["", "sat", "nosat"]):
            self.add(word, f"sat_mode = #pto.mad_sat_mode<{word}>")
            self.bits[48] = word == "nosat"
        if element == "f32" and (word := chosen.choice(["", "round_even", "round_away"])):
            self.add(f"tf32_mode({word})", f"tf32_mode = #pto<tf32_mode {word}>")
            self.bits |= {46: 1, 47: word == "round_away"}
        if chosen.random() < 0.4:
            self.add("n_dir", "n_dir")
            self.bits[51] = 1
        for word, type_, shift, mask in RUN_TIME:
            self.segments.append(int(chosen.random() < 0.3))
            if self.segments[-1]:
                self.clauses.append(f"{word}(%{word})")
                self.types[word] = type_
                self.numbers[word] = chosen.randrange(8 if type_ == "i32" else 2)
                self.fields[shift] = self.numbers[word] & mask

    def add(self, clause, attribute):
        self.clauses.append(clause)
        self.attributes.append(attribute)

    def text(self, generic):
        types = ", ".join(self.types.values())
        mad = f"pto.{self.op} {', '.join(self.fixed)} {' '.join(self.clauses)} : {types}"
        if generic:
            segments = f"operandSegmentSizes = array<i32: {', '.join(map(str, self.segments))}>"
            operands = ", ".join(f"%{name}" for name in self.types)
            properties = ", ".join([*self.attributes, segments])
            mad = f'"pto.{self.op}"({operands}) <{{{properties}}}> : ({types}) -> ()'
        arguments = [f"%{n}: {type_}" for n, type_ in self.types.items() if n not in self.constants]
        constants = [
            f"%{name} = arith.constant {self.numbers[name]} : {self.types[name]}"
            for name in sorted(self.constants)
        ]
        return "\n".join(
            [f"func.func @f({', '.join(arguments)}) {{", *constants, mad, "return }\n"]
        )

    def expected(self, entry):
        m, n, k = (self.numbers[size] for size in "mnk")
        packed = m | k << 12 | n << 24 | sum(v << shift for shift, v in self.fields.items())
        for bit, value in self.bits.items():
            entry = entry & ~(1 << bit) | value << bit
        return f"pto.{self.op.removesuffix('_acc')}_raw", entry, packed


@given(st.integers(0, 10**6), st.booleans(), st.integers(0, ONES))
def test_the_raw_op_gets_its_bits_and_ctrl_comes_back(seed, generic, entry):
    case = Case(seed)
    for options in (EXPAND, BOTH):
        output = ptosched.run(case.text(generic), options).output
        mad, end = Run(read(output), entry, **case.numbers).seen
        assert (*mad[:2], mad[-1]) == case.expected(entry)
        assert end == ("func.return", entry)


def test_mlir_accepts_what_generic_input_becomes(tool):
    texts = [Case(seed).text(generic=True) for seed in range(40)]
    outputs = [ptosched.run(text, options).output for text in texts for options in (EXPAND, BOTH)]
    command = [tool("mlir-opt-19"), "--allow-unregistered-dialect", "--split-input-file"]
    joined = "// -----\n".join(outputs)
    done = subprocess.run(command, input=joined, text=True, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("_raw") == len(outputs)


def test_a_damaged_mad_or_guard_gets_a_placed_error_or_a_checked_result():
    refused = 0
    for seed in range(700):
        chosen, text = random.Random(seed), Case(seed).text(generic=seed % 2)
        text = ptosched.run(text, EXPAND).output if seed % 3 == 0 else text
        tokens = re.findall(r"[\w%.#!]+\s*|\W", text)
        start = next(n for n, token in enumerate(tokens) if re.match(r"pto\.(mad|ctrl)", token))
        at = chosen.randrange(start, len(tokens))
        tokens[at : at + chosen.randrange(3)] = chosen.choices(tokens, k=chosen.randrange(2))
        try:
            assert ptosched.run("".join(tokens), BOTH, name="k.pto").diagnostics == []
        except ptosched.Error as error:
            assert re.match(r"k\.pto:\d+:\d+: error: (?!the expansion failed)", str(error)), seed
            refused += 1
    assert 200 < refused < 700
