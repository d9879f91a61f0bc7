"""Private. Views of what --optimize-ctrl did."""
