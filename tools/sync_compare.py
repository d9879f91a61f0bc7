"""Compare the flags of --insert-sync with another compiler's, by ptosched's own estimate.

usage: python tools/sync_compare.py BARE FLAGGED

BARE is a folder of tile kernels without flags, and FLAGGED has the same files with the other's.
"""

import json
import statistics
import sys
from pathlib import Path

import ptosched

_SLOW = 1.1


def slack(text: str) -> float | None:
    """Estimated cycles over those that the data alone allows. A bare kernel gets our flags."""
    report = json.loads(ptosched.run(text, ptosched.Options(sched="analyze")).report("json"))
    estimates = [
        function["estimate"]
        for section in report["sections"]
        if section["kind"] == "pipes"
        for function in section["functions"]
        if function["estimate"]
    ]
    least = sum(estimate["dataflow_cycles"] for estimate in estimates)
    return sum(estimate["cycles"] for estimate in estimates) / least if least else None


def main(bare: Path, flagged: Path) -> None:
    rows = []
    for path in sorted(bare.glob("*.pto")):
        if (other := flagged / path.name).exists():
            ours, theirs = (slack(one.read_text(encoding="utf-8")) for one in (path, other))
            if ours and theirs:
                rows.append((ours, theirs))
    for name, ratios in zip(("ptosched", "other"), zip(*rows, strict=True), strict=True):
        mean, slow = statistics.geometric_mean(ratios), sum(ratio > _SLOW for ratio in ratios)
        print(f"{name}: x{mean:.3f} of the dataflow limit; {slow} of {len(ratios)} over x{_SLOW}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
