"""Private. Guards around matrix multiplies, and the fewest accesses to the register they set.

expand.py turns semantic MADs into guards. optimize.py then goes through these steps:

    trips.py      finds explicit save, set and restore sequences, which are guards in all but name
    demands.py    reduces a function to what each op needs the register to hold
    placement.py  decides where the register is read and written
    lowering.py   writes those accesses as text
    unwrap.py     takes the guards away from around their bodies
"""
