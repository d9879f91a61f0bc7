"""The line format of ptoas's scheduler, so that FileCheck tests written for it keep working.

As there, nodes, edges and the timeline describe the input. `schedule`, `scope`, `loop`, `peak`
and `rewrite` lines are ours.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ptosched.report.schedule import facts
from ptosched.sched.instr import ROLES
from ptosched.sched.pressure import TopPressure
from ptosched.sched.search.result import FunctionResult, RegionResult, ScheduleSection, ScopeResult


def render(section: ScheduleSection) -> Iterator[str]:
    mode = "on" if section.applied else "analyze"
    for function in section.functions:
        yield from (f"vpto-scheduler: {line}" for line in _function(function, mode))


def _function(function: FunctionResult, mode: str) -> Iterator[str]:
    model, coverage = function.model, function.coverage
    yield (
        f"function={function.name} mode={mode} target={function.target} model={model.name} "
        f"issue-width={model.issue_width}"
    )
    for number, block in enumerate(function.blocks):
        yield f"block={number} regions={len(block.regions)}"
        for index, region in enumerate(block.regions):
            yield from _graph(index, region)
            yield from _issues(region)
            yield from _timeline(region)
            yield from _schedule(region)
    for scope in function.scopes:
        yield from _scope(scope)
    for kind, line, description in function.rewrites:
        yield f"rewrite kind={kind} line={line} {description}"
    yield "coverage " + " ".join(f"{role}={coverage.roles[role]}" for role in ROLES)
    for key, counts in (
        ("boundary-reason", coverage.boundary_reasons),
        ("unsupported-op", coverage.unsupported),
        ("unclassified-op", coverage.unclassified),
    ):
        yield from (f"{key}={name} count={count}" for name, count in sorted(counts.items()))


def _graph(index: int, region: RegionResult) -> Iterator[str]:
    problem = region.problem
    graph, instrs = problem.graph, problem.instrs
    written = {reg for instr in instrs for reg in instr.defs}
    read = {reg for instr in instrs for reg in instr.uses if reg.kind != "implicit"}
    known = sum(instr.sched_class.known for instr in instrs)
    yield (
        f"region={index} before={problem.region.before} after={problem.region.after} "
        f"nodes={graph.size} edges={len(graph.edges)} live-ins={len(read - written)} "
        f"live-outs={len(written.intersection(problem.live_out))} "
        f"top-ready={graph.predecessors.count([])} bottom-ready={graph.successors.count([])} "
        f"known-classes={known} unknown-classes={graph.size - known}"
    )
    heights = [0] * graph.size  # ptoas leaves out the latency of the last op
    for node in reversed(range(graph.size)):
        heights[node] = max((heights[s] + n for s, n in graph.successors[node]), default=0)
    for node, instr in enumerate(instrs):
        yield (
            f"node={node} original-index={node} op={instr.name} semantic={instr.role} "
            f"sched-class={instr.sched_class.name} known={str(instr.sched_class.known).lower()} "
            f"depth={graph.depth[node]} height={heights[node]}"
        )
    for first, second, kind, latency, reason in graph.edges:
        yield f"edge={first}->{second} kind={kind} strength=must latency={latency} reason={reason}"


def _issues(region: RegionResult) -> Iterator[str]:
    lifetimes = region.before.lifetimes
    pressure, slots, last = TopPressure(lifetimes), Counter[int](), None

    def by_set(counts: Iterable[int]) -> str:
        pairs = zip(lifetimes.sets, counts, strict=True)
        return "{" + ",".join(f"{name}:{count}" for name, count in pairs) + "}"

    for node, cycle, _, _ in region.before.steps:
        sched_class, earlier = region.problem.instrs[node].sched_class, pressure.current.copy()
        pressure.place(node)
        stall = 0 if last is None else max(0, cycle - last - 1)
        yield (
            f"issue node={node} cycle={cycle} slot={slots[cycle]} stall={stall} "
            f"sched-class={sched_class.name} "
            f"delta={by_set(map(int.__sub__, pressure.current, earlier))} "
            f"current={by_set(pressure.current)} peak={by_set(pressure.peak)}"
        )
        if sched_class.slots:
            slots[cycle] += 1
            last = cycle


def _timeline(region: RegionResult) -> Iterator[str]:
    use: defaultdict[int, Counter[str | None]] = defaultdict(Counter)
    for step, instr in facts.issued(region, region.before.steps):
        use[step.cycle][None] += 1
        for resource, _, cycles, at in instr.sched_class.reserves:
            for cycle in range(step.cycle + at, step.cycle + at + cycles):
                use[cycle][resource] += 1
    for cycle, counts in sorted(use.items()):
        units = " ".join(f"{name}={counts[name]}" for name in region.problem.model.resources)
        yield f"timeline cycle={cycle} issue={counts[None]} {units}"


def _schedule(region: RegionResult) -> Iterator[str]:
    before, after = region.before, region.after
    yield (
        f"schedule line={facts.lines(region)[0]} trips={region.problem.timing.trips} "
        f"cycles={before.cycles}->{after.cycles} bound={region.bound.cycles} "
        f"limit={facts.limiter(region.bound, after.excess > 0)} "
        f"copies={before.copies}->{after.copies} order={_listed(after.order)}"
    )
    for old, new in zip(before.peaks, after.peaks, strict=False):
        if old.registers and old.limit is not None:
            yield (
                f"peak set={old.pressure_set} registers={old.registers}->{new.registers} "
                f"limit={old.limit} line={old.line}->{new.line}"
            )


def _scope(scope: ScopeResult) -> Iterator[str]:
    before, after = scope.before, scope.after
    peaks = zip(before.peaks, after.peaks, strict=False)
    limited = "".join(
        f" {a.pressure_set}={a.registers}->{b.registers}" for a, b in peaks if a.limit
    )
    over = any(peak.excess for peak in after.peaks)
    yield (
        f"scope line={scope.line} cycles={before.cycles}->{after.cycles} "
        f"bound={after.bound.cycles} limit={facts.limiter(after.bound, over)}{limited}"
    )
    for line, trips, old, new, factor in scope.loops():
        yield (
            f"loop line={line} trips={'unknown' if trips is None else trips} factor={factor} "
            f"cycles-per-trip={old:.1f}->{'none' if new is None else format(new, '.1f')}"
        )


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))
