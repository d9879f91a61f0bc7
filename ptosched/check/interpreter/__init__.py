"""Do two functions write the same bytes? `find_difference` runs both and compares.

Integers are computed. Every other byte is a fingerprint of how it was made, so tiles may move,
loops may fuse and values may stay in registers, as long as what leaves the core is the same. Flags
and barriers are passed over: whether they keep this order on the device is for check/sync to say.

    compare     chooses the inputs, and says what differs
    run         one function on one choice of inputs: `machine` has control flow and integers
    any_op, tile_ops, vector_ops    what each kind of op does to the `core`
    tiles, vectors, memory          valid bytes, lanes and fingerprints
"""
