"""Looks for races and hangs, whoever placed the flags. It uses none of the inserter's analysis.

program         what of a function has to be run
machine         runs it on one choice of `inputs` and leaves a `trace`; `values` and `numbers`
                compute, and `loop_skipping` says which trips of a long loop can be left out
happens_before  replays a trace with vector clocks, by the rules in `hazards`. What it finds has
                happened, and is an error. `relations` says if other inputs could do worse, and
                `flag_usage` notes what each flag is good for
scopes          the same within a vector scope, and `fifo_slots` for one core's FIFOs
cross_core      runs the three `cores` of a mixed kernel as a `block`
all_paths       follows every path at once. What only this finds is a warning
verdict         gathers the `findings`, less those with an `acceptance`, and what was covered
messages        the words for those
"""
