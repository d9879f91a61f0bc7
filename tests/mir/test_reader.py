import pytest
from mir.blocks import load, mir, scheduled

import ptosched


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (mir("%2:vgpr_32 = COPY %7"), "26:23: error: %7 is never given a register class"),
        (mir("%2:vgpr_32 = COPY %1.sub2"), "26:23: error: %1 is a 'sreg_64', which has no sub2"),
        (mir("%0:sreg_32 = COPY %1.sub0"), "26:5: error: %0 has the class 'vgpr_32', not"),
        (mir("%2:vgpr_32 = COPY $vgpr256"), "26:23: error:"),
        (mir("%2:vgpr_32 = V_MOV_B32_e32 0"), "26:33: error: V_MOV_B32_e32 lacks its 'implicit"),
        (mir("%2:vgpr_32 = COPY %0,"), "26:26: error: expected an operand"),
        (mir(load(2, "a")[:-5]), "26:74: error: this '(' is never closed"),
        (mir("S_BRANCH %bb.3"), "26:5: error: there is no block bb.3"),
        (mir(chip="gfx9000"), "6:21: error: unknown"),
        (mir().replace("amdgcn-amd", "x86_64-amd"), "2:20: error: this MIR is for 'x86_64"),
        (mir()[:60], "3:17: error: the file ends inside its embedded LLVM IR"),
    ],
    ids=range(11),
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(ptosched.Error) as raised:
        scheduled(text)
    assert str(raised.value).startswith(f"k.mir:{message}")


def test_a_fault_after_a_commented_marker_is_not_taken_for_llvm_ir():
    with pytest.raises(ptosched.Error, match="no block"):
        scheduled(mir("S_BRANCH %bb.3").replace("--- |", "--- | # the IR"))
