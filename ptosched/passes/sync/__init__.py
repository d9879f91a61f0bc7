"""Private. Synchronisation of a core's pipes: --insert-sync, --check-sync and the pipes report.

The inserter, in the order of its work:

    outline     a function as a tree of statements
    addresses   where each access may lie, before the run
    conflicts   which accesses may meet, and how many trips apart, by `overlap`
    planner     a pair of flags or a barrier for each conflict that nothing orders yet, with
                `knowledge` to say what is ordered and `placement` and `links` to place the ends
    ids         event ids for the `ranges` of flags, and `relief` when there are too few
    emit        the edits
    checked     the check, and another round for what it doubts

The report is `summary`, from the checker's verdict and the timing in `estimate`.
"""
