"""Converts a power spectrum to log-mel features."""

from whovox.kernels.fixed_point.arithmetic import log2_q8
from whovox.kernels.frontend.fft import BIN_PERMUTATION
from whovox.kernels.parameters import MAX_BAND_COUNT, BaseParameters
from whovox.kernels.subset import Int32Buffer

MAX_STATIC_FEATURES = MAX_BAND_COUNT + 4  # The bands and the energy, padded to a multiple of four.


def apply_filterbank(base: BaseParameters, power: Int32Buffer, band_powers: Int32Buffer) -> int:
    """Write band b's power to band_powers[b + 1], and return the sum of `power` over all bands.

    Each bin is divided between the band that rises over it and the one that falls, so no sum
    exceeds the frame's power, which is below 1.33e9. A power is weighted in two parts, to keep its
    low bits without overflow.
    """
    filterbank = base.filterbank
    frame_power = 0
    previous_rising_power = 0
    for band in range(base.frontend.band_count + 1):
        segment_power = 0
        coarse_sum = 0
        fine_sum_q8 = 0
        for fft_bin in range(filterbank.edge_bins[band], filterbank.edge_bins[band + 1]):
            bin_power = power[BIN_PERMUTATION[fft_bin]]
            segment_power += bin_power
            coarse_sum += (bin_power >> 8) * filterbank.rising_weights_q8[fft_bin]
            fine_sum_q8 += (bin_power & 255) * filterbank.rising_weights_q8[fft_bin]
        rising_power = coarse_sum + (fine_sum_q8 >> 8)
        band_powers[band] = previous_rising_power + segment_power - rising_power
        previous_rising_power = rising_power
        frame_power += segment_power
    return frame_power


def compute_log_mel(
    base: BaseParameters,
    power: Int32Buffer,
    gain_bits: int,
    band_powers: Int32Buffer,
    log_mel_q8: Int32Buffer,
) -> None:
    """Write log2 of each band's fraction of the frame's power, followed by the log energy.

    The fractions do not depend on the level. `gain_bits` is the result of the FFT, and
    `band_powers` is scratch memory. With the floor a power stays below 1.34e9, and every output is
    within +-2^13.
    """
    frame_power = apply_filterbank(base, power, band_powers)
    power_floor = 1 + (frame_power >> base.frontend.floor_shift)
    log_energy_q8 = log2_q8(frame_power + 1)
    for band in range(base.frontend.band_count):
        log_mel_q8[band] = log2_q8(band_powers[band + 1] + power_floor) - log_energy_q8
    log_mel_q8[base.frontend.band_count] = log_energy_q8 - 512 * gain_bits
