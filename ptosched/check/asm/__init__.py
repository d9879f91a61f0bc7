"""Checks of AMDGPU assembly, which share only the reader and the tables with the pass.

inflight.py and spacing.py judge one function; compare.py judges a new one against the old.
"""
