"""Audio input: converts a file or an array to 16 kHz mono int16, block by block.

    header_repair -> decoding (libsndfile, or ffmpeg with tracks and timestamps) -> conversion

`conversion` validates the samples, selects a channel and resamples. `microphone` is live input.
"""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from whovox.audio.conversion import Converter, Samples, convert_blocks
from whovox.audio.decoded_block import BLOCK_LENGTH
from whovox.audio.decoding import decode_file
from whovox.audio.tracks import check_track_number
from whovox.audio.validation import validate_array
from whovox.errors import AudioError
from whovox.kernels.parameters import SAMPLE_RATE

__all__ = [
    "SAMPLE_RATE",
    "Audio",
    "Converter",
    "Samples",
    "get_audio_name",
    "read_audio",
    "read_blocks",
]

type Audio = str | os.PathLike[str] | BinaryIO | np.ndarray


def get_audio_name(audio: Audio) -> str | None:
    """Return the path of `audio`, if it is a path or an open file that knows its path."""
    name = audio if isinstance(audio, str | os.PathLike) else getattr(audio, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None


def read_blocks(
    audio: Audio,
    *,
    rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
    on_progress: Callable[[float], object] = lambda _fraction: None,
) -> Iterator[Samples]:
    """Yield `audio` as C-contiguous blocks of 16 kHz mono int16, in constant memory.

    `audio` is the path of a file, an open binary file, which is read from its current position, or
    an array of shape (samples,) or (samples, channels) with its `rate` in Hz. A file states its own
    rate. `channel` selects one channel, counted from 1; the default is the one with voice activity.
    `track` selects one audio track, counted from 1; an array has one. Without it `channel` refers
    to track 1, and without either the tracks are mixed. Gaps in a file's timestamps become silence.
    A block may be a read-only view. `on_progress` gets the fraction that has been read.

    Raises AudioError, which names the file and the cause.
    """
    is_file = isinstance(audio, str | os.PathLike) or hasattr(audio, "read")
    if is_file and not isinstance(audio, np.ndarray):
        if track is None and channel is not None:
            track = 1
        try:
            yield from convert_blocks(decode_file(audio, track, on_progress), channel)
        except AudioError as error:
            raise AudioError(f"{get_audio_name(audio) or 'the open file'}: {error}") from error
        return
    audio = validate_array(audio)
    check_track_number(track, 1)
    if rate is None:
        raise AudioError("an array does not state its sample rate; pass it, as in rate=16000")
    yield from convert_blocks(_split_array(audio, rate, on_progress), channel)


def _split_array(
    samples: np.ndarray, rate: int, on_progress: Callable[[float], object]
) -> Iterator[tuple[int, np.ndarray]]:
    length = max(len(samples), 1)
    for start in range(0, length, BLOCK_LENGTH):
        yield rate, samples[start : start + BLOCK_LENGTH]
        on_progress(min((start + BLOCK_LENGTH) / length, 1))


def read_audio(
    audio: Audio, *, rate: int | None = None, channel: int | None = None, track: int | None = None
) -> Samples:
    """Return `audio` as one new 16 kHz mono int16 array. See `read_blocks` for the arguments."""
    blocks = read_blocks(audio, rate=rate, channel=channel, track=track)
    return np.concatenate([np.empty(0, np.int16), *blocks])
