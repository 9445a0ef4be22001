"""Appends deltas and double deltas to the static log-mel features, all packed as 16-bit pairs."""

from typing import Annotated

from whovox.kernels.fixed_point.simd import halving_add_16x2, halving_subtract_16x2, pack_16x2
from whovox.kernels.parameters import MAX_DELTA_BAND_COUNT, MAX_DELTA_WINDOW, BaseParameters
from whovox.kernels.subset import Int32Buffer, Struct

MAX_STATIC_PAIRS = MAX_DELTA_BAND_COUNT // 2 + 2


class DeltaState(Struct):
    """A ring buffer of the static features of the last 2 * delta_window frames."""

    oldest_slot: int
    history_q8: Annotated[Int32Buffer, 2 * MAX_DELTA_WINDOW * MAX_STATIC_PAIRS]


def count_static_pairs(base: BaseParameters) -> int:
    """Return the pairs that hold the bands and the energy, padded to a multiple of four values."""
    return 2 * ((base.frontend.band_count >> 2) + 1)


def count_feature_pairs(base: BaseParameters) -> int:
    """Return the pairs that hold a frame's static features, and any deltas and double deltas."""
    return (3 if base.frontend.delta_window > 0 else 1) * count_static_pairs(base)


def compute_deltas(
    deltas: DeltaState,
    base: BaseParameters,
    log_mel_q8: Int32Buffer,
    is_first_frame: bool,
    features_q8: Int32Buffer,
) -> None:
    """Append `log_mel_q8` to the history, and write the features of an earlier frame t.

    With d = delta_window, `log_mel_q8` is x[t + d]. The delta is (x[t + d] - x[t - d]) / 2, and the
    double delta is (x[t + d] - 2 x[t] + x[t - d]) / 4. The first frame of a run of active frames is
    replicated to fill the history. With d = 0, the features are only the packed `log_mel_q8`.
    """
    pair_count = count_static_pairs(base)
    slot_count = 2 * base.frontend.delta_window
    for index in range(pair_count):
        features_q8[index] = pack_16x2(log_mel_q8[2 * index], log_mel_q8[2 * index + 1])
    if slot_count == 0:
        return
    if is_first_frame:
        for index in range(pair_count):
            for slot in range(2 * MAX_DELTA_WINDOW):
                deltas.history_q8[slot * MAX_STATIC_PAIRS + index] = features_q8[index]
    oldest_frame_q8 = deltas.history_q8[deltas.oldest_slot * MAX_STATIC_PAIRS :]
    centre_slot = (deltas.oldest_slot + base.frontend.delta_window) & (slot_count - 1)
    centre_frame_q8 = deltas.history_q8[centre_slot * MAX_STATIC_PAIRS :]
    for index in range(pair_count):
        newest = features_q8[index]
        oldest = oldest_frame_q8[index]
        centre = centre_frame_q8[index]
        oldest_frame_q8[index] = newest
        features_q8[index] = centre
        features_q8[pair_count + index] = halving_subtract_16x2(newest, oldest)
        outer_mean = halving_add_16x2(newest, oldest)
        features_q8[2 * pair_count + index] = halving_subtract_16x2(outer_mean, centre)
    deltas.oldest_slot = (deltas.oldest_slot + 1) & (slot_count - 1)
