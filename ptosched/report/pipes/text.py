"""The pipes report as `key=value` lines."""

from collections.abc import Iterator

from ptosched.passes.sync.section import Estimate, FlagUse, FunctionResult, PipesSection
from ptosched.report.pipes.words import listed, op_at


def render(section: PipesSection) -> Iterator[str]:
    for function in section.functions:
        yield from (f"pipes: {line}" for line in _function(function))


def _function(function: FunctionResult) -> Iterator[str]:
    yield (
        f"function={function.name} line={function.line} target={function.target}"
        f" origin={function.origin} flags={len(function.flags)} merged={function.merged}"
    )
    if function.estimate:
        yield from _estimate(function.estimate)
    yield from map(_flag, function.flags)
    yield from (f"barrier={pipe} count={count}" for pipe, count in function.barriers)
    check = function.check
    yield (
        f"check errors={check.errors} warnings={check.warnings} runs={check.runs}"
        f" ops={check.ops_run}/{check.ops} paths={'all' if check.all_paths else 'some'}"
    )
    yield from (f"unchecked line={gap.line} {gap.what}" for gap in check.unchecked)


def _estimate(estimate: Estimate) -> Iterator[str]:
    limit = estimate.limit
    yield (
        f"estimate cycles={estimate.cycles} dataflow={estimate.dataflow_cycles}"
        f" overlap={estimate.overlap:.2f}"
    )
    line = f" line={limit.line}" if limit.line else ""
    yield f"limit={limit.kind} name={limit.name}{line} cycles={limit.cycles}"
    yield from (f"pipe={load.pipe} ops={load.ops} busy={load.busy}" for load in estimate.pipes)


def _flag(flag: FlagUse) -> str:
    line = (
        f"flag={flag.source}->{flag.destination} ids={listed(flag.ids)}"
        f" sets={listed(flag.set_lines)} waits={listed(flag.wait_lines)}"
    )
    if hazard := flag.hazard:
        line += (
            f" hazard={hazard.kind} earlier={op_at(hazard.earlier)} later={op_at(hazard.later)}"
            f" bytes={hazard.memory.replace(' ', '')}{' carried' * hazard.carried}"
        )
    return line + " implied" * flag.implied
