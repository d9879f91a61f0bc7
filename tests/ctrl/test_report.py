import json
import re
from pathlib import Path
from typing import get_args

import pytest

import ptosched
from ptosched.passes.ctrl.section import (
    Accesses,
    Blocker,
    Cause,
    CtrlSection,
    Depth,
    FunctionResult,
    LoopResult,
)
from ptosched.report.document import Look, Results, document

GEMM = (Path(__file__).parents[2] / "examples/ctrl/gemm.pto").read_text()
BOTH = ptosched.Options(expand_mad=True, optimize_ctrl=True, input_format="pto")


def counts(reads, writes, bit_ops):
    return {"reads": reads, "writes": writes, "bit_ops": bit_ops}


def test_json_gives_accesses_by_depth_and_lines_of_the_users_file():
    (section,) = json.loads(ptosched.run(GEMM, BOTH).report("json"))["sections"]
    blocker = {"cause": "observer", "line": 24, "op": "pto.mte_l0c_gm"}
    assert section == {
        "kind": "ctrl",
        "functions": [
            {
                "name": "gemm",
                "line": 4,
                "register": "CTRL",
                "status": "optimized",
                "depths": [
                    {"depth": 0, "before": counts(0, 0, 0), "after": counts(1, 0, 1)},
                    {"depth": 1, "before": counts(0, 0, 0), "after": counts(0, 2, 0)},
                    {"depth": 2, "before": counts(2, 4, 8), "after": counts(0, 0, 0)},
                ],
                "loops": [
                    {"line": 11, "depth": 1, "hoisted": False, "blocker": blocker},
                    {"line": 12, "depth": 2, "hoisted": True, "blocker": None},
                ],
            }
        ],
    }


@pytest.mark.parametrize("width", [40, 80, 140])
def test_rich_has_a_sentence_for_every_cause_and_fits(width):
    loops = [LoopResult(n, 1, Blocker(c, 100 + n, "pto.op")) for n, c in enumerate(get_args(Cause))]
    depths = [Depth(0, Accesses(4, 8, 16), Accesses(1, 2, 1))]
    section = CtrlSection([FunctionResult("f", 1, "CTRL", "optimized", depths, loops)])
    page = document(Results("k.pto", [section]), "rich", Look(width=width))
    assert len(re.findall(r"no, line 1\d\d:", page)) == len(loops)
    assert max(map(len, page.splitlines())) <= width
    assert "…" not in page


def test_names_from_the_input_stay_plain_text():
    depths = [Depth(0, Accesses(), Accesses())]
    section = CtrlSection([FunctionResult("[red]\x1b[2J", 1, "CTRL", "unchanged", depths, [])])
    pages = [document(Results("k.pto", [section]), format) for format in ("rich", "text", "json")]
    assert "@[red]?[2J" in pages[0]
    assert "\x1b" not in "".join(pages)


def test_a_file_with_nothing_to_do_says_so():
    result = ptosched.run("func.func @f() {\n  return\n}\n", BOTH)
    assert result.report() == "CTRL: no function has a guard or a write.\n"
