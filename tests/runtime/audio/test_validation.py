"""Rejection of arrays that cannot be audio, with the cause."""

import io

import numpy as np
import pytest

from whovox.audio import SAMPLE_RATE, Converter, read_audio
from whovox.errors import AudioError


@pytest.mark.parametrize(
    ("audio", "options", "cause"),
    [
        (np.zeros(9, np.int16), {"rate": None}, "sample rate"),
        (np.zeros(9, np.int16), {"rate": 16}, "16 Hz cannot be audio"),
        (np.zeros((2, 16000)), {}, "transpose"),
        (np.zeros((1, 9, 2)), {}, r"shape \(1, 9, 2\)"),
        (np.zeros(9, np.int64), {}, "int64"),
        (np.zeros(9, complex), {}, "complex128"),
        (b"\0\0", {}, "not bytes.*frombuffer"),
        (b"RIFF\0\0\0\0WAVE", {}, "a file's bytes"),
        (io.StringIO(), {}, "text mode"),
        (["a.wav", "b.wav"], {}, "one path at a time"),
        ((np.zeros(9), SAMPLE_RATE), {}, "the rate separately"),
        ([np.zeros(9)] * 2, {}, "concatenate"),
        ([0.0, 0.1], {}, "asarray"),
        ("a\0.wav", {}, "zero byte"),
        (np.ma.masked_invalid([0, np.nan]), {}, "masked"),
        (np.array([[0, np.nan]]), {}, "NaN"),
        (np.array([0, 12001], ">i4"), {}, "16-bit values"),
        (np.array([0, 12000.0]), {}, "divide them by 32768"),
        (np.array([0, 12000], np.int32), {}, "16-bit values"),
        (np.array([0, np.nan]), {}, "NaN"),
        (np.array([0, -np.inf]), {}, "infinity"),
        (np.zeros((9, 2)), {"channel": 3}, "only 2"),
        (np.zeros((9, 2)), {"channel": 0}, "counted from 1"),
    ],
)
def test_read_audio_rejects_invalid_array(audio, options, cause):
    with pytest.raises(AudioError, match=cause):
        read_audio(audio, **{"rate": SAMPLE_RATE} | options)


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_converter_rejects_16_bit_values_in_int32(speech_samples, dtype):
    chunks = np.split(speech_samples[: 4 * SAMPLE_RATE].astype(dtype), 200)
    with pytest.raises(AudioError, match="16-bit values"):
        list(map(Converter(SAMPLE_RATE).convert, chunks))


@pytest.mark.parametrize(
    ("peak", "step", "seconds"),
    [(0, 1, 5), (2, 1, 5), (99, 256, 5), (9999, 1, 1)],
    ids=["zeros", "dither", "24-bit", "fade"],
)
def test_converter_accepts_quiet_start_of_int32_stream(speech_samples, peak, step, seconds):
    quiet = step * np.random.default_rng(7).integers(
        -peak, peak + 1, seconds * SAMPLE_RATE, np.int32
    )
    converter = Converter(SAMPLE_RATE)
    chunks = np.split(np.r_[quiet, speech_samples.astype(np.int32) << 16, quiet], 200)
    actual = np.concatenate([*map(converter.convert, chunks), converter.flush()])
    assert np.array_equal(actual[len(quiet) : -len(quiet)], speech_samples)


def test_read_audio_accepts_long_quiet_start_of_int32_array(speech_samples):
    array = np.r_[speech_samples.astype(np.int32) // 2, speech_samples.astype(np.int32) << 16]
    assert np.array_equal(
        read_audio(array, rate=SAMPLE_RATE)[len(speech_samples) :], speech_samples
    )
