"""Private. AMDGPU assembly and LLVM MIR: readers, instruction facts, waits and hazards."""
