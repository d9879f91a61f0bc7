"""Runs a kernel of random_kernels.py, flags and all. It shares nothing with the product.

Memory is whole blocks. Each pipe and flag holds the set of ops that it knows to have finished.
"""

import operator
import random
import re
from collections import defaultdict

from sync.random_kernels import BLOCK

VALUE = re.compile(r"%\w+")
ARITHMETIC = {
    "addi": operator.add,
    "subi": operator.sub,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "cmpi": operator.lt,
}
PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")


class Fault(Exception):
    pass


def parse(text):
    """Each op is its line and its regions."""
    stack = [("", [[]])]
    for line in map(str.strip, text.splitlines()):
        if line.startswith("}"):
            stack[-1][1].append([]) if line.endswith("{") else stack.pop()
        elif line:
            stack[-1][1][-1].append(op := (line, [[]]))
            stack += [op] * line.endswith("{")
    return stack[0][1][0][0][1][0][0][1][0]


class Run:
    def __init__(self, text, seed, loads_in_order):
        self.in_order = {"S", "V"} if '"a5"' in text else {"S"}
        self.loads_in_order = loads_in_order
        self.random = random.Random(seed)
        self.values = {"%input": []}
        self.known = dict.fromkeys(PIPES, 0)
        self.issued = dict.fromkeys(PIPES, 0)
        self.users = defaultdict(lambda: [0, 0])
        self.flags = {}
        self.count = 0

    def block(self, ops, arguments=()):
        for line, regions in ops:
            results, _, rest = line.partition(" = ") if line[0] == "%" else ("", "", line)
            name, names = re.match(r"[\w.^]+", rest)[0], VALUE.findall(rest)
            if name in ("scf.yield", "scf.condition"):
                return [self.values[value] for value in names]
            if name == "^bb0":
                self.values.update(zip(names, arguments, strict=True))
            elif name.startswith("scf."):
                getattr(self, "do_" + name[4:])(names, regions)
            else:
                self.values[results] = self.op(name, rest, [self.values.get(v) for v in names])
        return []

    def do_for(self, names, regions):
        carried = [self.values[name] for name in names[5::2]]
        for counter in range(*(self.values[name] for name in names[1:4])):
            self.values.update(zip([names[0], *names[4::2]], [counter, *carried], strict=True))
            carried = self.block(regions[0])

    def do_if(self, names, regions):
        self.block([*regions, []][not self.values[names[0]]])

    def do_while(self, names, regions):
        self.values[names[0]] = 0
        while (handed := self.block(regions[0]))[0]:
            (self.values[names[0]],) = self.block(regions[1], handed[1:])

    def op(self, name, text, operands):
        dialect, _, name = name.partition(".")
        if name == "constant":
            return int(text.split()[1])
        if dialect == "arith":
            return ARITHMETIC[name](*operands)
        if name.startswith("alloc_"):
            space, rows = re.search(r"<(\w+), (\d+)x", text).groups()
            return [(space, operands[0] // BLOCK + row) for row in range(int(rows))]
        if name == "multi_tile_get":
            return [("vec", operands[0][0][1] + operands[1])]
        if name == "partition_view":
            return [("gm", operands[1])]
        if name == "load_scalar":
            return self.random.randrange(5)
        if "PIPE_" in text:
            self.signal(
                name, re.findall(r"PIPE_(\w+)", text), operands or re.findall(r"ID(\d+)", text)
            )
        elif name == "store_scalar":
            self.work(text, "S", [], [("gm", 1)])
        elif name == "tsetval":
            self.work(text, "S", [], operands[-1])
        elif name.startswith("t"):
            reads = [block for operand in operands[:-1] for block in operand]
            pipe = {"tload": "MTE2", "tadd": "V", "tmov": "MTE1", "tmatmul": "M"}.get(name)
            self.work(
                text, pipe or ("FIX" if reads[0][0] == "acc" else "MTE3"), reads, operands[-1]
            )
        return None

    def work(self, text, pipe, reads, writes):
        needed = 0
        for block in reads + writes:
            needed |= self.users[block][1]
        for block in writes:
            needed |= self.users[block][0]
        if pipe in self.in_order or (pipe == "MTE2" and self.loads_in_order):
            needed &= ~self.issued[pipe]
        if needed & ~(self.known[pipe] | self.known["S"]):
            raise Fault(f"race at {text}")
        self.count += 1
        self.issued[pipe] |= 1 << self.count
        for writing, blocks in enumerate((reads, writes)):
            for block in blocks:
                self.users[block][writing] |= 1 << self.count

    def signal(self, name, pipes, event):
        if name == "barrier":
            everything = pipes == ["ALL"]
            self.known["S" if everything else pipes[0]] |= sum(
                self.issued[pipe] for pipe in (PIPES if everything else pipes)
            )
            return
        key = *pipes, int(event[0])
        if key[2] > (6 if set(pipes) == {"S", "V"} else 7):
            raise Fault(f"{key} is out of range")
        if name.startswith("set") == (key in self.flags):
            raise Fault(f"{name} {key} out of turn")
        if name.startswith("set"):
            self.flags[key] = self.known[key[0]] | self.known["S"] | self.issued[key[0]]
        else:
            self.known[key[1]] |= self.flags.pop(key)


def fault_in(text, runs=30, loads_in_order=False):
    """The first fault on some random paths, or None."""
    body = parse(text)
    for seed in range(runs):
        run = Run(text, seed, loads_in_order)
        try:
            run.block(body)
        except Fault as fault:
            return f"run {seed}: {fault}"
        if run.flags:
            return f"run {seed}: {list(run.flags)} left set"
    return None
