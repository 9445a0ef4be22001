import librosa
import numpy as np
import pytest

from whovox import audio
from whovox_trainer.reproduce.feature_selection.mfcc import compute_mfcc, subtract_means


@pytest.fixture(scope="module")
def samples(demo_directory):
    noise = np.random.default_rng(0).integers(-30, 31, 56_800, np.int16)
    return audio.read_audio(demo_directory / "John.opus")[:56_800] // 4 + noise


def test_compute_mfcc_matches_librosa(samples):
    padded = np.pad(samples.astype(float), 56)  # librosa centres the window in its 512 points
    spectra = librosa.stft(
        padded, n_fft=512, hop_length=160, win_length=400, window=np.hamming(400), center=False
    )
    filters = librosa.filters.mel(sr=16000, n_fft=512, n_mels=24, htk=True, norm=1)
    cepstra = librosa.feature.mfcc(S=np.log(filters @ np.abs(spectra)), n_mfcc=13)[1:]
    power = np.abs(spectra) ** 2  # by Parseval
    energy = np.log((2 * power.sum(axis=0) - power[0] - power[-1]) / 512)[None]

    def compute_deltas(values):
        return librosa.feature.delta(values, width=5, mode="nearest")

    expected = np.vstack(
        [
            cepstra,
            compute_deltas(cepstra),
            compute_deltas(compute_deltas(cepstra)),
            energy,
            compute_deltas(energy),
        ]
    )
    np.testing.assert_allclose(compute_mfcc(samples), expected.T, atol=1e-4)


def test_subtract_means_removes_gain_and_most_spectral_tilt(samples):
    tilted = np.rint(np.convolve(samples, [2, -1])[:-1]).astype(np.int16)
    unnormalised = np.array(
        [compute_mfcc(samples), compute_mfcc(3 * samples), compute_mfcc(tilted)]
    )
    original, louder, filtered = subtract_means(unnormalised)
    np.testing.assert_allclose(louder, original, atol=1e-3)
    assert (
        np.abs(filtered - original)[:, 0].mean()
        < 0.05 * np.abs(unnormalised[2] - unnormalised[0])[:, 0].mean()
    )


def test_compute_mfcc_is_finite_for_digital_silence():
    assert np.isfinite(compute_mfcc(np.zeros(4000, np.int16))).all()
