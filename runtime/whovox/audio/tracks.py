"""Selects which of a container's audio tracks to decode."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from whovox.audio.validation import MAX_CHANNELS
from whovox.errors import AudioError

if TYPE_CHECKING:
    import av

# ISO 639-2 codes for undetermined, uncoded, multiple and no language, and a missing tag.
_UNSPECIFIED_LANGUAGES = {"und", "mis", "mul", "zxx", ""}


def check_track_number(track: int | None, track_count: int) -> None:
    """Raise AudioError unless `track` is None or from 1 to `track_count`."""
    if track is not None and not 1 <= track <= track_count:
        raise AudioError(
            f"there is no audio track {track}: tracks are counted from 1, "
            f"and the audio has {track_count}"
        )


def select_streams(streams: Sequence[av.AudioStream], track: int | None) -> list[av.AudioStream]:
    """Return the `streams` that have a decoder and form one recording, the default one first.

    `track` selects one, counted from 1. Otherwise, if the language tags differ, the streams in
    other languages than the default stream's are alternatives to it, and are excluded.
    """
    import av

    check_track_number(track, len(streams))
    candidates = streams if track is None else [streams[track - 1]]
    selected = [stream for stream in candidates if stream.codec_context is not None]
    selected.sort(key=lambda stream: av.stream.Disposition.default not in stream.disposition)
    if len({_get_language(stream) for stream in selected} - {None}) > 1:
        languages = {_get_language(selected[0]), None}
        selected = [stream for stream in selected if _get_language(stream) in languages]
    if len(selected) > MAX_CHANNELS:
        raise AudioError(
            f"the file has {len(selected)} audio tracks, and at most {MAX_CHANNELS} can be mixed; "
            "select one with the track option"
        )
    return selected


def _get_language(stream: av.AudioStream) -> str | None:
    language = (stream.language or "").lower()
    return None if language in _UNSPECIFIED_LANGUAGES else language
