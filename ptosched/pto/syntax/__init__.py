"""Reading PTO text, and rewriting it."""
