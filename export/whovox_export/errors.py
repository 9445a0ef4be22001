"""The exceptions of the export."""

from whovox.errors import WhovoxError


class ExportError(WhovoxError):
    """An export has invalid options, cannot be written, or would overwrite a user's file."""


class TranslationError(ExportError):
    """A kernel is outside the translatable subset of Python, or its tuning entry is invalid."""
