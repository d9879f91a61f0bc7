"""Compare the cycles of the `a5` model with those of VfSimulator, scope by scope.

usage: python -m tools.vfsim_compare VFSIMULATOR_CHECKOUT FILE.pto...

Both get the input's order with every trip of its loops. VfSimulator has few ops, and is run with
32-bit floats: any other op stands in as the nearest one that it has. Mask and scalar ops are left
out. Scopes with a mem_bar are passed over, as are those of under 40 or over 2,000 ops.
"""

import contextlib
import io
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from statistics import median, quantiles

from ptosched.ir.diagnostics import Log
from ptosched.passes.vector.describe import Describer
from ptosched.passes.vector.schedule import MODELS
from ptosched.passes.vector.scope import Scope
from ptosched.passes.vector.selection import scopes_of, select
from ptosched.pto.syntax.module import read_module
from ptosched.sched.instr import Instr, Order, Reg
from ptosched.sched.model_file import load_model
from ptosched.sched.timing.flow import Bind, Flow, Stretch, weighted
from ptosched.sched.timing.out_of_order import OutOfOrderFlow
from ptosched.system.files import read_source

_LENGTHS = range(40, 2001)
_BY_CLASS = {
    "add": "VADD",
    "add-scalar": "VADDS",
    "multiply": "VMUL",
    "minmax": "VMAX",
    "abs": "VABS",
    "logic": "VAND",
    "shift": "VSHLS",
    "select": "VSEL",
    "compare": "VCMP_EQ",
    "broadcast": "VBR",
    "duplicate": "VDUP",
    "group-max": "VCGMAX",
    "exp": "VEXP",
    "divide": "VDIV",
    "reduce-max": "VCMAX",
    "reduce-add": "VCADD",
    "load": "VLDS",
    "store": "VSTS",
}
_BY_NAME = ("VSUB", "VMULS", "VMIN", "VMAXS", "VMINS", "VSHRS", "VCMIN", *_BY_CLASS.values())


Instructions = list[dict[str, object]]


class Program:
    """A flow as VfSimulator's instructions, each with a result of its own.

    VfSimulator has no `mem_bar` that orders accesses, so each begins a new one of the `phases`.
    """

    def __init__(self, flow: Flow) -> None:
        self.phases: list[Instructions] = [[]]
        self.has_stand_ins = False
        self._sources: dict[Reg, list[str]] = {}
        self._run(flow)

    def _run(self, flow: Flow) -> None:
        for part in flow:
            if isinstance(part, Stretch):
                for instr in part.instrs:
                    self._add(instr)
            elif isinstance(part, Bind):
                values = [self._sources.get(source, []) for source in part.sources]
                self._sources.update(zip(part.targets, values, strict=False))
            else:
                for _ in range(part.count):
                    self._run(part.body)

    def _add(self, instr: Instr) -> None:
        sources = [*{name: None for reg in instr.uses for name in self._sources.get(reg, ())}]
        kind, name = instr.sched_class, instr.name.removeprefix("pto.").upper()
        if instr.order is Order.FENCE:
            self.phases.append([])
            self._sources.clear()
        elif kind.slots and kind.reserves[0].resource != "scalar":
            self.has_stand_ins |= name not in _BY_NAME or kind.name not in _BY_CLASS
            op = name if name in _BY_NAME else _BY_CLASS[kind.like or kind.name]
            result = f"{'mem' if op == 'VSTS' else 'V'}{len(self.phases[-1])}"
            reads = ["memIn"] if op == "VLDS" else sources
            self.phases[-1].append({"type": "inst", "op": op, "src": reads, "dst": [result]})
            sources = [result]
        values = (reg for reg in instr.defs if reg.pressure_set in ("vector", "predicate"))
        self._sources.update(dict.fromkeys(values, sources))


def _flows(path: str) -> Iterator[Flow]:
    module = read_module(read_source(path), None, None)
    describer = Describer(module, load_model("a5", MODELS))
    for function in select(module, Log(), apply=False):
        for op in scopes_of(module, function):
            scope = Scope(describer, op)
            parts = weighted(scope.flow)
            length = sum(part.size * runs for part, runs in parts if isinstance(part, Stretch))
            if length in _LENGTHS and all(i.order is not Order.FENCE for i in scope.instrs):
                yield scope.flow


def their_cycles(checkout: str, instructions: Instructions) -> int | None:
    if checkout not in sys.path:
        sys.path.insert(0, checkout)
    simulator = import_module("api.simulator_costmodel").CoreVfCostModel
    loop = {"type": "loop", "iters": 1, "unroll": 1, "body": instructions}
    payload = {"dtype": "fp32", "params": {"max_cycles": 200_000}, "program": [loop]}
    with tempfile.TemporaryDirectory() as logs, contextlib.redirect_stdout(io.StringIO()):
        try:
            return int(simulator(out_dir=logs).run_payload(payload)["vf_end_cycle"])
        except AssertionError:  # It stops on a few streams.
            return None


def main(checkout: str, paths: list[str]) -> None:
    model = load_model("a5", MODELS)
    errors: dict[bool, list[float]] = {False: [], True: []}
    for path in paths:
        for flow in _flows(path):
            program, ours = Program(flow), OutOfOrderFlow(flow, model).cycles({})
            theirs = their_cycles(checkout, program.phases[0])
            print(f"{Path(path).name}: {ours}, against {theirs}")
            errors[program.has_stand_ins] += [abs(ours / theirs - 1)] if theirs else []
    for what, found in ("all scopes", errors[False] + errors[True]), ("no stand-in", errors[False]):
        if len(found) > 1:
            print(
                f"{what}: {len(found)}; median error {median(found):.1%}, nine in ten within "
                f"{quantiles(found, n=10, method='inclusive')[-1]:.1%}, worst {max(found):.1%}"
            )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
