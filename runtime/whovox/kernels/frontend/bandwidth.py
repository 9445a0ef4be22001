"""Detects which ends of the spectrum the current speaker's signal lacks.

Two speakers who lack the same band score higher against each other than the calibration expects,
so the VQ backend derives a score penalty from these detectors. A band is measured by its peak,
relative to the peak frame power, so that noise in the pauses does not fill it.
"""

from typing import Annotated

import numpy as np

from whovox.kernels.subset import Int32Buffer, Struct, UInt8Buffer, make_table

# The tracked signals: three mel bands, named by their approximate frequency, and the frame's power.
PROBE_170_HZ = 0
PROBE_4500_HZ = 1
PROBE_7000_HZ = 2
PROBE_ENERGY = 3
PROBE_COUNT = 4
# Each probe's band index, as a fraction of the band count.
PROBE_POSITIONS_Q6 = make_table(UInt8Buffer, np.array([2, 52, 63, 64]))

PEAK_OFFSET_Q8 = 1 << 14  # It makes every peak positive, so 0 means that there is none.
PEAK_DECAY_Q8 = 4  # per frame
MISSING_BAND_ATTENUATION_Q8 = 3392  # 40 dB below the peak frame power
LOW_PASS_ATTENUATION_Q8 = 1664  # 20 dB, from 4.5 kHz to 7 kHz


class BandwidthState(Struct):
    """The decaying peak log power of each probe."""

    peaks_q8: Annotated[Int32Buffer, PROBE_COUNT]


def update_band_peaks(bandwidth: BandwidthState, log_mel_q8: Int32Buffer, band_count: int) -> None:
    """Decay the peaks, and raise them to the frame's powers. They stay from 0 to 2^15."""
    for probe in range(PROBE_COUNT):
        power_q8 = log_mel_q8[band_count] + PEAK_OFFSET_Q8
        if probe != PROBE_ENERGY:
            power_q8 += log_mel_q8[(PROBE_POSITIONS_Q6[probe] * band_count) >> 6]
        bandwidth.peaks_q8[probe] = max(bandwidth.peaks_q8[probe] - PEAK_DECAY_Q8, power_q8)


def reset_band_peaks(bandwidth: BandwidthState) -> None:
    """Clear the peaks, for a new speaker."""
    for probe in range(PROBE_COUNT):
        bandwidth.peaks_q8[probe] = 0


def get_attenuation_q8(bandwidth: BandwidthState, reference_probe: int, probe: int) -> int:
    """Return how far the peak of `probe` is below that of `reference_probe`, in log2 of power."""
    return bandwidth.peaks_q8[reference_probe] - bandwidth.peaks_q8[probe]


def is_band_missing(bandwidth: BandwidthState, probe: int) -> bool:
    """Return whether the speech so far has no energy in the band of `probe`."""
    return get_attenuation_q8(bandwidth, PROBE_ENERGY, probe) >= MISSING_BAND_ATTENUATION_Q8


def is_narrowband(bandwidth: BandwidthState) -> bool:
    """Return whether the speech is limited to 4 kHz."""
    return is_band_missing(bandwidth, PROBE_4500_HZ)


def is_low_pass_filtered(bandwidth: BandwidthState) -> bool:
    """Return whether a steep filter removes 7 kHz. A gradual roll-off is also weak at 4.5 kHz."""
    return (
        is_band_missing(bandwidth, PROBE_7000_HZ)
        and get_attenuation_q8(bandwidth, PROBE_4500_HZ, PROBE_7000_HZ) > LOW_PASS_ATTENUATION_Q8
    )
