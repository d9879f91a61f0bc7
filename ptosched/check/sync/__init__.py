"""Private. Looks for races and hangs among a core's pipes, whoever placed the flags.

It reads ops with the readers in pto/sync/, and uses none of the inserter's analysis.

    program     what of a function has to be run
    machine     runs it on one choice of inputs, and leaves a trace; `numbers` computes, and
                `steady` says which trips of a long loop can be left out
    order       replays a trace with vector clocks, by the rules in `hazards`. What it finds has
                happened, and is an error. `usage` notes what each flag is good for
    allpaths    follows every path at once. What only this finds is a warning
    verdict     chooses the inputs, and says what was covered
    messages    the diagnostics
"""
