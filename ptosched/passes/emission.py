"""--validate-emission: reject what may not reach the back end."""

from dataclasses import dataclass

from ptosched.ir.diagnostics import Log
from ptosched.ir.passes import Outcome
from ptosched.pto.semantics.registers import guarded_by
from ptosched.pto.syntax.module import Module


@dataclass(frozen=True)
class ValidateEmission:
    """Synchronisation in a vector scope never gets this far: the verifier rejects it."""

    def run(self, module: Module, log: Log) -> Outcome:
        for function in module.functions:
            for op in filter(guarded_by, function.walk()):
                problem = f"'{op.name}' cannot reach the back end; remove it with --optimize-ctrl"
                log.error(module.locate(op), problem, code="guard-left")
        return Outcome(module.source)
