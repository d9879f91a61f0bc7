"""--sched for tile kernels. docs/tiles.md says what it does for users.

statements.py  what each op touches, and which ops nothing may cross
buffers.py     the sets of tiles through which data flows, which move as one
unroll.py      } rewrites that may come first
redundancy.py  }
simulation.py  quick times for a schedule that is not written yet
order.py       } choose the schedule
slots.py       }
placement.py   }
emit.py        writes it
search.py      times each candidate with its flags, and has the best one confirmed
schedule.py    the pass
"""
