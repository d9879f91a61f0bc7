"""Reports: pure functions of the sections that passes return."""
