"""`Model` on the same speech in many formats, and on audio without speech."""

import av
import numpy as np
import pytest
import soundfile
import soxr

from whovox import AudioError, TooLittleSpeechError

TIMES = np.arange(160_000) / 16000


def make_libsndfile_writer(subtype, transform=lambda x: x, rate=16000, name="a.wav", **options):
    """Return a function that writes samples with libsndfile, and returns the path."""

    def write_file(samples, directory):
        transformed = transform(soxr.resample(samples, 16000, rate))
        soundfile.write(directory / name, transformed, rate, subtype, **options)
        return directory / name

    return write_file


def make_ffmpeg_writer(name, codec):
    """Return a function that writes samples with FFmpeg, and returns the path."""

    def write_file(samples, directory):
        with av.open(directory / name, "w") as container:
            stream = container.add_stream(codec, rate=48000, layout="mono")
            resampled = soxr.resample(samples, 16000, 48000).astype(np.float32)[None]
            frame = av.AudioFrame.from_ndarray(resampled, "fltp", "mono")
            frame.sample_rate = 48000
            container.mux([*stream.encode(frame), *stream.encode(None)])
        return directory / name

    return write_file


def write_unfinalised_wav(samples, directory):
    path = make_libsndfile_writer("PCM_16")(samples, directory)
    data = path.read_bytes()
    path.write_bytes(data[:4] + bytes(4) + data[8:40] + bytes(4) + data[44:])
    return path


def make_read_only(samples):
    samples.flags.writeable = False
    return samples


INPUT_VARIANTS = {
    "8 bits": make_libsndfile_writer("PCM_U8", lambda x: x / np.abs(x).max()),
    "24 bits at 44.1 kHz": make_libsndfile_writer("PCM_24", rate=44100),
    "32 bits at 22.05 kHz": make_libsndfile_writer("PCM_32", rate=22050),
    "192 kHz": make_libsndfile_writer("PCM_16", rate=192_000),
    "peaks above 1": make_libsndfile_writer("FLOAT", lambda x: 3 * x / np.abs(x).max()),
    "mu-law": make_libsndfile_writer("ULAW"),
    "RF64": make_libsndfile_writer("PCM_16", format="RF64"),
    "an unfinalised header": write_unfinalised_wav,
    "FLAC as .WAV": make_libsndfile_writer("PCM_16", name="A.WAV", format="FLAC"),
    "MP3": make_libsndfile_writer(None, rate=44100, name="a.mp3"),
    "Ogg": make_libsndfile_writer("VORBIS", rate=32000, name="a.ogg"),
    "Opus": make_libsndfile_writer("OPUS", rate=48000, name="a.opus", format="OGG"),
    "M4A": make_ffmpeg_writer("a.m4a", "aac"),
    "WebM": make_ffmpeg_writer("a.webm", "libopus"),
    "a silent channel": make_libsndfile_writer("PCM_16", lambda x: np.outer(x, [0, 1])),
    "antiphase": make_libsndfile_writer("PCM_16", lambda x: np.outer(x, [1, -1])),
    "30 dB quieter": make_libsndfile_writer("PCM_16", lambda x: x / 31.6),
    "clipped": make_libsndfile_writer(
        "PCM_16", lambda x: np.clip(1.5 * x / np.abs(x).max(), -1, 1)
    ),
    "a DC offset": make_libsndfile_writer("PCM_16", lambda x: x + 0.2),
    "inside silence": make_libsndfile_writer("PCM_16", lambda x: np.pad(x, 30 * 16000)),
    "an int32 array": lambda x, _: (x * 2**31).astype(np.int32),
    "a read-only float32 array": lambda x, _: make_read_only(x.astype(np.float32)),
    "a strided stereo array": lambda x, _: np.repeat(np.outer(x, [1, 0.5]), 2, axis=0)[::2],
}
NON_SPEECH_SIGNALS = {
    "no samples": np.zeros(0),
    "less than a frame": np.linspace(-1, 1, 300),
    "zeros": 0 * TIMES,
    "a tone": 0.5 * np.sin(2 * np.pi * 440 * TIMES),
    "white noise": np.random.default_rng(0).normal(0, 0.1, len(TIMES)),
}


@pytest.mark.parametrize("variant", INPUT_VARIANTS)
def test_identify_accepts_speaker_in_any_format(model, turn_clips, tmp_path, variant):
    for name, (clip, *_) in turn_clips.items():
        audio = INPUT_VARIANTS[variant](clip / 32768, tmp_path)
        assert model.identify(audio, rate=16000).speaker == name


@pytest.mark.parametrize("signal_name", NON_SPEECH_SIGNALS)
def test_model_finds_no_speech_in_non_speech_signal(model, signal_name):
    samples, original_set = NON_SPEECH_SIGNALS[signal_name], model.enrolled_set
    assert model.identify(samples, rate=16000).scores == {}
    assert model.stream().push(samples) == model.timeline(samples, rate=16000) == []
    with pytest.raises(TooLittleSpeechError):
        model.enroll("John", samples, rate=16000)
    assert model.enrolled_set is original_set


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_model_rejects_non_finite_sample(model, turn_clips, value):
    samples, original_set = np.append(turn_clips["John"][0] / 32768, value), model.enrolled_set
    with pytest.raises(AudioError, match="NaN or infinity"):
        model.identify(samples, rate=16000)
    with pytest.raises(AudioError, match="NaN or infinity"):
        model.enroll("John", samples, rate=16000)
    assert model.enrolled_set is original_set
