"""Private. Source text, edits, diagnostics, and the ops and values read from MLIR text."""
