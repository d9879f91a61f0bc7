"""Private. Views of the pipes report."""
