"""Reading assembly. reader.py makes a `Program` (program.py)."""
