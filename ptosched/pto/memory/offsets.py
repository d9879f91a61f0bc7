"""What the offset in `%pointer[%offset]` counts. Checkers may use this too."""

from ptosched.ir.ops import Op
from ptosched.pto.syntax import spelling
from ptosched.pto.syntax.module import Module


def offset_unit(module: Module, op: Op) -> int | None:
    """The bytes in one unit of the offset of an access or an addptr, if the text tells."""
    facts = module.facts(op)
    if facts.offset_bytes:
        return facts.offset_bytes
    element: str | None
    if facts.offset_counts == "pointer":
        pointers = (spelling.pointer_type(module.type_of(value)) for value in op.operands)
        element = next((pointer.element for pointer in pointers if pointer), None)
    elif facts.offset_counts == "result":
        results = module.result_types(op)
        element = spelling.vector_element(results[0]) if results else None
    else:
        element = spelling.vector_element(module.type_of(op.operands[0])) if op.operands else None
    return spelling.element_bytes(element) if element else None
