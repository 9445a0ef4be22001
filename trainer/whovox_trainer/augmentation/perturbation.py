"""Perturbs the speed, frequency response and level of a 16 kHz waveform."""

import numpy as np
import soxr
from scipy import fft

from whovox.audio import SAMPLE_RATE, Samples


def perturb_speed(waveform: np.ndarray, speed: float) -> np.ndarray:
    """Return `waveform` resampled as float32, with its pitch and formants multiplied by `speed`."""
    resampled: np.ndarray = soxr.resample(
        waveform.astype(np.float32), SAMPLE_RATE * speed, SAMPLE_RATE
    )
    return resampled


def apply_random_equalisation(
    waveform: np.ndarray, rng: np.random.Generator, deviation_db: float
) -> np.ndarray:
    """Filter `waveform` with a random response that is piecewise linear in dB on the mel scale.

    The gains at its 2 to 8 knots have the standard deviation `deviation_db`.
    """
    fft_size = fft.next_fast_len(len(waveform) + 512, real=True)
    mels = np.log1p(np.linspace(0, SAMPLE_RATE / 2, fft_size // 2 + 1, dtype=np.float32) / 700)
    knots_db = rng.normal(0, deviation_db, rng.integers(2, 9))
    gains_db = np.interp(mels, np.linspace(0, mels[-1], len(knots_db)), knots_db).astype(np.float32)
    filtered: np.ndarray = fft.irfft(fft.rfft(waveform, fft_size) * 10 ** (gains_db / 20), fft_size)
    return filtered[: len(waveform)]


def compute_equalisation_basis_q8(band_count: int) -> np.ndarray:
    """Return (8, band_count) smooth offsets to log-mel features.

    A linear combination of them, with weights in dB, models the response of a microphone.
    """
    orders = np.arange(1, 9)[:, None]
    angles = orders * (np.arange(band_count) + 0.5) * np.pi / band_count
    basis_q8: np.ndarray = np.cos(angles) / orders**0.7 * 256 / 3.01
    return basis_q8


def normalise_peak(waveform: np.ndarray, peak_db: float) -> Samples:
    """Return `waveform` as int16, with its peak at `peak_db` relative to full scale."""
    gain = 32767 * 10 ** (peak_db / 20) / max(float(np.abs(waveform).max(initial=0)), 1e-9)
    samples: Samples = np.rint(waveform * gain).astype(np.int16)
    return samples
