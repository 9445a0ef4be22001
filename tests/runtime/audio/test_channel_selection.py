"""Selection of the channel with voice activity."""

import numpy as np
import pytest

from whovox.audio import SAMPLE_RATE, Converter, read_audio


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, -1), (1, -1, 0, 1), (0, 0, 0, 0, 1, 0)])
def test_selector_ignores_silent_and_inverted_channels(speech_samples, gains, compute_snr_db):
    noise = np.random.default_rng(2).normal(0, 2, (len(speech_samples), len(gains)))
    array = (np.outer(speech_samples, gains) + noise).astype(np.int16)
    assert compute_snr_db(read_audio(array, rate=SAMPLE_RATE), speech_samples) > 25


@pytest.mark.parametrize(
    "generate_noise",
    [
        lambda time: np.full(len(time), 3000),
        lambda time: 9000 * np.sin(2 * np.pi * 60 * time),
        lambda time: np.random.default_rng(3).normal(0, 300, len(time)),
    ],
    ids=["DC offset", "hum", "white noise"],
)
def test_selector_ignores_stationary_noise(speech_samples, generate_noise):
    noise = generate_noise(np.arange(len(speech_samples)) / SAMPLE_RATE).astype(np.int16)
    actual = read_audio(np.stack([noise, speech_samples], axis=1), rate=SAMPLE_RATE)
    assert np.array_equal(actual[2 * SAMPLE_RATE :], speech_samples[2 * SAMPLE_RATE :])


@pytest.mark.parametrize("delay", [4, 8, 32, -8])
def test_selector_does_not_comb_filter_spaced_microphones(speech_samples, delay):
    noise = np.random.default_rng(4).normal(0, 9, (len(speech_samples), 2))
    stereo = np.stack([speech_samples, 0.8 * np.roll(speech_samples, delay)], axis=1) + noise
    stereo = stereo[99:-99].astype(np.int16)
    assert np.array_equal(read_audio(stereo, rate=SAMPLE_RATE), stereo[:, 0])


def test_selector_follows_alternating_channels(speech_samples, compute_snr_db):
    is_left_active = np.arange(len(speech_samples)) // (2 * SAMPLE_RATE) % 2 == 0
    masks = [is_left_active, ~is_left_active]
    stereo = np.stack([speech_samples * masks[0], speech_samples // 8 * masks[1]], axis=1)
    is_settled = np.arange(len(speech_samples)) % (2 * SAMPLE_RATE) >= SAMPLE_RATE // 2
    actual = read_audio(stereo, rate=SAMPLE_RATE)
    for channel_index, mask in enumerate(is_settled & masks):
        assert compute_snr_db(actual[mask], stereo[mask, channel_index]) > 30


def test_selector_accepts_dtype_change_and_reused_buffer(speech_samples):
    stereo = np.stack([np.zeros_like(speech_samples), speech_samples], axis=1)
    converter, chunk = Converter(SAMPLE_RATE), stereo[:50_001].copy()
    first = converter.convert(chunk)
    chunk[:] = 0
    second = converter.convert(stereo[50_001:] / 32768)
    assert np.array_equal(np.concatenate([first, second, converter.flush()]), speech_samples)
