"""Turns a graph, or the files of a recorded run, into a workload.

load.py        which files, and what kind each is
document.py    JSON values that know their place in the file
graph.py       a hand-written graph
records.py     timing records, in three layouts
trace.py       the merged Perfetto trace
capture.py     what either of those two says
deps.py        deps.json
join.py        a capture and its dependencies become tasks
overheads.py   what the dispatcher's work cost in a capture
"""
