"""A known-answer test of loaded machine code."""

from whovox.kernels.frame import Frame
from whovox.kernels.frontend.fft import BIN_PERMUTATION, compute_power_spectrum
from whovox.kernels.parameters import FFT_BIN_COUNT
from whovox.kernels.subset import Int16Buffer


def compute_spectrum_checksum(frame: Frame, samples: Int16Buffer, seed: int) -> int:
    """Return a 24-bit polynomial hash, from `seed`, of the power spectrum of 401 `samples`.

    It uses every kind of argument, the constant tables and the vectorised loops. With `seed` below
    2^24, no intermediate value reaches 2^30.
    """
    scratch = frame.vector
    power = frame.features_q8
    checksum = seed + compute_power_spectrum(samples, scratch, power)
    for fft_bin in range(1, FFT_BIN_COUNT):
        checksum = (31 * checksum + (power[BIN_PERMUTATION[fft_bin]] & 0xFFFFFF)) & 0xFFFFFF
    return checksum
