"""Each stage of the integer front end against floating point, within the documented bounds."""

from dataclasses import replace

import librosa
import numpy as np
import pytest
from scipy import fft, signal

from whovox.audio import read_audio
from whovox.kernels.frontend.fft import BIN_PERMUTATION, WINDOW_PEAK, compute_power_spectrum
from whovox.kernels.subset import view_array
from whovox.native.jit import compile_function
from whovox_trainer.features.frontend import FrontEnd
from whovox_trainer.features.projection import compute_projected_vectors, create_mfcc_projection

DB_PER_BIT = 10 * np.log10(2)
LEVELS_DB = [0, -20, -40, -60]
PAPER_FRONT_END = FrontEnd(hop=160, low_hz=0, high_hz=8000, floor_shift=31, mean_normalisation=0)


@compile_function
def run_power_spectrum(samples, scratch, power):
    return compute_power_spectrum(samples, scratch, power)


@pytest.fixture(scope="module")
def normalised_speech(demo_directory):
    samples = read_audio(demo_directory / "conversation.opus")[:160_000].astype(float)
    return samples / np.abs(samples).max()


def scale_to_level(normalised_speech, level_db):
    return np.rint(normalised_speech * 32767 * 10 ** (level_db / 20)).astype(np.int16)


def compute_reference_power(samples, hop=160):
    frames = librosa.util.frame(np.diff(samples.astype(float)), frame_length=400, hop_length=hop).T
    return np.abs(fft.rfft(frames * signal.windows.hamming(400), 512)[:, 1:256]) ** 2


def compute_kernel_power(frame):
    scratch, power = np.zeros((2, 256), np.int32)
    scale = 2.0 ** run_power_spectrum(frame.copy(), scratch, power) * WINDOW_PEAK / 2**23
    return power[BIN_PERMUTATION[1:]] / scale**2


def compute_reference_log_mel(samples, front_end):
    """Return log2 of each band's fraction of the frame's power, and log2 of that power."""
    power = compute_reference_power(samples, front_end.hop)
    mel_options = {"n_mels": front_end.bands, "fmin": front_end.low_hz, "fmax": front_end.high_hz}
    filterbank = librosa.filters.mel(sr=16000, n_fft=512, htk=True, norm=None, **mel_options)
    frequencies = np.arange(1, 256) * 31.25
    is_in_range = (frequencies >= front_end.low_hz) & (frequencies < front_end.high_hz)
    total = power[:, is_in_range].sum(axis=1)
    fractions = power @ filterbank[:, 1:256].T / total[:, None] + 2.0**-front_end.floor_shift
    return np.log2(fractions), np.log2(total)


def create_active_signal(normalised_speech, level_db):
    """Return faint noise that sets the noise floor, then 0.8 s that the VAD accepts entirely."""
    leading_noise = np.resize([1, 0, 0, -1, 0, 1, -1], 800).astype(np.int16)
    cumulative_counts = np.cumulative_sum(np.abs(normalised_speech) > 0.02, include_initial=True)
    loud_counts = cumulative_counts[12800:] - cumulative_counts[:-12800]
    start = loud_counts[::160].argmax() * 160
    noise = np.random.default_rng(0).normal(0, max(0.002, 4 / 32767 / 10 ** (level_db / 20)), 12800)
    excerpt = np.clip(normalised_speech[start:][:12800] + noise, -1, 1)
    return np.concatenate([leading_noise, scale_to_level(excerpt, level_db)])


def compute_aligned_features(normalised_speech, level_db, front_end):
    """Return the kernels' features in bits, and the reference's log-mel and energy, aligned."""
    samples = create_active_signal(normalised_speech, level_db)
    features = front_end.compute_features(samples) / 256
    log_mel, energy = compute_reference_log_mel(samples, front_end)
    assert len(log_mel) - len(features) <= 800 // front_end.hop + front_end.delta_window
    first = len(log_mel) - front_end.delta_window - len(features)
    return features.reshape(len(features), 3, -1), log_mel[first:], energy[first:]


@pytest.mark.parametrize("level_db", LEVELS_DB)
def test_power_spectrum_error_is_48_db_below_signal(normalised_speech, level_db):
    samples = scale_to_level(normalised_speech, level_db)
    errors_db = []
    for index, expected in enumerate(compute_reference_power(samples)):
        if np.count_nonzero(np.diff(samples[160 * index :][:401])) > 200:
            errors = np.sqrt(compute_kernel_power(samples[160 * index :][:401])) - np.sqrt(expected)
            errors_db.append(10 * np.log10(np.square(errors).sum() / expected.sum()))
    assert len(errors_db) > 100
    assert np.median(errors_db) < -48
    assert max(errors_db) < -28


@pytest.mark.parametrize("period", [2, 3, 4, 6, 8, 16, 50, 256])
def test_power_spectrum_does_not_overflow_on_square_wave(period):
    frame = np.where(np.arange(401) % period < period / 2, 32767, -32768).astype(np.int16)
    [expected] = compute_reference_power(frame)
    errors = np.sqrt(compute_kernel_power(frame)) - np.sqrt(expected)
    assert np.abs(errors).max() < 0.01 * np.sqrt(expected.max())


def test_features_are_independent_of_dc_offset(normalised_speech):
    samples = scale_to_level(normalised_speech, -20)
    assert np.array_equal(
        PAPER_FRONT_END.compute_features(samples), PAPER_FRONT_END.compute_features(samples + 5000)
    )


@pytest.mark.parametrize("level_db", LEVELS_DB)
@pytest.mark.parametrize("front_end", [PAPER_FRONT_END, FrontEnd(bands=39, mean_normalisation=0)])
def test_log_mel_matches_librosa(normalised_speech, level_db, front_end):
    features, log_mel, _ = compute_aligned_features(normalised_speech, level_db, front_end)
    log_mel = log_mel[: len(features)]
    errors_db = DB_PER_BIT * np.abs(features[:, 0, : front_end.bands] - log_mel)
    assert np.median(errors_db) < 0.05
    assert errors_db[DB_PER_BIT * log_mel > -30].max() < 1


@pytest.mark.parametrize("level_db", LEVELS_DB)
def test_mfcc_features_match_scipy_and_librosa(normalised_speech, level_db):
    front_end = replace(PAPER_FRONT_END, floor_shift=14)
    features, log_mel, energy = compute_aligned_features(normalised_speech, level_db, front_end)
    cepstra = fft.dct(log_mel, norm="ortho")[:, 1:13]
    shifts = np.minimum(np.ceil(np.log2(np.arange(len(energy)) + 1)), 7)
    means = [0.0]
    for value, shift in zip(energy, shifts, strict=True):
        means.append(means[-1] + (value - means[-1]) / 2**shift)
    level = (energy - means[1:])[:, None]
    delta = librosa.feature.delta
    columns = [
        cepstra,
        delta(cepstra, width=3, axis=0),
        delta(cepstra, width=3, order=2, axis=0) / 4,
    ]
    expected = np.hstack([*columns, level, delta(level, width=3, axis=0)])[1 : len(features)]

    scales = 24 / expected.std(axis=0)
    projection = create_mfcc_projection(front_end).select_outputs(np.arange(38), scales / 256)
    features_q8 = np.rint(256 * features.reshape(len(features), -1)).astype(np.int16)
    actual = compute_projected_vectors(projection.create_parameters(), features_q8)[1:]
    errors = np.abs(actual - expected * scales) / 24
    assert np.median(errors) < 0.02  # in standard deviations of each feature
    assert np.quantile(errors, 0.99) < 0.2


def test_mean_normalisation_is_running_mean_from_prior(normalised_speech):
    front_end = FrontEnd(mean_normalisation=0.75, cmn_shift=4)
    features, log_mel, _ = compute_aligned_features(normalised_speech, -20, front_end)
    prior_mean = view_array(front_end.create_parameters().filterbank.prior_mean_q8)[:24] / 256
    running_mean = signal.lfilter([1 / 16], [1, 1 / 16 - 1], log_mel - prior_mean, axis=0)
    expected = log_mel - 0.75 * running_mean
    errors_db = DB_PER_BIT * np.abs(features[:, 0, :24] - expected[: len(features)])
    assert np.median(errors_db) < 0.05


@pytest.mark.parametrize(("hop", "subsampling"), [(160, 1), (320, 2), (400, 3), (640, 1)])
def test_frame_count_follows_hop_and_subsampling(normalised_speech, hop, subsampling):
    samples = create_active_signal(normalised_speech, -20)
    features = FrontEnd(hop=hop, label_every=subsampling).compute_features(samples)
    assert len(features) == pytest.approx(12800 / hop / subsampling, abs=2.5)
