"""Private. Scheduling the vector scopes of VPTO code; schedule.py is the pass."""
