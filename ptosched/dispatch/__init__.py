"""`ptosched-dispatch`: replays an NPU run under another dispatch policy.

    cli.py        the command and its options
    tables.py     a finished study, for people
    export.py     the same as JSON, or as a Perfetto trace
    study.py      replays, checks and measures
    changes.py    what the user asks to be different from the input
    check.py      is a run legal? Knows nothing of sim/
    metrics.py    figures of a run, recorded or replayed, and the bounds
    read/         graphs and recordings become a workload
    sim/          the simulator; the policies are in sim/policies.py
    model/        the machine, the tasks, and the record of a subtask that ran

Times are whole nanoseconds, so that sums are exact. Users see microseconds.
"""
