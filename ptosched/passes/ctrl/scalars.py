"""New scalar ops, as lines of text."""

from ptosched.passes.ctrl.registers import WIDTH, WORD_TYPE
from ptosched.pto.semantics.arithmetic import signed
from ptosched.pto.syntax.editing import Names


class Scalars:
    """Each method adds to `lines`, and returns the name of the result."""

    def __init__(self, names: Names) -> None:
        self.lines: list[str] = []
        self._names = names

    def define(self, stem: str, text: str) -> str:
        name = self._names.fresh(stem)
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, stem: str, number: int, type_: str = WORD_TYPE) -> str:
        return self.define(stem, f"arith.constant {signed(number, WIDTH)} : {type_}")

    def binary(self, stem: str, name: str, left: str, right: str, type_: str = WORD_TYPE) -> str:
        return self.define(stem, f"arith.{name} {left}, {right} : {type_}")
