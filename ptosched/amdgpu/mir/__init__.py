"""Private. LLVM's machine IR for AMDGPU, as `llc -stop-before=machine-scheduler` prints it.

reader.py makes a `Program` (program.py), and schedule.py is the pass. LLVM allocates registers and
adds waits and padding afterwards, so the order of the instructions is all there is to decide.
"""
