"""Validation of stored data. The overflow bounds of the other kernels hold for all that passes."""

from whovox.kernels.backend import are_enrolment_sums_valid, is_backend_valid
from whovox.kernels.fixed_point.arithmetic import is_in_range
from whovox.kernels.parameters import (
    CALIBRATION_GRID_SIZE,
    FFT_BIN_COUNT,
    MAX_BAND_COUNT,
    MAX_CMN_SHIFT,
    MAX_DELTA_BAND_COUNT,
    MAX_DELTA_WINDOW,
    MAX_ENROLMENT_FRAMES,
    MAX_FLOOR_SHIFT,
    MAX_FRAME_PERIOD,
    MAX_HOP_LENGTH,
    MIN_BAND_COUNT,
    MIN_FLOOR_SHIFT,
    MIN_HOP_LENGTH,
    BaseParameters,
    EnrolmentStats,
    get_frame_period,
)


def is_base_valid(base: BaseParameters) -> bool:
    """Return whether every setting, size and index is in range. Any `weights` are valid."""
    config = base.frontend
    filterbank = base.filterbank
    max_band_count = MAX_DELTA_BAND_COUNT if config.delta_window > 0 else MAX_BAND_COUNT
    if not (
        is_in_range(config.hop_length, MIN_HOP_LENGTH, MAX_HOP_LENGTH)
        and is_in_range(config.band_count, MIN_BAND_COUNT, max_band_count)
        and is_in_range(config.floor_shift, MIN_FLOOR_SHIFT, MAX_FLOOR_SHIFT)
        and is_in_range(config.cmn_weight_q8, 0, 256)
        and is_in_range(config.cmn_shift, 1, MAX_CMN_SHIFT)
        and is_in_range(config.delta_window, 0, MAX_DELTA_WINDOW)
        and is_in_range(config.frame_subsampling, 1, MAX_FRAME_PERIOD)
        and is_in_range(base.frame_stride, 1, 2)
        and get_frame_period(base) <= MAX_FRAME_PERIOD
        and filterbank.edge_bins[config.band_count + 1] <= FFT_BIN_COUNT
        and is_in_range(base.bandwidth_penalty_q8, 0, 8192)
        and is_in_range(base.threshold_q8, -65536, 65536)
        and is_in_range(base.margin_q8, 1, 65536)
    ):
        return False
    for band in range(config.band_count + 1):
        if not is_in_range(filterbank.edge_bins[band], 1, filterbank.edge_bins[band + 1]):
            return False
    for band in range(config.band_count):
        if not is_in_range(filterbank.prior_mean_q8[band], -8192, 0):
            return False
    for index in range(CALIBRATION_GRID_SIZE * CALIBRATION_GRID_SIZE):
        if base.calibration.scales_q6[index] <= 0:
            return False
    return is_backend_valid(base)


def is_enrolment_valid(base: BaseParameters, stats: EnrolmentStats) -> bool:
    """Return whether an enrolment with the valid `base` can have produced `stats`."""
    if not is_in_range(stats.frame_count, 1, MAX_ENROLMENT_FRAMES):
        return False
    return are_enrolment_sums_valid(base, stats)
