"""Speaker names: any visible text, stored and compared in one normalised form."""

import re
import unicodedata
from typing import TYPE_CHECKING

from whovox.errors import SpeakerError
from whovox.escaping import escape_unprintable

if TYPE_CHECKING:
    from whovox.results import Turn

MAX_NAME_BYTES = 255

# Soft hyphens, zero-width spaces and bidirectional marks, which pasted text often contains.
_IGNORABLE_CHARACTERS = re.compile(
    r"[\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)
# Joiners shape Persian, Indic scripts and emoji, but have no effect at the start or after ASCII.
_REDUNDANT_JOINERS = re.compile(r"(?<![^\0-\x7f])[\u200c\u200d]+")
_BLANK_CHARACTERS = "\u115f\u1160\u2800\u3164\uffa0"  # Their Unicode categories are visible ones.


def normalise_name(name: str) -> str:
    """Return `name` as it is stored: in NFC, with ASCII spaces and no ignorable characters."""
    name = "".join(" " if unicodedata.category(char) == "Zs" else char for char in name)
    name = _REDUNDANT_JOINERS.sub("", _IGNORABLE_CHARACTERS.sub("", name))
    name = unicodedata.normalize("NFC", name).strip()
    if not remove_invisible_characters(name):
        raise SpeakerError("the speaker's name is empty or invisible; give one with a letter")
    check_storable_name(name)
    return name


def check_storable_name(name: str) -> None:
    """Raise SpeakerError if a model file cannot store `name`."""
    if not name or any(char == "\0" or unicodedata.category(char) == "Cs" for char in name):
        raise SpeakerError(f"the name {name!r} is not valid text; type it again, or rename it")
    if (byte_count := len(name.encode())) > MAX_NAME_BYTES:
        raise SpeakerError(
            f"the name {name[:20]!r}... has {byte_count} bytes, expected at most {MAX_NAME_BYTES}; "
            "shorten it"
        )


def remove_invisible_characters(name: str) -> str:
    """Return the characters of `name` that are visible by themselves."""
    return "".join(
        char
        for char in name
        if unicodedata.category(char) not in ("Cf", "Mn", "Zs") and char not in _BLANK_CHARACTERS
    )


def format_speaker(speaker: str | None) -> str:
    """Return `speaker` for display, quoted if it could be read as `(unknown)` or `(silence)`."""
    if speaker is None:
        return "(unknown)"
    return escape_unprintable(
        f'"{speaker}"' if remove_invisible_characters(speaker).startswith(("(", '"')) else speaker
    )


def format_turn_speaker(turn: Turn | None) -> str:
    """Return the speaker of `turn` for display: a name, or else the cluster, as `(speaker 2)`."""
    if turn and turn.speaker is None:
        return f"(speaker {turn.cluster})"
    return format_speaker(turn.speaker if turn else None)
