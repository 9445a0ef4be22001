"""The exception of sketching and of compressive fitting."""

from whovox.errors import WhovoxError


class SketchError(WhovoxError, ValueError):
    """A sketch is corrupt, or incompatible with another sketch, the data or the requested fit."""
