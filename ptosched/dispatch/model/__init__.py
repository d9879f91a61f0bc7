"""The machine and the tasks: what the readers make, and the simulator runs."""
