"""Private. PTO and VPTO: the reader, the op tables, the verifier and the passes."""
