"""Reading LLVM's machine IR, as `llc -stop-before=machine-scheduler` prints it.

reader.py makes a `Program` (program.py).
"""
