"""Making the vector scopes of VPTO code faster; schedule.py is the pass."""
