"""The waits report as `key=value` lines."""

from collections.abc import Iterator

from ptosched.amdgpu.section import WaitsSection
from ptosched.report.waits.json import figures


def render(section: WaitsSection) -> Iterator[str]:
    for function in section.functions:
        form = "allocated" if function.is_allocated else "vreg"
        yield (
            f"waits: function={function.name} target={function.target}"
            f" wave={function.wave_size} form={form} status={function.status}"
        )
        before, after = figures(function.before), figures(function.after)
        yield "waits: " + " ".join(f"{key}={before[key]}->{after[key]}" for key in before)
        for kind, line, message, cause in function.findings:
            yield f"waits: {kind} line={line}{f' cause={cause}' * bool(cause)}: {message}"
