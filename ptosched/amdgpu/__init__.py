"""The syntax and semantics of AMDGPU code: the instruction set, and readers of assembly and MIR."""
