"""Private. Views of a finished study. Each module has `render`, which returns the report's text."""
