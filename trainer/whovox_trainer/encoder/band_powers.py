"""Mel band powers, the form in which an encoder's dataset is stored and augmented.

They precede the VAD and the logarithm, so noise and frequency responses can still be applied to
them, at a small fraction of the cost of doing so to a waveform.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from whovox.audio import SAMPLE_RATE
from whovox.kernels.parameters import FFT_BIN_COUNT, FRAME_LENGTH, BaseParameters
from whovox.kernels.subset import view_array

CODES_PER_OCTAVE = 6  # of power, so a step is 0.5 dB
UNIT_POWER_CODE = 115  # At an RMS of 1, the range is from 70 dB above to 57 dB below this power.

_WINDOW = np.hamming(FRAME_LENGTH).astype(np.float32)


@dataclass(frozen=True, eq=False)
class FrontEndTables:
    """The parameters of a base's front end, as real numbers."""

    hop_length: int
    # (bins, bands + 2). The first and the last column have what the frame's power includes and the
    # outer bands do not.
    mel_weights: np.ndarray
    prior_means: np.ndarray  # log2 of each band's fraction of the power
    floor_shift: int
    cmn_weight: float
    cmn_shift: int

    @classmethod
    def from_parameters(cls, parameters: BaseParameters) -> Self:
        """Return the tables of the front end of `parameters`."""
        config, filterbank = parameters.frontend, parameters.filterbank
        edges = view_array(filterbank.edge_bins)[: config.band_count + 2].astype(int)
        bins = np.arange(edges[0], edges[-1])
        rising_bands = np.searchsorted(edges, bins, "right")
        weights = np.zeros((FFT_BIN_COUNT, len(edges)), np.float32)
        weights[bins, rising_bands] = view_array(filterbank.rising_weights_q8)[bins] / 256
        weights[bins, rising_bands - 1] = 1 - weights[bins, rising_bands]
        return cls(
            config.hop_length,
            weights,
            view_array(filterbank.prior_mean_q8)[: config.band_count] / 256,
            config.floor_shift,
            config.cmn_weight_q8 / 256,
            config.cmn_shift,
        )

    @property
    def bin_counts(self) -> np.ndarray:
        """The width of each column in FFT bins."""
        counts: np.ndarray = self.mel_weights.sum(axis=0).clip(min=1e-3)
        return counts

    @property
    def centres_hz(self) -> np.ndarray:
        """The mean frequency of each column."""
        bin_hz = np.arange(FFT_BIN_COUNT) * SAMPLE_RATE / (2 * FFT_BIN_COUNT)
        centres: np.ndarray = (bin_hz @ self.mel_weights / self.bin_counts).clip(min=bin_hz[1])
        return centres

    def compute_codes(self, waveform: np.ndarray) -> np.ndarray:
        """Return the log-quantised powers of `waveform` at an RMS of 1: uint8 (frames, columns)."""
        differences = np.diff(waveform.astype(np.float32))
        differences /= waveform.std() + 1e-9
        differences = np.pad(differences, (0, max(FRAME_LENGTH - len(differences), 0)))
        frames = sliding_window_view(differences, FRAME_LENGTH)[:: self.hop_length]
        spectra = fft.rfft(frames * _WINDOW, 2 * FFT_BIN_COUNT)[:, :FFT_BIN_COUNT]
        powers = (spectra.real**2 + spectra.imag**2) @ self.mel_weights
        codes: np.ndarray = CODES_PER_OCTAVE * np.log2(powers + 1e-12) + UNIT_POWER_CODE
        return codes.round().clip(0, 255).astype(np.uint8)
