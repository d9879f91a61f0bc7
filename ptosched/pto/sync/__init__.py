"""Private. Synchronisation of a core's pipes: --insert-sync, --check-sync and the pipes report.

Readers, which the checker in check/sync/ shares:

    facts       pipes.toml: each op's pipes and accesses, and the flags that the hardware has
    signals     flags, barriers and buffer locks, in every spelling
    handles     the types of tiles, views and pointers
    places      the bytes that a tile, view or pointer stands for
    kernel      what each op of a module does on which pipe
    flow        the values that loops and branches hand on
    outline     a function as a tree of statements

The inserter, in the order of its work:

    addresses   where each access may lie, before the run
    conflicts   which accesses may meet, and how many trips apart, by `overlap`
    planner     a pair of flags or a barrier for each conflict that nothing orders yet, with
                `knowledge` to say what is ordered and `placement` and `links` to place the ends
    ids         event ids for the `lifetimes` of flags, and `relief` when there are too few
    emit        the edits

The report is `summary`, from the checker's verdict and the timing in `estimate`.
"""
