"""Private. The scheduler core. Nothing in here knows a target or an op by name."""
