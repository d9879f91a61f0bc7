"""Looks for races and hangs, whoever placed the flags. It uses none of the inserter's analysis.

run/            runs a function on chosen inputs, and leaves a trace
happens_before  replays a trace with vector clocks, by the rules in `hazards`. What it finds has
                happened, and is an error. `flag_usage` notes what each flag is good for
scopes          the same within a vector scope, and `fifo_slots` for one core's FIFOs
cross_core      runs the three `cores` of a mixed kernel as a `block`
all_paths       follows every path at once. What only this finds is a warning
verdict         gathers the `findings`, less those with an `acceptance`, and what was covered
messages        the words for those
"""
