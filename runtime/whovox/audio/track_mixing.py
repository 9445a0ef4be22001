"""Mixes the tracks of one recording: the default track while it is active, otherwise the others."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whovox.audio.channel_selection import ACTIVITY_MARGIN, WINDOWS_PER_SECOND, compute_window_power
from whovox.audio.conversion import Converter, Samples
from whovox.kernels.parameters import SAMPLE_RATE

_WINDOW_LENGTH = SAMPLE_RATE // WINDOWS_PER_SECOND
_BLOCK_LENGTH = 8 * SAMPLE_RATE
# A sound shorter than 80 ms is not activity, and a pause shorter than 1 s does not end it.
_MIN_SOUND_WINDOWS, _MIN_PAUSE_WINDOWS = 4, WINDOWS_PER_SECOND
_CONTEXT_WINDOWS = _MIN_SOUND_WINDOWS + _MIN_PAUSE_WINDOWS
# The default track counts as inactive 30 dB below another, where it only has crosstalk.
_CROSSTALK_RATIO = 1000
_FADE = np.linspace(0, 1, _WINDOW_LENGTH, dtype=np.float32)


def mix_tracks(tracks: Sequence[Iterator[Samples]]) -> Iterator[Samples]:
    """Yield one signal from two or more aligned 16 kHz `tracks`, the first being the default.

    `ChannelSelector` combines the other tracks. The result has the longest length.
    """
    previous_selection = None
    for pair, power in _add_power_context(_pair_tracks(tracks)):
        default_activity, other_activity = _compute_activity(power)
        selects_other = other_activity > _CROSSTALK_RATIO * default_activity
        if previous_selection is None:
            previous_selection = selects_other[0]
        # Index 0 is the previous window. While neither signal is active, the selection is held.
        selection = np.r_[previous_selection, selects_other]
        is_decided = np.r_[True, default_activity + other_activity > 0]
        selection = selection[np.maximum.accumulate(np.arange(len(selection)) * is_decided)]
        previous_selection = selection[-1]
        output = np.where(selection[1:].repeat(_WINDOW_LENGTH)[: len(pair)], pair[:, 1], pair[:, 0])
        for index in np.flatnonzero(selection[1:] != selection[:-1]):
            span = slice(index * _WINDOW_LENGTH, (index + 1) * _WINDOW_LENGTH)
            outgoing = pair[span, int(selection[index])].astype(np.float32)
            output[span] = np.rint(outgoing + _FADE[: len(outgoing)] * (output[span] - outgoing))
        yield output


def _pair_tracks(tracks: Sequence[Iterator[Samples]]) -> Iterator[Samples]:
    """Yield (samples, 2) blocks of the default track and the mix of the others."""
    converter = Converter(SAMPLE_RATE, is_live=False)
    empty_block: Samples = np.empty(0, np.int16)
    for blocks in itertools.zip_longest(*map(_resize_blocks, tracks), fillvalue=empty_block):
        columns = np.zeros((max(map(len, blocks)), len(blocks)), np.int16, order="F")
        for column, block in zip(columns.T, blocks, strict=True):
            column[: len(block)] = block
        # Only the last block ends in a partial window, so `flush` is otherwise empty.
        columns[:, 1] = np.concatenate([converter.convert(columns[:, 1:]), converter.flush()])
        yield columns[:, :2]


def _resize_blocks(blocks: Iterator[Samples]) -> Iterator[Samples]:
    """Yield the same samples in blocks of `_BLOCK_LENGTH`, except for the last."""
    pending: list[Samples] = []
    sample_count = 0
    for block in blocks:
        pending.append(block)
        sample_count += len(block)
        if sample_count >= _BLOCK_LENGTH:
            samples = np.concatenate(pending)
            while len(samples) >= _BLOCK_LENGTH:
                yield samples[:_BLOCK_LENGTH]
                samples = samples[_BLOCK_LENGTH:]
            pending, sample_count = [samples], len(samples)
    if sample_count:
        yield np.concatenate(pending)


def _add_power_context(pairs: Iterator[Samples]) -> Iterator[tuple[Samples, NDArray[np.float32]]]:
    """Yield each block with its (2, windows) power, extended by `_CONTEXT_WINDOWS` on each side."""
    empty_power = history = np.empty((2, 0), np.float32)
    measured_pairs = ((pair, _compute_power(pair)) for pair in pairs)
    end_marker = (np.empty((0, 2), np.int16), empty_power)
    for (pair, power), (_, next_power) in itertools.pairwise(
        itertools.chain(measured_pairs, [end_marker])
    ):
        future = next_power[:, :_CONTEXT_WINDOWS]
        padding = _CONTEXT_WINDOWS - history.shape[1], _CONTEXT_WINDOWS - future.shape[1]
        yield pair, np.pad(np.hstack([history, power, future]), ((0, 0), padding), "symmetric")
        history = power[:, -_CONTEXT_WINDOWS:]


def _compute_power(pair: Samples) -> NDArray[np.float32]:
    padded = np.pad(pair, ((0, -len(pair) % _WINDOW_LENGTH), (0, 0)), "symmetric")
    return compute_window_power(padded.reshape(-1, _WINDOW_LENGTH, 2), SAMPLE_RATE)


def _compute_activity(power: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return how far the level exceeds the noise floor, or 0, without the context windows.

    The level is the morphological closing of `power`, which fills pauses and does not extend a
    sound. So another track is not selected between words, but as soon as a turn ends.
    """
    level = -_apply_opening(-_apply_opening(power, _MIN_SOUND_WINDOWS), _MIN_PAUSE_WINDOWS)
    floor = _apply_opening(power, _MIN_PAUSE_WINDOWS)
    activity: NDArray[np.float32] = np.maximum(level - ACTIVITY_MARGIN * floor, 0)
    return activity[:, _CONTEXT_WINDOWS:-_CONTEXT_WINDOWS]


def _apply_opening(power: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    """Remove the peaks narrower than `width` windows along axis 1, and keep the shape."""
    padded = np.pad(power, ((0, 0), (width - 1, width - 1)), "edge")
    eroded = sliding_window_view(padded, width, axis=1).min(axis=2)
    opened: NDArray[np.float32] = sliding_window_view(eroded, width, axis=1).max(axis=2)
    return opened
