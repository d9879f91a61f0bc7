"""A discrete-event model of the dispatcher in hw-native-sys/simpler.

It follows the `tensormap_and_ringbuffer` runtime. Each scheduler thread is a generator that yields
the time at which it goes on (thread.py), and the clock runs whichever is due first. Between two
yields a thread is alone with the shared state (runtime.py).
"""
