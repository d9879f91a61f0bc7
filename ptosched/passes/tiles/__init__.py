"""--sched for tile kernels. docs/tiles.md says what it does for users.

Analyses:   statements.py   what each op touches, and which ops nothing may cross
            buffers.py      the sets of tiles through which data flows, which move as one
            simulation.py   quick times for a schedule that is not written yet
Rewrites:   flags.py, split.py, unroll.py, redundancy.py (with dead_ops.py) and resident.py make
            versions of a function; the last two ask tile_values.py
Schedule:   order.py, slots.py and placement.py choose it for a version; plans.py puts them
            together, and emit.py writes the result
The pass:   search.py times each plan with its flags, and has the best confirmed; functions.py
            does that for a module, and schedule.py is the entry
"""
