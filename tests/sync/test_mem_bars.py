"""Order within a vector scope, against a graph of every access of a run.

`x = ld A` loads, and `st x A` stores, the register of block A; `sld` and `sst` are scalar. `A+i`
moves on with the counter of the loop around it. `z = x y` computes, and a word in capitals is a
barrier. `for BOUND {` and `if {` nest; `for BOUND c=x {` ... `} y` carries a register, as `r`.
"""

import random
import re
from itertools import accumulate

import pytest
from sync.small import coded

import ptosched
from ptosched.ir.source import Source
from ptosched.passes.sync.mem_bars import needless_mem_bars, unordered_accesses
from ptosched.passes.sync.synchronise import missing_mem_bars
from ptosched.pto.pipes.kernel import Kernel
from ptosched.pto.pipes.mem_bars import scopes_of
from ptosched.pto.syntax.module import Module

UB, REGISTER, MASK = "!pto.ptr<f32, ub>", "!pto.vreg<64xf32>", "!pto.mask<b32>"
BLOCKS = {"A": 0, "B": 1, "C": 2, "D": 16, "E": 32}
CLASSES = {"vlds": "VLD", "vsts": "VST", "load": "LD", "store": "ST"}
BINARY = f"{REGISTER}, {REGISTER}, {MASK} -> {REGISTER}"


def _address(word):
    return f"%{word[0]}[{'%row' if '+' in word else '%c0'}]"


def _lines(words):
    depth = 0
    for word in words:
        match word.split():
            case [x, "=", "ld", at]:
                yield f"%{x} = pto.vlds {_address(at)} : {UB} -> {REGISTER}"
            case [x, "=", "sld", at]:
                yield f"%{x}_s = pto.load {_address(at)} : {UB} -> f32"
                yield f"%{x} = pto.vmuls %k, %{x}_s, %all : {REGISTER}, f32, {MASK} -> {REGISTER}"
            case [z, "=", x, y]:
                yield f"%{z} = pto.vadd %{x}, %{y}, %all : {BINARY}"
                yield f"%{z}_used = pto.vcadd %{z}, %all : {REGISTER}, {MASK} -> {REGISTER}"
            case ["st", x, at]:
                yield f"pto.vsts %{x}, {_address(at)}, %all : {REGISTER}, {UB}, {MASK}"
            case ["sst", at]:
                yield f"pto.store %f, {_address(at)} : {UB}, f32"
            case ["for", bound, *carried, "{"]:
                depth += 1
                head = f"scf.for %i{depth} = %c0 to %{bound} step %c1"
                for name, initial in (one.split("=") for one in carried):
                    head = f"%{name}_r = {head} iter_args(%{name} = %{initial}) -> ({REGISTER})"
                yield f"{head} {{\n%row{depth} = arith.muli %i{depth}, %c64 : index"
            case ["if", "{"]:
                yield "scf.if %test {"
            case ["}", *yielded]:
                yield from (f"scf.yield %{y} : {REGISTER}" for y in yielded)
                yield "}"
            case [kind]:
                yield f'pto.mem_bar "{kind}"'


def scope(words):
    words = [word.strip() for word in words.split(";")] if isinstance(words, str) else words
    rows, lines = [], []
    for line in _lines(words):
        lines.append(line.replace("%row]", f"{next((r for r in rows[::-1] if r), '%c0')}]"))
        if "{" in line:
            rows.append(next(iter(re.findall(r"%row\d+", line)), None))
        elif line == "}":
            rows.pop()
    return "\n".join(
        [
            'module attributes {pto.target_arch = "a5"} {',
            "func.func @k(%given: index, %test: i1, %f: f32) {",
            *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 64, 500)),
            "%n = arith.minui %given, %c3 : index",
            *(f"%at{name} = arith.constant {256 * n} : i64" for name, n in BLOCKS.items()),
            *(f"%{name} = pto.castptr %at{name} : i64 -> {UB}" for name in BLOCKS),
            "pto.vecscope {",
            f'%all = pto.pset_b32 "PAT_ALL" : {MASK}',
            f"%k = pto.vbr %f : f32 -> {REGISTER}",
            *lines,
            "}\nreturn\n}\n}\n",
        ]
    )


class Run:
    """Runs the text, a line at a time. Each access holds the set of those that it comes after."""

    def __init__(self, text, trips, test):
        self.lines = text[text.index("%k = ") :].splitlines()[1:-4]
        self.trips, self.test = trips, test
        self.accesses, self.barriers, self.sources = [], [], {}
        self.run(0, len(self.lines), {})

    def is_unordered(self):
        return any(
            block == its and "ST" in f"{kind} {other}" and n not in after
            for later, (kind, block, after) in enumerate(self.accesses)
            for n, (other, its, _) in enumerate(self.accesses[:later])
        )

    def run(self, at, end, counters):
        while at < end:
            line = self.lines[at]
            names = re.findall(r"%(\w+)", line)
            if line.endswith("{"):
                at = self.nested(at, counters)
            elif "mem_bar" in line:
                self.barriers.append((len(self.accesses), line.split('"')[1]))
            elif "[" in line:
                self.access(line, names, counters)
            elif " = " in line:
                self.sources[names[0]] = set().union(*(self.sources.get(n, ()) for n in names[1:]))
            at += 1

    def nested(self, at, counters):
        line, sources = self.lines[at], self.sources
        depths = accumulate(one.endswith("{") - (one == "}") for one in self.lines[at:])
        last = at + list(depths).index(0)
        bound = re.search(r"to %(\w+)", line)
        count = self.test if not bound else self.trips if bound[1] == "n" else int(bound[1][1:])
        carried = re.search(r"%(\w+) = scf.*iter_args\(%(\w+) = %(\w+)", line)
        value = carried and sources.get(carried[3], set())
        row = re.match(r"%(row\d+)", self.lines[at + 1]) if bound else None
        for trip in range(count):
            if carried:
                sources[carried[2]] = value
            self.run(at + 1, last, counters | ({row[1]: trip} if row else {}))
            value = carried and sources.get(self.lines[last - 1].split()[1][1:], set())
        if carried:
            sources[carried[1]] = value
        return last

    def access(self, line, names, counters):
        kind = CLASSES[re.search(r"pto\.(\w+)", line)[1]]
        name, offset = re.search(r"%(\w)\[%(\w+)\]", line).groups()
        after = set().union(*(self.sources.get(name, ()) for name in names))
        for count, word in self.barriers:
            for n, (other, _, _) in enumerate(self.accesses[:count]):
                units = "".join("V" if one[0] == "V" else "S" for one in (other, kind))
                if word in (f"{other}_{kind}", f"{units}_ALL"):
                    after.add(n)
        after |= {n for n, (other, _, _) in enumerate(self.accesses) if "V" not in other + kind}
        after = after.union(*(self.accesses[n][2] for n in after))
        self.accesses.append((kind, BLOCKS[name] + counters.get(offset, 0), after))
        if "LD" in kind:
            self.sources[names[0]] = {len(self.accesses) - 1}


def ever_unordered(text):
    return any(Run(text, trips, test).is_unordered() for trips in range(4) for test in (0, 1))


def random_words(seed):
    choice, count = random.Random(seed), iter(range(1000))
    kinds = ["VST_VLD", "VST_VLD", "VLD_VST", "VST_VST", "VV_ALL", "VST_LD", "SV_ALL", "LD_VST"]

    def block(values, depth):
        for _ in range(choice.randint(2, 5 - depth)):
            name, at = f"v{next(count)}", choice.choice("ABCDE") + choice.choice(["", "", "+i"])
            roll, value = choice.random(), choice.choice(values[-2:])
            if roll < 0.3:
                yield f"{name} = {choice.choice(['ld'] * 5 + ['sld'])} {at}"
            elif roll < 0.38:
                yield f"{name} = {value} {choice.choice(values)}"
            elif roll < 0.65:
                yield f"st {value} {at}" if choice.random() < 0.9 else f"sst {at}"
            elif roll < 0.8 or depth == 2:
                yield choice.choice(kinds)
            elif roll < 0.85:
                yield from ["if {", *block(values[:], depth + 1), "}"]
            else:
                inner = [*values, name]
                yield f"for {choice.choice(['c1', 'c3', 'n'])} {name}={value} {{"
                yield from block(inner, depth + 1)
                yield f"}} {choice.choice(inner[-2:])}"
                values.append(f"{name}_r")
            if roll < 0.38:
                values.append(name)

    return list(block(["k"], 0))


def read(text):
    kernel = Kernel(Module(Source("k.pto", text)))
    return kernel, scopes_of(kernel, kernel.module.functions[0])[0]


def mended(text):
    """By the inserter alone, so that the checker cannot hide a fault."""
    kernel, _ = read(text)
    edits = missing_mem_bars(kernel, kernel.module.functions)
    return kernel.module.source.rewritten(edit for own in edits.values() for edit in own).text


def test_random_scopes():
    broken = needless = 0
    for seed in range(160):
        text = scope(random_words(seed))
        expected = ever_unordered(text)
        assert any("missing-mem-bar" in found for found in coded(text)) == expected, seed
        assert unordered_accesses(*read(text)) or not expected, seed
        right = mended(text)
        assert not ever_unordered(right), seed
        kernel, inside = read(right)
        gone = {kernel.module.line(op) for op in needless_mem_bars(kernel, inside)}
        kept = (line for n, line in enumerate(right.splitlines(), 1) if n not in gone)
        assert not ever_unordered("\n".join(kept)), seed
        broken, needless = broken + expected, needless + bool(gone)
    assert 30 < broken < 130 and needless > 20


def outline_of(text):
    words = re.findall(r'mem_bar "(\w+)"|pto\.(vlds|vsts|load|store)\b|scf\.(for)|(\n\})', text)
    return " ".join("".join(word).strip() for word in words[:-3])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("st k A; st k B; x = ld A; y = ld B", "vsts vsts VST_VLD vlds vlds"),
        ("x = ld A; st x A", "vlds vsts"),
        ("x = ld A; st k A", "vlds VLD_VST vsts"),
        ("x = ld A; st x B; y = ld B; st y A", "vlds vsts VST_VLD vlds vsts"),
        ("x = ld A; st k B; for n {; y = ld B; }", "vlds vsts VST_VLD for vlds }"),
        ("x = ld A; st k B; for c1 {; y = ld B; st k A; }", "vlds vsts VV_ALL for vlds vsts }"),
        ("st k A; x = sld A", "vsts VST_LD load"),
        ("sst A; x = sld A; sst A", "store load store"),
        ("for n {; x = ld D+i; st x D+i; }", "for vlds vsts }"),
        ("for n {; x = ld A; st x A; }", "for VST_VLD vlds vsts }"),
        ("for n c=k {; x = ld A+i; z = x c; } z; st c_r A", "for vlds } vsts"),
    ],
)
def test_the_fewest_and_weakest_barriers(words, expected):
    output = ptosched.run(scope(words), ptosched.Options(insert_sync=True, werror=True)).output
    assert outline_of(output) == expected


def test_two_stores_are_only_a_warning():
    assert coded(scope("st k A; st k A")) == ["warning missing-mem-bar"]


def test_a_load_that_begins_below_a_store_is_an_error_if_all_its_lanes_count():
    def shifted(words):
        return coded(scope(words).replace("arith.constant 256 ", "arith.constant 128 "))

    assert shifted("st k B; x = ld A; st x E") == ["error missing-mem-bar"]
    assert shifted("st k B; x = ld A") == ["warning missing-mem-bar"]


def test_a_trip_in_the_middle_of_a_long_loop_is_found():
    assert coded(scope("for c500 {; st k A+i; }; x = ld E")) == ["error missing-mem-bar"]


def test_only_the_second_of_two_barriers_is_needless():
    kernel, inside = read(scope("st k A; VST_VLD; VST_VLD; x = ld A"))
    assert needless_mem_bars(kernel, inside) == [op for op in inside.walk() if "bar" in op.name][1:]


def test_a_pointer_that_a_loop_advances_needs_no_barrier():
    loop = f"""%end = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %D) -> ({UB}) {{
      %x = pto.vlds %p[%c0] : {UB} -> {REGISTER}
      pto.vsts %x, %p[%c0], %all : {REGISTER}, {UB}, {MASK}
      %next = pto.addptr %p, %c64 : {UB} -> {UB}
      scf.yield %next : {UB}
    }}"""
    text = scope("HERE").replace('pto.mem_bar "HERE"', loop)
    assert mended(text) == text
    assert "VST_VLD" in mended(text.replace("%p, %c64", "%p, %c2"))


def test_a_barrier_that_a_later_one_makes_needless_is_dropped():
    """The first trip asks for one before the loop, and the one for later trips does for both."""
    words = "st k A; for c3 {; x = ld A; st x A; }"
    assert outline_of(mended(scope(words))) == "vsts for VST_VLD vlds vsts }"


def test_one_unaligned_stream_needs_no_barrier_within_itself():
    align = "!pto.align"
    start = f"%start = pto.init_align : {align}"
    store = (
        f"%a{{0}}, %p{{0}} = pto.vstus {{1}}, %three, %k, {{2}} : {align}, i32, {REGISTER}, {UB}"
    )
    store += f" -> {align}, {UB}"
    stream = "\n".join([start, store.format(1, "%start", "%A"), store.format(2, "%a1", "%p1")])
    for words, barriers in (("HERE", 0), ("for c3 {; HERE; }", 1)):
        text = scope(words).replace(
            'pto.mem_bar "HERE"', f"%three = arith.constant 3 : i32\n{stream}"
        )
        assert mended(text).count("VST_VST") == barriers
