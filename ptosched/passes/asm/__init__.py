"""Scheduling AMDGPU assembly, with its waits and padding. schedule.py is the pass."""
