"""Scheduling LLVM's machine IR. schedule.py is the pass.

LLVM allocates registers and adds waits and padding afterwards, so the order of the instructions is
all there is to decide.
"""
