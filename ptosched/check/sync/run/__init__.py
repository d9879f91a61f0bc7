"""Runs a function on one choice of its inputs, and leaves a trace of what its pipes were given.

program        what of a function has to be run
inputs         chooses the inputs
machine        runs it and leaves a `trace`; `values` and `numbers` compute
loop_skipping  which trips of a long loop can be left out
relations      whether other inputs could make two accesses of a run meet
"""
