"""ptosched: a checked scheduler for PTO/VPTO and AMDGPU.

The names in `__all__` are the public interface; docs/python.md describes them. Every submodule
is private and may change in any release.
"""

from ptosched.api import Error, Result, run
from ptosched.driver.options import Options
from ptosched.system.version import VERSION

__all__ = ["Error", "Options", "Result", "run"]
__version__ = VERSION
