"""Runs a function on numbers, sharing only the reader with the pass and its checker."""

import operator
import re

from ptosched.ir.source import Source
from ptosched.pto.syntax.module import Module

ONES = 2**64 - 1
BINARY = {
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.subi": operator.sub,
    "arith.shli": operator.lshift,
    "pto.sbitset0": lambda word, bit: word & ~(1 << bit),
    "pto.sbitset1": lambda word, bit: word | 1 << bit,
}
CONSUMERS = re.compile(r"pto\.(mad\w*_raw|copy_matrix_cc|mte_l0c)")
CLOBBERS = ("func.call", "pto.novel")


def read(text):
    return Module(Source("<test>", text))


class Run:
    """`seen` has each op that matters, with CTRL and its integer operands."""

    def __init__(self, module, ctrl, **arguments):
        self.module, self.ctrl = module, ctrl
        self.seen, self.reads, self.writes = [], 0, 0
        (body,) = module.functions[0].blocks()
        self.values = {value: arguments.get(value.name[1:], 0) for value in body.arguments}
        self.block(body)

    @property
    def accesses(self):
        return self.reads + self.writes

    def block(self, block):
        for op in block.ops:
            operands = [self.values[value] for value in op.operands]
            if op.name == "scf.yield":
                return operands
            step = self.holder if op.regions else self.step
            self.values.update(zip(op.results, step(op, operands), strict=False))
        return []

    def holder(self, op, operands):
        blocks = op.blocks()
        if op.name == "scf.for":
            for counter in range(*operands[:3]):
                self.values[blocks[0].arguments[0]] = counter
                self.block(blocks[0])
            return []
        if op.name == "scf.if":
            arms = blocks[:1] if operands[0] else blocks[1:]
            return self.block(arms[0]) if arms else []
        entry = self.ctrl
        if op.name == "pto.ctrl_state_guard":
            controlled, required = re.findall(r"_bits\W+?(-?\d+)", self.module.header(op))
            self.ctrl = entry & ~int(controlled) | int(required)
            self.reads, self.writes = self.reads + 1, self.writes + 2
        self.block(blocks[0])
        if op.name == "pto.ctrl_state_guard":
            self.ctrl = entry
        return []

    def step(self, op, operands):
        header = self.module.header(op)
        if op.name == "arith.constant":
            return [int({"true": "1", "false": "0"}.get(word := header.split()[0], word))]
        if op.name == "arith.cmpi":
            return [getattr(operator, header.partition(",")[0][-2:])(*operands)]
        if op.name in BINARY:
            return [BINARY[op.name](*operands)]
        if op.name in ("arith.extui", "arith.index_cast"):
            return operands
        if op.name == "pto.get_ctrl":
            self.reads += 1
            return [self.ctrl]
        if op.name == "pto.set_ctrl":
            self.writes += 1
            self.ctrl = operands[0] & ONES
            return []
        observes = CONSUMERS.match(op.name) or op.name in (*CLOBBERS, "func.return")
        self.seen.append((op.name, self.ctrl if observes else None, *(n & ONES for n in operands)))
        if op.name in CLOBBERS:
            self.ctrl = (self.ctrl * 0x9E3779B97F4A7C15 + 1) & ONES
        return []
