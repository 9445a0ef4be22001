"""The exception of the profiler."""

from whovox.errors import WhovoxError


class ProfileError(WhovoxError):
    """A target or a board is unknown, or the exported C did not build or run."""
