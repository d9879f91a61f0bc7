"""Checks that a rescheduled MIR file does what its input did.

Both texts are read afresh and each block is replayed, with nothing from the scheduler's graph:

- the same instructions are there, and the text outside the blocks is unchanged;
- nothing has crossed an instruction that must stay in place;
- every read sees the same write, lane by lane, and every register ends with the same write;
- no `killed`, `dead` or `undef` flag has become false;
- two memory accesses have changed places only if memory.py can show that it is harmless.

compare.py is the entry point.
"""
