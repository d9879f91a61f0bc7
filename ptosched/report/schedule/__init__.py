"""Private. Views of a `ScheduleSection` (sched/result.py)."""
