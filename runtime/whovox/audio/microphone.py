"""Live audio from an input device, through PortAudio."""

import logging
import queue
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from whovox.audio.conversion import MAX_CHANNELS, Converter, Samples
from whovox.audio.device_selection import (
    Device,
    describe_open_failure,
    describe_unavailable_devices,
    devices,
    select_device,
)
from whovox.audio.portaudio import load_portaudio
from whovox.errors import DeviceError
from whovox.kernels.parameters import SAMPLE_RATE

__all__ = ["Device", "Microphone", "describe_unavailable_devices", "devices"]

_logger = logging.getLogger("whovox")

_CHUNKS_PER_SECOND = 50
_QUEUE_SECONDS = 30
_STALL_TIMEOUT_SECONDS = 3
_MUTE_WARNING_SECONDS = 5
_COMMON_RATES = (48000, 44100, 32000, 16000, 8000)


class Microphone:
    """Records inside its `with` block, and iterates over short 16 kHz mono int16 chunks.

    `device` is an index from `devices()` or part of a name, and `channel` counts from 1. Without
    them, it records the active one of the default device's first two channels. `overflows` counts
    the buffer overflows, in which audio was lost. Iteration raises DeviceError if the device stops.
    """

    def __init__(self, device: int | str | None = None, *, channel: int | None = None) -> None:
        self.device = select_device(device)
        self.overflows = 0
        self._channel = channel
        self._converter: Converter | None = None
        if channel is not None and not 1 <= channel <= self.device.channels:
            raise DeviceError(
                f'"{self.device.name}" has no channel {channel}; '
                f"choose one from 1 to {self.device.channels}"
            )

    def __enter__(self) -> Self:
        portaudio = load_portaudio()
        # Each item is the number of samples dropped before a chunk, and the chunk.
        self._queue: queue.SimpleQueue[tuple[int, np.ndarray]] = queue.SimpleQueue()
        self._dropped_sample_count = 0
        self._stream = self._open_stream()
        self._rate = round(self._stream.samplerate)
        try:
            self._stream.start()
        except portaudio.PortAudioError as error:
            self._stream.close()
            raise self._make_open_error(error) from error
        self._converter = Converter(self._rate, channel=self._channel)
        if self._rate < SAMPLE_RATE:
            _logger.warning(
                f'"{self.device.name}" records at only {self._rate} Hz, as some headsets do; '
                "it can identify only speakers who were enrolled through it"
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()
        # The stream's callback holds this object in a cycle, and soxr reports a resampler that
        # is still alive at exit as a leak.
        self._converter = None
        if self.overflows > 1:
            _logger.warning(f'"{self.device.name}" overflowed {self.overflows} times in total')

    def __iter__(self) -> Iterator[Samples]:
        has_logged_overflow = False
        muted_seconds = 0.0  # It becomes infinite at the first non-zero sample.
        while converter := self._converter:
            dropped_count, chunk = self._dequeue_chunk()
            if self.overflows and not has_logged_overflow:
                has_logged_overflow = True
                _logger.warning(
                    f'"{self.device.name}" overflowed, so some audio was lost; '
                    "the machine is too busy, or the output is read too slowly"
                )
            # Silence replaces dropped audio, so that later times still match the clock.
            gap_length = round(dropped_count * SAMPLE_RATE / self._rate)
            for offset in range(0, gap_length, SAMPLE_RATE):
                yield np.zeros(min(SAMPLE_RATE, gap_length - offset), np.int16)
            if muted_seconds < _MUTE_WARNING_SECONDS:
                muted_seconds = np.inf if chunk.any() else muted_seconds + len(chunk) / self._rate
                if _MUTE_WARNING_SECONDS <= muted_seconds < np.inf:
                    _logger.warning(
                        f'"{self.device.name}" has delivered only zeros for '
                        f"{_MUTE_WARNING_SECONDS} s; "
                        "check that it is not muted, and that this program may use the microphone"
                    )
            if len(samples := converter.convert(chunk)):
                yield samples
        raise DeviceError(f'"{self.device.name}" is not recording; read it inside a `with` block')

    def _enqueue_chunk(self, chunk: np.ndarray, length: int, _time: object, status: Any) -> None:
        """Queue or drop `chunk`. It runs on PortAudio's thread, which must never block."""
        self.overflows += status.input_overflow
        if self._queue.qsize() < _QUEUE_SECONDS * _CHUNKS_PER_SECOND:
            self._queue.put((self._dropped_sample_count, chunk.copy()))
            self._dropped_sample_count = 0
        else:
            self.overflows += not self._dropped_sample_count
            self._dropped_sample_count += length

    def _dequeue_chunk(self) -> tuple[int, np.ndarray]:
        # Several short waits, so that resuming a suspended process does not look like a stall.
        for _ in range(4 * _STALL_TIMEOUT_SECONDS):
            try:
                return self._queue.get(timeout=1 / 4)
            except queue.Empty:
                if not self._stream.active:
                    break
        raise DeviceError(
            f'"{self.device.name}" stopped delivering audio; '
            "if it was unplugged, plug it in and start again"
        )

    def _open_stream(self) -> Any:
        """Open a format that the device offers, at its default rate if possible."""
        portaudio = load_portaudio()
        max_channel_count = min(self.device.channels, MAX_CHANNELS)
        min_channel_count = self._channel or 1
        # Stereo before mono, because an interface may have its microphone on the second input.
        channel_counts = sorted(
            range(min_channel_count, max_channel_count + 1), key=lambda count: count != 2
        )
        errors = []
        for rate in dict.fromkeys((self.device.rate, *_COMMON_RATES)):
            for channel_count in channel_counts:
                try:
                    return portaudio.InputStream(
                        device=self.device.index,
                        samplerate=rate,
                        channels=channel_count,
                        dtype="float32",
                        blocksize=rate // _CHUNKS_PER_SECOND,
                        callback=self._enqueue_chunk,
                    )
                except portaudio.PortAudioError as error:
                    errors.append(error)
        cause = errors[0] if errors else f"it has more than {max_channel_count} channels"
        raise self._make_open_error(cause)

    def _make_open_error(self, cause: object) -> DeviceError:
        return DeviceError(
            describe_open_failure(self.device)
            or f'cannot record from "{self.device.name}" ({cause}); '
            "close any program that is using it, or choose another from `whovox devices`"
        )
