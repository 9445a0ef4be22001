"""Converts samples of any dtype, channel count and rate to 16 kHz mono int16."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from whovox.audio.channel_selection import ChannelSelector
from whovox.audio.decoded_block import BLOCK_LENGTH, DecodedBlock, Gap
from whovox.audio.validation import (
    MAX_CHANNELS,
    Int32RangeValidator,
    check_float_range,
    compute_peak,
    scale_to_float,
    validate_array,
)
from whovox.errors import AudioError
from whovox.kernels.parameters import SAMPLE_RATE

__all__ = ["MAX_CHANNELS", "MAX_RATE", "MIN_RATE", "Converter", "Gap", "Samples", "convert_blocks"]

type Samples = NDArray[np.int16]

MIN_RATE, MAX_RATE = 1000, 768_000

_INT32_TIMEOUT_SECONDS = 2
_INT16 = np.dtype(np.int16)


class Converter:
    """Converts a stream at `rate` Hz. The output does not depend on the chunk sizes.

    `channel` selects one channel, counted from 1; the default is the one with voice activity.
    `flush` rejects 16-bit values in int32 samples. If `is_live`, so does `convert` after 2 s.
    """

    def __init__(self, rate: int, *, channel: int | None = None, is_live: bool = True) -> None:
        if not MIN_RATE <= rate <= MAX_RATE:
            raise AudioError(
                f"a sample rate of {rate} Hz cannot be audio; "
                f"give it in Hz, from {MIN_RATE} to {MAX_RATE}"
            )
        if channel is not None and channel < 1:
            raise AudioError(f"there is no channel {channel}; channels are counted from 1")
        self._rate = rate
        self._channel = channel
        self._channel_count = 0
        self._selector: ChannelSelector | None = None
        self._resampler = None
        if rate != SAMPLE_RATE:
            import soxr

            # In float32, because soxr dithers int16, and the dither depends on the chunking.
            self._resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")
        self._peak = np.float32(1)
        self._is_passthrough = False
        self._int32_validator = Int32RangeValidator(
            _INT32_TIMEOUT_SECONDS * rate if is_live else np.inf
        )

    def convert(self, chunk: np.ndarray) -> Samples:
        """Convert the next (samples,) or (samples, channels) array; the result may be a view of it.

        Channel selection and resampling buffer some tens of milliseconds, which `flush` returns.
        """
        if (
            self._is_passthrough
            and type(chunk) is np.ndarray
            and chunk.dtype is _INT16
            and chunk.ndim == 1
        ):
            return np.ascontiguousarray(chunk)
        chunk = self._select_channels(validate_array(chunk))
        if chunk.dtype.kind == "f":
            check_float_range(chunk)
        elif chunk.dtype.itemsize == 4:
            self._int32_validator.update(chunk)
        if chunk.shape[1] > 1:
            self._selector = self._selector or ChannelSelector(self._rate, chunk.shape[1])
            return self._resample_and_quantise(self._selector.process_chunk(chunk))
        if chunk.dtype == _INT16 and self._rate == SAMPLE_RATE and self._peak == 1:
            self._is_passthrough = self._channel_count == 1
            return np.ascontiguousarray(chunk[:, 0])
        self._is_passthrough = False
        return self._resample_and_quantise(scale_to_float(chunk[:, 0]))

    def flush(self) -> Samples:
        """Return the buffered samples, at the end of the stream."""
        self._int32_validator.check_range()
        remainder = self._selector.flush() if self._selector else np.empty(0, np.float32)
        tail = self._resample_and_quantise(remainder, is_last=True)
        if self._resampler:
            self._resampler.clear()
        return tail

    def _select_channels(self, chunk: np.ndarray) -> np.ndarray:
        if chunk.ndim == 1:
            chunk = chunk[:, np.newaxis]
        if not len(chunk):
            return chunk[:, :1]
        channel_count = chunk.shape[1]
        if self._channel_count not in (0, channel_count):
            raise AudioError(
                f"the stream changed from {self._channel_count} to {channel_count} channels; "
                "give every chunk the shape (samples, channels), or start a new stream"
            )
        if self._channel is not None and self._channel > channel_count:
            raise AudioError(
                f"there is no channel {self._channel}, as the audio has only {channel_count}; "
                "choose one that it has, or omit the channel for automatic selection"
            )
        self._channel_count = channel_count
        return chunk if self._channel is None else chunk[:, self._channel - 1 : self._channel]

    def _resample_and_quantise(
        self, mono: NDArray[np.float32], *, is_last: bool = False
    ) -> Samples:
        """Return `mono` as 16 kHz int16. A peak above full scale reduces the gain."""
        if self._resampler:
            mono = self._resampler.resample_chunk(mono, last=is_last)
        scaled: NDArray[np.floating]
        if compute_peak(mono) > self._peak:
            peaks = np.maximum.accumulate(np.maximum(np.abs(mono), self._peak))
            self._peak = peaks[-1]
            scaled = mono * (np.float32(2**15) / peaks)
        else:
            scaled = mono * (np.float32(2**15) / self._peak)
        np.minimum(np.rint(scaled, out=scaled), 2**15 - 1, out=scaled)
        return scaled.astype(np.int16)


def convert_blocks(
    decoded_blocks: Iterable[DecodedBlock], channel: int | None
) -> Iterator[Samples]:
    """Yield `decoded_blocks` as non-empty 16 kHz blocks. The rate and channels may change."""
    converter, current_format = None, None
    for decoded_block in decoded_blocks:
        if isinstance(decoded_block, Gap):
            yield from _flush_converter(converter)
            yield from _generate_silence(round(decoded_block.seconds * SAMPLE_RATE))
            continue
        rate, samples = decoded_block
        if converter is None or (rate, samples.shape[1:]) != current_format:
            yield from _flush_converter(converter)
            converter = Converter(rate, channel=channel, is_live=False)
            current_format = rate, samples.shape[1:]
        if len(block := converter.convert(samples)):
            yield block
    yield from _flush_converter(converter)


def _flush_converter(converter: Converter | None) -> Iterator[Samples]:
    if converter and len(tail := converter.flush()):
        yield tail


def _generate_silence(sample_count: int) -> Iterator[Samples]:
    """Yield `sample_count` zeros as read-only views of one block."""
    zeros = np.zeros(min(sample_count, BLOCK_LENGTH), np.int16)
    zeros.flags.writeable = False
    for start in range(0, sample_count, BLOCK_LENGTH):
        yield zeros[: sample_count - start]
