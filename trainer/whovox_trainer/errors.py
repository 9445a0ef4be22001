"""The trainer's exceptions."""

from collections.abc import Mapping

from whovox.errors import WhovoxError


class CorpusError(WhovoxError):
    """A corpus cannot be read, or has too little speech."""


class TrainingError(WhovoxError):
    """A setting is out of range, or training cannot continue."""


def check_limits(settings: object, limits: Mapping[str, tuple[float, float]]) -> None:
    """Raise TrainingError for the first attribute of `settings` that is outside its `limits`.

    `limits` maps an attribute's name to its inclusive minimum and maximum.
    """
    for name, (minimum, maximum) in limits.items():
        if not minimum <= (value := getattr(settings, name)) <= maximum:
            raise TrainingError(
                f"{name.replace('_', ' ')} is {value}, and must be from {minimum:g} to {maximum:g}"
            )
