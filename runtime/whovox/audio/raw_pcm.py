"""Incremental reading of raw PCM: interleaved, signed 16-bit little-endian (s16le) samples."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from whovox.audio import SAMPLE_RATE, Converter, Samples

_READ_SIZE_BYTES = 2**16
# Fewer than `signatures.FILE_SIGNATURE`, whose MP3 frame sync is also a common sample value.
_FILE_SIGNATURES = (b"RIFF", b"fLaC", b"OggS", b"ID3")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PcmFormat:
    """The sample rate, in Hz, and the number of interleaved channels of a raw PCM stream."""

    rate: int = SAMPLE_RATE
    channel_count: int = 1


def read_raw_pcm(
    descriptor: int,
    pcm_format: PcmFormat,
    *,
    channel: int | None = None,
    seconds: float | None = None,
    header_warning: str = "the raw PCM stream starts with the header of an audio file",
) -> Iterator[Samples]:
    """Yield up to `seconds` of audio from the file `descriptor` as 16 kHz mono, as it arrives.

    `channel` is counted from 1; None selects the one with voice activity. `header_warning` is
    logged if the stream starts with the signature of an audio file.
    """
    converter = Converter(pcm_format.rate, channel=channel)
    chunks = _read_frames(descriptor, pcm_format.channel_count, header_warning)
    for frames in limit_duration(chunks, seconds, pcm_format.rate):
        yield converter.convert(frames)
    yield converter.flush()


def limit_duration(
    chunks: Iterable[Samples], seconds: float | None, rate: int
) -> Iterator[Samples]:
    """Yield the first `seconds` of `chunks`, which are at `rate` Hz, or all of them for None."""
    remaining_count = sys.maxsize if seconds is None else round(min(seconds * rate, sys.maxsize))
    for chunk in chunks:
        yield chunk[:remaining_count]
        remaining_count -= len(chunk)
        if remaining_count <= 0:
            return


def _read_frames(descriptor: int, channel_count: int, header_warning: str) -> Iterator[Samples]:
    """Yield the whole frames of each read at once, and carry a partial frame to the next read."""
    shape = (-1,) if channel_count == 1 else (-1, channel_count)
    partial_frame, is_first_read = b"", True
    while data := os.read(descriptor, _READ_SIZE_BYTES):
        if is_first_read and data.startswith(_FILE_SIGNATURES):
            _logger.warning(header_warning)
        data, is_first_read = partial_frame + data, False
        sample_count = len(data) // (2 * channel_count) * channel_count
        partial_frame = data[2 * sample_count :]
        if sample_count:
            yield np.frombuffer(data, "<i2", sample_count).reshape(shape)
