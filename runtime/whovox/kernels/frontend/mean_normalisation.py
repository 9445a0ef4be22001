"""Online mean normalisation (CMN), which removes the level and part of the channel's response."""

from typing import Annotated

from whovox.kernels.fixed_point.simd import compute_bit_length
from whovox.kernels.parameters import MAX_BAND_COUNT, BaseParameters
from whovox.kernels.subset import Int32Buffer, Struct

ENERGY_TIME_CONSTANT = 128  # frames


class CmnState(Struct):
    """The running means of the bands, relative to their prior means, and of the log energy."""

    frame_count: int  # It saturates at ENERGY_TIME_CONSTANT - 1.
    means_q15: Annotated[Int32Buffer, MAX_BAND_COUNT + 1]


def subtract_band_means(cmn: CmnState, base: BaseParameters, log_mel_q8: Int32Buffer) -> None:
    """Subtract from each band `cmn_weight_q8` times its running mean's offset from the prior mean.

    The running mean starts at the prior, so a first word is not normalised against itself. A band
    and its prior are both from -2^13 to 0, so the result is within +-2^14.
    """
    for band in range(base.frontend.band_count):
        mean_q15 = cmn.means_q15[band]
        offset_q15 = 128 * (log_mel_q8[band] - base.filterbank.prior_mean_q8[band])
        mean_q15 += (offset_q15 - mean_q15) >> base.frontend.cmn_shift
        cmn.means_q15[band] = mean_q15
        log_mel_q8[band] -= (mean_q15 * base.frontend.cmn_weight_q8) >> 15


def normalise_means(cmn: CmnState, base: BaseParameters, log_mel_q8: Int32Buffer) -> None:
    """Normalise the bands and the log energy in place, and zero the padding after them.

    After n frames, the energy's mean moves by about 1/n of its error. Results are within +-2^14.
    """
    if base.frontend.cmn_weight_q8 > 0:
        subtract_band_means(cmn, base, log_mel_q8)
    energy_index = base.frontend.band_count
    error_q15 = 128 * log_mel_q8[energy_index] - cmn.means_q15[energy_index]
    cmn.means_q15[energy_index] += error_q15 >> compute_bit_length(cmn.frame_count)
    cmn.frame_count = min(cmn.frame_count + 1, ENERGY_TIME_CONSTANT - 1)
    log_mel_q8[energy_index] -= cmn.means_q15[energy_index] >> 7
    for offset in range(1, 4):
        log_mel_q8[energy_index + offset] = 0


def reset_means(cmn: CmnState, base: BaseParameters) -> None:
    """Restart the running means, for a new speaker."""
    cmn.frame_count = 0
    for index in range(base.frontend.band_count + 1):
        cmn.means_q15[index] = 0
