"""Speaker perturbation, on a synthetic vowel with a pitch of 125 Hz and a formant at 1,500 Hz."""

import numpy as np
import pytest
from scipy import signal

from whovox_trainer.augmentation.perturbation import perturb_speed

PULSE_TRAIN = (np.arange(32000) % 128 == 0) * 1e5
VOWEL = signal.lfilter(*signal.iirpeak(1500, 3, fs=16000), PULSE_TRAIN).astype(np.float32)


def estimate_pitch_and_formant(waveform):
    frequencies_hz, power = signal.welch(waveform, 16000, nperseg=2048)
    autocorrelation = np.fft.irfft(power)[100:160]
    return 16000 / (100 + autocorrelation.argmax()), np.average(frequencies_hz, weights=power**2)


def test_perturb_speed_scales_pitch_and_formant():
    expected = 1.1 * np.array(estimate_pitch_and_formant(VOWEL))
    actual = estimate_pitch_and_formant(perturb_speed(VOWEL, 1.1))
    assert actual == pytest.approx(expected, rel=0.02)
