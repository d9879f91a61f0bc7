"""ptosched: a checked scheduler for PTO/VPTO and AMDGPU."""

__version__ = "0.1.0"
