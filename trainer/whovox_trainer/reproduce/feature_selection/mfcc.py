"""The paper's front end (its section 2.1.1) in floating point, on spectral magnitudes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from whovox.audio import SAMPLE_RATE, Samples
from whovox.kernels.parameters import FRAME_LENGTH
from whovox_trainer.features.projection import CEPSTRUM_COUNT, FEATURE_NAMES

HOP_LENGTH = 160
FFT_LENGTH = 512
BAND_COUNT = 24
IS_STATIC = np.array([not name.startswith("d") for name in FEATURE_NAMES])


def compute_mfcc(samples: Samples) -> np.ndarray:
    """Return float32 (frames, 38) in the order of `FEATURE_NAMES`, before mean normalisation.

    Logarithms are natural. Their arguments are floored at 1, so that digital silence is finite.
    """
    window = np.hamming(FRAME_LENGTH)
    frames = sliding_window_view(samples.astype(float), FRAME_LENGTH)[::HOP_LENGTH] * window
    bands = np.einsum("fk,bk->fb", np.abs(fft.rfft(frames, FFT_LENGTH)), _make_mel_filters())
    cepstra = fft.dct(np.log(np.maximum(bands, 1)), norm="ortho")[:, 1 : CEPSTRUM_COUNT + 1]
    energy = np.log(np.maximum(np.square(frames).sum(axis=1, keepdims=True), 1))
    deltas = _compute_deltas(cepstra)
    columns = [cepstra, deltas, _compute_deltas(deltas), energy, _compute_deltas(energy)]
    return np.hstack(columns, dtype=np.float32)


def subtract_means(utterances: np.ndarray) -> np.ndarray:
    """Return the (..., frames, 38) `utterances`, each with zero-mean cepstra and energy."""
    normalised: np.ndarray = utterances - IS_STATIC * utterances.mean(axis=-2, keepdims=True)
    return normalised


def _make_mel_filters() -> np.ndarray:
    """Return (bands, bins) triangular filters of unit sum, evenly spaced in mels up to 8 kHz."""
    edges_hz = 700 * np.expm1(np.linspace(0, np.log1p(SAMPLE_RATE / 2 / 700), BAND_COUNT + 2))
    bins_hz = fft.rfftfreq(FFT_LENGTH, 1 / SAMPLE_RATE)
    triangles = np.array(
        [np.interp(bins_hz, edges_hz[band : band + 3], [0, 1, 0]) for band in range(BAND_COUNT)]
    )
    weights: np.ndarray = triangles / triangles.sum(axis=1, keepdims=True)
    return weights


def _compute_deltas(values: np.ndarray) -> np.ndarray:
    """Return the least-squares slope over five frames. The first and last frames are repeated."""
    padded = np.pad(values, [(2, 2), (0, 0)], mode="edge")
    deltas: np.ndarray = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    return deltas
