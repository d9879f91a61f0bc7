"""Guards around matrix multiplies, and the fewest accesses to the register that they set.

expand.py turns semantic MADs into guards. optimize.py then goes through these steps:

    round_trips.py   finds explicit save, set and restore sequences: guards in all but name
    requirements.py  reduces a function to what each op needs the register to hold
    placement.py     decides where the register is read and written
    emit.py          builds those accesses
"""
