"""Small regions for a made-up machine, written without any target."""

from ptosched.ir.source import Source
from ptosched.sched.instr import Instr, Reg
from ptosched.sched.model_file import parse_model
from ptosched.sched.regions import Region
from ptosched.sched.search.problem import Problem

MODEL_TEXT = """\
version = 1
name = "small"
issue_width = 2

[resources]
alu = 2
memory = 1
bus = 1

[pressure]
vector = 4
mask = 2

[classes.add]
latency = 2
reserves = [{ resource = "alu" }]

[classes.divide]
latency = 9
reserves = [{ resource = "alu", units = 1, cycles = 3 }]

[classes.load]
latency = 6
reserves = [{ resource = "memory" }, { resource = "bus", at = 2 }]

[classes.send]
latency = 1
reserves = [{ resource = "bus" }]

[classes.pair]
like = "add"
slots = 2
"""
MODEL = parse_model(Source("small.toml", MODEL_TEXT))


def regs(names):
    """Names that start with m are masks, and all others are vectors."""
    return tuple(Reg(n, "value", "mask" if n[0] == "m" else "vector") for n in names.split())


def instr(text, **more):
    """From `results = class operands`."""
    defs, _, rest = text.rpartition("=")
    name, _, uses = rest.strip().partition(" ")
    return Instr(name, 1, "schedulable", MODEL.classes[name], regs(uses), regs(defs), **more)


def problem(*instrs, live_out=""):
    region = Region([instr(i) if isinstance(i, str) else i for i in instrs])
    return Problem(region, MODEL, regs(live_out))
