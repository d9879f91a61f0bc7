"""Synchronisation: --insert-sync, --check-sync and the pipes report.

The inserter, `synchronise`, works on a function's outline (pto/pipes/outline.py):

    conflicts   which accesses may meet, and how many trips apart
    planner     a pair of flags or a barrier for each conflict that nothing orders yet, with
                `happens_before` to say what is ordered and `placement` to place the ends
    event_ids   ids for the `live_ranges` of the flags in the `plan`
    emit        the new ops

`mem_bars` orders the accesses within a vector scope.

The report is `summary`, from the checker's verdict and the timing in `estimate`.
"""
