"""Faults of structure that every run rejects. The reader has dealt with names and brackets."""

from ptosched.ir.diagnostics import Log, note
from ptosched.ir.ops import Op
from ptosched.pto.syntax.module import Module

_PARENTS_OF_TERMINATOR = {
    "func.return": ("func.func",),
    "scf.condition": ("scf.while",),
    "scf.yield": ("scf.for", "scf.if", "scf.while", "scf.execute_region", "scf.index_switch"),
    "pto.yield": ("pto.fusion_region",),
}


def verify(module: Module, log: Log) -> None:
    for op in module.ops():
        facts = module.facts(op)
        if facts.terminates:
            _verify_terminator(module, op, log)
        elif facts.synchronises:
            _verify_outside_scopes(module, op, log)
        elif op.name == "scf.for":
            _verify_loop(module, op, log)
        elif op.name.endswith("_state_guard"):
            _verify_guard(module, op, log)


def _verify_guard(module: Module, op: Op, log: Log) -> None:
    # Few inputs have a guard, and the others should not wait for its tables.
    from ptosched.pto.semantics.guards import verify_guard
    from ptosched.pto.semantics.registers import guarded_by

    if guarded_by(op):
        verify_guard(module, op, log)


def _verify_terminator(module: Module, op: Op, log: Log) -> None:
    parent, allowed = op.parent, _PARENTS_OF_TERMINATOR.get(op.name)
    if op is not op.block.ops[-1]:
        follower = op.block.ops[op.block.ops.index(op) + 1]
        after = note(module.locate(follower), f"'{follower.name}' follows it")
        log.error(module.locate(op), f"'{op.name}' must be the last op in its block", after)
    elif allowed and (not parent or (module.facts(parent).known and parent.name not in allowed)):
        place = f"'{parent.name}'" if parent else "the file"
        log.error(module.locate(op), f"'{op.name}' cannot end {place}")


def _verify_outside_scopes(module: Module, op: Op, log: Log) -> None:
    scope = next((outer for outer in op.ancestors() if module.facts(outer).vector_scope), None)
    if scope:
        advice = note(module.locate(scope), "the scope starts here; in it, use 'pto.mem_bar'")
        log.error(module.locate(op), f"'{op.name}' op must be outside '{scope.name}'", advice)


def _verify_loop(module: Module, op: Op, log: Log) -> None:
    blocks = op.blocks()
    if len(blocks) != 1 or len(op.operands) < 3 or len(blocks[0].arguments) != len(op.operands) - 2:
        problem = "'scf.for' needs a counter, two bounds, a step and a body of one block"
        log.error(module.locate(op), problem)
        return
    last = blocks[0].ops[-1:]
    given = len(last[0].operands) if last and last[0].name == "scf.yield" else 0
    carried = len(op.operands) - 3
    misplaced = any(module.facts(inner).terminates for inner in blocks[0].ops[:-1])
    if given != carried and not misplaced:
        problem = f"'scf.for' carries {carried} value(s), but its body yields {given}"
        log.error(module.locate(op), problem)
