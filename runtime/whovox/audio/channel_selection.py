"""Reduces several channels to one by selecting the channel with voice activity.

A sum would be a comb filter for microphones some centimetres apart, which makes a speaker
unrecognisable, and would cancel channels in antiphase completely.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whovox.audio.validation import scale_to_float

WINDOWS_PER_SECOND = 50
# Power is measured on first differences at this rate in Hz, which suppresses DC offset and hum.
_DECIMATED_RATE = 4000
# A channel's level is its maximum power over 0.2 s, and its noise floor the minimum over 1 s.
_LEVEL_WINDOWS, _FLOOR_WINDOWS = 10, 50
# 6 dB, which exceeds the variation of stationary noise and the mismatch of adjacent microphones.
ACTIVITY_MARGIN = 4


def round_down_to_windows(sample_count: int, rate: int) -> int:
    """Round `sample_count` down to whole windows, if any, so the selector needs no copy."""
    return sample_count - sample_count % _compute_window_length(rate) or sample_count


def _compute_window_length(rate: int) -> int:
    return max(int(rate) // WINDOWS_PER_SECOND, 1)


def compute_window_power(windows: np.ndarray, rate: int) -> NDArray[np.float32]:
    """Return the (channels, windows) power of (windows, samples, channels) at `rate` Hz."""
    decimated = scale_to_float(windows[:, :: int(rate) // _DECIMATED_RATE or 1].transpose(2, 0, 1))
    power: NDArray[np.float32] = np.square(decimated[..., 1:] - decimated[..., :-1]).sum(axis=2)
    return power


class ChannelSelector:
    """Outputs the active channel, and cross-fades to another channel for which

        level - margin * floor > margin * (active level - active floor)

    So it follows a call with one speaker per channel, but does not switch to a silent or noisy
    channel, or to a second microphone on the same speaker. It switches only at windows that are
    counted from the start of the stream, so the output does not depend on the chunk sizes.
    """

    def __init__(self, rate: int, channel_count: int) -> None:
        self._window_length = _compute_window_length(rate)
        self._rate = rate
        self._fade = np.linspace(0, 1, self._window_length, dtype=np.float32)
        self._pending: np.ndarray = np.empty((0, channel_count))
        self._power_history = np.zeros((channel_count, _FLOOR_WINDOWS - 1), np.float32)
        self._active_channel: int | None = None

    def process_chunk(self, chunk: np.ndarray) -> NDArray[np.float32]:
        """Return the windows that `chunk`, (samples, channels) of any dtype, completes.

        The result has the shape (samples,) and a full scale of 1.
        """
        if len(self._pending):
            if self._pending.dtype != chunk.dtype:
                self._pending, chunk = scale_to_float(self._pending), scale_to_float(chunk)
            chunk = np.concatenate([self._pending, chunk])
        end = len(chunk) - len(chunk) % self._window_length
        self._pending = chunk[end:].copy()  # The caller may reuse its array.
        return self._select_samples(chunk[:end].reshape(-1, self._window_length, chunk.shape[1]))

    def flush(self) -> NDArray[np.float32]:
        """Return the last, partial window."""
        remainder, self._pending = self._pending, self._pending[:0]
        return self._select_samples(remainder[np.newaxis])

    def _select_samples(self, windows: np.ndarray) -> NDArray[np.float32]:
        """Return the active channel's samples of (windows, samples, channels), concatenated."""
        if not windows.size:
            return np.empty(0, np.float32)
        level, floor = self._measure_levels(windows)
        activity = level - ACTIVITY_MARGIN * floor
        should_switch = activity.max(axis=0) > ACTIVITY_MARGIN * (level - floor)
        if self._active_channel is None:
            self._active_channel = int(np.argmax(~should_switch[:, 0]))
        segments, start = [], 0
        while len(offsets := np.flatnonzero(should_switch[self._active_channel, start:])):
            switch_index = start + offsets[0]
            outgoing = scale_to_float(windows[start : switch_index + 1, :, self._active_channel])
            self._active_channel = int(activity[:, switch_index].argmax())
            incoming = scale_to_float(windows[switch_index, :, self._active_channel])
            cross_fade = outgoing[-1] + self._fade[: len(incoming)] * (incoming - outgoing[-1])
            segments += [outgoing[:-1].ravel(), cross_fade]
            start = switch_index + 1
        last_segment = scale_to_float(windows[start:, :, self._active_channel]).ravel()
        return np.concatenate([*segments, last_segment]) if segments else last_segment

    def _measure_levels(
        self, windows: np.ndarray
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the level and the noise floor, each of shape (channels, windows)."""
        power = compute_window_power(windows, self._rate)
        history = np.concatenate([self._power_history, power], axis=1)
        self._power_history = history[:, len(windows) :]
        lagged_power = sliding_window_view(history, len(windows), axis=1)
        return lagged_power[:, -_LEVEL_WINDOWS:].max(axis=1), lagged_power.min(axis=1)
