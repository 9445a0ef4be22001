"""Conversion of any dtype, rate and channel count to 16 kHz mono int16."""

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from whovox.audio import SAMPLE_RATE, Converter, read_audio, read_blocks
from whovox.errors import AudioError


def generate_tones(rate, seconds=1):
    time = np.arange(rate * seconds) / rate
    return sum(0.2 * np.sin(2 * np.pi * hz * time) for hz in (220, 1370, 3100))


def test_read_audio_passes_16_khz_int16_unchanged(tmp_path):
    samples = np.random.default_rng(1).integers(-(2**15), 2**15, 300_000, np.int16)
    soundfile.write(tmp_path / "a.flac", samples, SAMPLE_RATE)
    assert np.array_equal(read_audio(tmp_path / "a.flac"), samples)
    assert np.array_equal(read_audio(samples, rate=SAMPLE_RATE), samples)
    assert all(np.shares_memory(block, samples) for block in read_blocks(samples, rate=SAMPLE_RATE))


@pytest.mark.parametrize(
    "transform",
    [
        lambda samples: samples.astype(np.int32) << 16,
        lambda samples: samples.astype(np.float32) / 32768,
        lambda samples: samples / 32768,
        lambda samples: samples.astype(">i2"),
        lambda samples: np.repeat(samples, 2)[::2],
        lambda samples: np.frombuffer(samples.tobytes(), np.int16),
        lambda samples: samples[:, np.newaxis],
        lambda samples: np.stack([samples, samples]).T,
        np.ma.masked_array,
    ],
    ids=["int32", "float32", "float64", "swapped", "strided", "read-only", "2-D", "stereo", "mask"],
)
def test_read_blocks_scales_by_dtype_in_any_layout(speech_samples, transform):
    blocks = list(read_blocks(transform(speech_samples), rate=SAMPLE_RATE))
    assert all(block.dtype == np.int16 and block.flags.c_contiguous for block in blocks)
    assert np.array_equal(np.concatenate(blocks), speech_samples)


def test_read_audio_does_not_amplify_quiet_floats():
    assert read_audio(np.full(9, 2**-10), rate=SAMPLE_RATE).tolist() == [32] * 9


def test_read_audio_saturates_full_scale_floats():
    assert read_audio(np.array([1.0, -1.0]), rate=SAMPLE_RATE).tolist() == [32767, -32768]


def test_read_audio_attenuates_peaks_above_full_scale(compute_snr_db):
    loud = 4 * np.sin(2 * np.pi * np.arange(SAMPLE_RATE) / 80)
    assert compute_snr_db(read_audio(loud, rate=SAMPLE_RATE)[80:], 8192 * loud[80:]) > 70


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 192_000])
def test_read_audio_resamples_without_delay(rate, compute_snr_db):
    actual = read_audio(generate_tones(rate), rate=rate)
    assert len(actual) == SAMPLE_RATE
    assert compute_snr_db(actual[800:-800], 32768 * generate_tones(SAMPLE_RATE)[800:-800]) > 65


def test_read_audio_suppresses_aliasing():
    tone = 0.9 * np.sin(2 * np.pi * 9000 * np.arange(48000) / 48000)
    assert np.abs(read_audio(tone, rate=48000)[800:-800]).max() <= 1


def test_read_audio_counts_channels_from_one(speech_samples):
    array = np.stack([speech_samples, speech_samples[::-1]], axis=1)
    assert np.array_equal(read_audio(array, rate=SAMPLE_RATE, channel=1), speech_samples)
    assert np.array_equal(read_audio(array, rate=SAMPLE_RATE, channel=2), speech_samples[::-1])


@settings(max_examples=60)
@given(
    rate=st.sampled_from([8000, 16000, 44100, 48000]),
    channels=st.integers(1, 3),
    dtype=st.sampled_from([np.int16, np.float32]),
    split_indices=st.lists(st.integers(0, 6000), max_size=12),
    seed=st.integers(0, 99),
)
def test_converter_output_is_independent_of_chunk_sizes(rate, channels, dtype, split_indices, seed):
    rng = np.random.default_rng(seed)
    sources = rng.normal(0, 0.4, (6000, 2)) * np.linspace([0, 1], [1, 0], 6000) ** 3
    audio = sources @ rng.uniform(-1, 1, (2, channels))
    audio[:, -1] *= np.arange(6000) // 1500 % 2 * 3  # This makes the active channel change.
    audio = (audio / 3 * (9000 if dtype == np.int16 else 3)).astype(dtype)
    audio = audio[:, 0] if channels == 1 else audio
    converter = Converter(rate)
    blocks = [converter.convert(chunk) for chunk in np.split(audio, sorted(split_indices))]
    assert np.array_equal(
        np.concatenate([*blocks, converter.flush()]), read_audio(audio, rate=rate)
    )


def test_converter_rejects_channel_count_change():
    converter = Converter(SAMPLE_RATE)
    converter.convert(np.zeros((9, 2), np.int16))
    with pytest.raises(AudioError, match="from 2 to 1 channels"):
        converter.convert(np.zeros(9, np.int16))
