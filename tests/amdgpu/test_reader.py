"""Files as people save them, bad input, and limits."""

import json
from pathlib import Path
from random import Random

import pytest

import ptosched
from ptosched.amdgpu.asm import parser, program

EXAMPLES = sorted((Path(__file__).parents[2] / "examples/amdgpu").glob("*.s"))
CLEAN = next(path for path in EXAMPLES if path.stem == "multiply_add").read_text()
HEAD = '.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"\nk:\n'


def run(text, **options):
    return ptosched.run(text, ptosched.Options(**{"sched": "on", **options}), name="k.s")


def error(text, **options):
    with pytest.raises(ptosched.Error) as caught:
        run(text, **options)
    return str(caught.value.diagnostics[0]).splitlines()[0]


def words(text):
    lines = (line.split(";")[0].split("//")[0] for line in text.lstrip("\ufeff").splitlines())
    return [line.lower().replace(",", " ").split() for line in lines if line.strip()]


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "spaces": lambda text: text.replace("\t", "    "),
    "tabs": lambda text: text.replace(", ", ",\t").replace("dword ", "dword\t"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "chinese": lambda text: text.replace("\n", " ; 等待：v1，s_waitcnt\n"),  # noqa: RUF001
    "slashes": lambda text: text.replace(";", "//"),
    "upper case": lambda text: text.replace("global_", "GLOBAL_").replace("s_wait", "S_WAIT"),
    "all upper case": lambda text: text.upper().replace("AMDGCN-AMD-AMDHSA--GFX", "gfx"),
    "no commas": lambda text: text.replace(", ", " "),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(form):
    saved = SAVED[form](CLEAN)
    result = run(saved)
    assert words(result.output) == words(SAVED[form](run(CLEAN).output))
    assert not result.diagnostics
    assert result.output.count("\r\n") in (0, result.output.count("\n"))
    assert (result.output[0], result.output[-1]) == (saved[0], saved[-1])
    assert run(saved, sched="off").output == saved


@pytest.mark.parametrize("text", ["", "\n", "\ufeff", "; nothing\n", ".text\n", HEAD])
def test_a_file_with_no_code_comes_back(text):
    assert run(text).output == text


def test_a_byte_order_mark_stays_in_front_of_a_line_that_moves():
    text = "\ufeffv_mov_b32 v2, 0\nglobal_load_b32 v1, v0, s[4:5]\ns_endpgm\n"
    assert run(text, mcpu="gfx1100").output.startswith("\ufeffglobal_load_b32")


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("v_mov_b32 v256, 0", 11, "'v256' is past v255, the last on gfx1100"),
        ("s_mov_b64 s[105:106], 0", 11, "'s[105:106]' is past s105"),
        ("v_mov_b32 v0, v[3:1]", 15, "must run upwards"),
        ("v_mov_b32 v0, v[1:]", 15, "is no register range"),
        ("v_mov_b32 v0, a0", 15, "gfx1100 has no accumulator registers"),
        ("v_mov_b32 %vx1, 0", 11, "'%vx1' is no register"),
        ("v_mov_b32 %vv1, %vv", 17, "'%vv' is no register"),
        ("v_mov_b32 q1, 0", 11, "expected a register, not 'q1'"),
        ("v_add_f32 v0, v1, v", 19, "the register 'v' has no number"),
        ("v_add_f32 v0, v1,", 17, "too few operands for 'v_add_f32'"),
        ("v_add_f32", 10, "too few operands"),
        ("v_cmp_lt_f32 vcc_lo, v1", 24, "too few operands"),
        ("v_cndmask_b32 v0, v1, v2,", 25, "too few operands"),
        ("global_load_b32 v1, v0, s[4:", 26, "this '[' is not closed"),
        ("global_load_b32 v1, v0, s[4:5] offset:", 32, "'offset:' needs a value"),
        ("v_dual_mov_b32 v0, 1 ::", 24, "the line ends too early"),
        ("v_dual_mov_b32 v0, 1", 1, "needs '::' and a second half"),
        ("s_waitcnt vmcnt(", 16, "this '(' is not closed"),
        ("s_waitcnt vmcnt", 11, "expected a count such as vmcnt(0)"),
        ("s_waitcnt", 1, "needs an operand"),
        ("s_waitcnt vmcnt(64)", 11, "vmcnt takes 0 to 63 on this target, not 64"),
        ("s_waitcnt loadcnt(0)", 11, "'loadcnt' is not a counter"),
        ("s_wait_loadcnt 0", 16, "this target has no 's_wait_loadcnt'"),
        ("s_branch .Lgone", 1, "there is no label '.Lgone'"),
        ("s_branch", 9, "too few operands"),
        ("k:", 1, "'k' is defined twice"),
        ("/* open", 1, "never closed"),
        (".macro m", 1, "this '.macro' is never ended"),
        (".amdgpu_metadata\n- a: [", 1, "this '.amdgpu_metadata' is never ended"),
        ("s_nop 0\rs_nop 0", 8, "ends with CR alone"),
    ],
)
def test_a_bad_line_is_an_error_with_its_place(line, column, message):
    found = error(f"{HEAD}{line}\n")
    assert found.startswith(f"k.s:3:{column}: error: ") and message in found


def test_targets():
    assert "k.s:1:1: error: unknown target 'gfx803'" in error(HEAD.replace("1100", "803"))
    assert "unknown target 'sm_80'" in error("s_endpgm\n", mcpu="sm_80")
    assert "k.s:1:1: error: no AMDGPU target is named; pass --mcpu" in error("s_endpgm\n")
    assert "is read for gfx90a as --mcpu asks" in str(run(CLEAN, mcpu="gfx90a").diagnostics[0])
    assert "no AMDGPU instruction" in error("f:\n  add x0, x0, x1\n  ret\n", mcpu="gfx942")


def test_limits(monkeypatch):
    assert "limit of 600,000 words" in error(HEAD + "s_nop 0\n" * parser.MAX_WORDS)
    assert "longer than the limit" in error(HEAD + "s_nop " + "(" * 2 * parser.MAX_LINE_LENGTH)
    monkeypatch.setattr(program, "_MOST_FACTS", 0)
    text = EXAMPLES[0].read_text()
    result = run(text)
    assert result.output == text and "too many accesses" in str(result.diagnostics[0])


def test_names_stay_plain_text():
    result = run(CLEAN.replace("multiply_add", "[red]\x1bx"), sched="analyze")
    assert "Waits in [red]?x" in result.report("rich")
    assert json.loads(result.report("json"))["sections"][1]["functions"][0]["name"] == "[red]\x1bx"


PIECES = [
    *',:;[]()|-%"\\\n\t\0',
    *("::", "v[", "%vv", "vcc", "exec", "off", "glc", "lds", "9" * 30, "0x", "-1", "²", "null"),
    *(".L1:", ".if 1\n", ".set a, ", ".long 0\n", "s_clause 2\n", "s_getpc_b64 s[0:1]\n"),
    *("s_nop ", "PSEUDO_PHI ", "s_setpc_b64 ", "s_swappc_b64 ", "s_setreg_b32 ", "v_dual_"),
]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_a_mutated_file_gives_a_result_or_an_error(path, count=150):
    random, outcomes = Random(0), set()
    for _ in range(count):
        text = path.read_text()
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(text))
            at = text.rfind("\n", 0, at) + 1 if random.random() < 0.4 else at
            text = (
                text[:at] + random.choice([*PIECES, ""]) + text[at + random.choice((0, 0, 1, 9)) :]
            )
        try:
            result = run(text)
        except ptosched.Error:
            outcomes.add("error")
        else:
            outcomes.add("result")
            assert "failed its check" not in "".join(map(str, result.diagnostics)), text
            assert all(map(result.report, ("text", "json", "trace")))
    assert outcomes == {"error", "result"}


def test_the_comment_of_a_dropped_wait_stays():
    output = run(f"{HEAD}s_waitcnt vmcnt(0) ; why\nv_mov_b32 v1, 0\ns_endpgm\n").output
    assert output == f"{HEAD}; why\nv_mov_b32 v1, 0\ns_endpgm\n"
