"""`ptosched-dispatch`: replays an NPU run with other kernel times, policies or cores.

    cli.py        the command and its options
    tables.py     a finished study, for people
    export.py     the same as JSON, or as a Perfetto trace
    study.py      replays, checks and measures
    levers.py     changes that are worth a try
    explain.py    why one run is longer than another
    detect.py     which policy a recording ran under
    kernels.py    what --sched=on gains on each kernel
    changes.py    what the user asks to be different from the input
    check.py      is a run legal? Knows nothing of sim/
    metrics.py    figures of a run, recorded or replayed, and the bounds
    read/         graphs and recordings become a workload
    sim/          the simulator; the policies are in sim/policies.py
    model/        the machine, the tasks, and the record of a subtask that ran

Times are whole nanoseconds, so that sums are exact. Users see microseconds.
"""
