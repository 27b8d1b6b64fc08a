"""What runs inside a process with VISTA itself, the `vista` package."""

from .workarounds import mend_vista

__all__ = ["mend_vista"]
