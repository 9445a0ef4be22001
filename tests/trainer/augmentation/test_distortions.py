"""The distortions of a channel, and FFmpeg's processors."""

import numpy as np
import pytest
from numpy.random import default_rng
from scipy import signal

from whovox.audio import SAMPLE_RATE
from whovox_trainer.augmentation import distortions
from whovox_trainer.augmentation.processors import apply_codec


@pytest.fixture(scope="module")
def waveform(conversation):
    samples = conversation[SAMPLE_RATE : 3 * SAMPLE_RATE].astype(np.float32)
    return samples * (0.05 / samples.std())


def compute_envelope(waveform):
    return waveform.reshape(-1, 1600).std(axis=1)


@pytest.mark.parametrize("distortion", distortions.DISTORTION_WEIGHTS)
@pytest.mark.parametrize("seed", range(4))
def test_distortion_is_seeded_and_keeps_length_and_envelope(waveform, distortion, seed):
    first, second = (distortion(waveform, default_rng(seed), default_rng(0)) for _ in range(2))
    assert np.array_equal(first, second)
    assert first.shape == waveform.shape
    assert not np.allclose(first, waveform, atol=1e-5)
    assert np.corrcoef(compute_envelope(first), compute_envelope(waveform))[0, 1] > 0.3


@pytest.mark.parametrize("sample_count", [400, SAMPLE_RATE])
def test_distort_accepts_silence_and_short_input(sample_count):
    for seed in range(40):
        output = distortions.distort(
            np.zeros(sample_count, np.float32), *default_rng(seed).spawn(2)
        )
        assert output.shape == (sample_count,)
        assert np.isfinite(output).all()


@pytest.mark.parametrize("codec", distortions.WIDEBAND_CODECS + distortions.TELEPHONE_CODECS)
def test_codec_passes_speech_band_and_nothing_above_its_nyquist_frequency(codec):
    noise = default_rng(0).normal(0, 0.05, SAMPLE_RATE)
    output = apply_codec(noise, codec, codec.bit_rates[-1])
    hertz, gains = signal.welch(output, SAMPLE_RATE)
    gains /= signal.welch(noise, SAMPLE_RATE)[1]
    assert gains[(hertz > 500) & (hertz < 3000)].mean() > 0.1
    assert codec.sample_rate > 8000 or gains[(hertz > 4700) & (hertz < 5300)].mean() < 0.001
