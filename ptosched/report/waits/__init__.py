"""Private. Views of the waits in AMDGPU assembly."""
