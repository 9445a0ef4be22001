"""Voice activity detection rejects noise and tones, and accepts speech."""

import numpy as np
import pytest
from scipy import signal

from whovox import Enrolment, TooLittleSpeechError
from whovox.audio import read_audio

TIMES = np.arange(160_000) / 16000
WHITE_NOISE = np.random.default_rng(0).standard_normal(len(TIMES))
STATIONARY_SIGNALS = {
    "silence": 0 * TIMES,
    "a DC offset": 0 * TIMES + 0.3,
    "mains hum": sum(0.2 * np.sin(2 * np.pi * 50 * n * TIMES) / n for n in range(1, 8)),
    "a tone": 0.5 * np.sin(2 * np.pi * 440 * TIMES),
    "white noise": 0.1 * WHITE_NOISE,
    "faint noise": 0.0002 * WHITE_NOISE,
    "a fan": signal.lfilter([0.01], [1, -0.97], WHITE_NOISE),
}


def generate_sines(*frequencies):
    return np.mean([np.sin(2 * np.pi * hz * TIMES) for hz in frequencies], axis=0)


TONES = {
    "low beeps": generate_sines(220) * (TIMES % 0.5 < 0.35),
    "fast beeps": generate_sines(1000) * (TIMES % 0.2 < 0.1),
    "ringback": generate_sines(440, 480) * (TIMES % 3 < 2),
    "a busy line": generate_sines(480, 620) * (TIMES % 1 < 0.5),
    "a DTMF key": generate_sines(770, 1336) * (TIMES % 0.2 < 0.12),
    "a slow sweep": signal.chirp(TIMES, 100, 10, 4000, "logarithmic"),
    "fast sweeps": signal.chirp(TIMES % 1, 300, 1, 3000),
}


@pytest.fixture
def measure_speech_seconds(enrolled_model):
    """A function that returns the seconds of samples that the VAD accepts."""

    def measure_speech_seconds(samples):
        enrolment = Enrolment(enrolled_model.base)
        enrolment.add(samples, rate=16000)
        return enrolment.seconds

    return measure_speech_seconds


@pytest.mark.parametrize("signal_name", STATIONARY_SIGNALS)
def test_vad_rejects_stationary_signal(measure_speech_seconds, signal_name):
    assert measure_speech_seconds(STATIONARY_SIGNALS[signal_name]) == 0


@pytest.mark.parametrize("signal_name", ["mains hum", "a tone", "white noise", "a fan"])
def test_vad_adapts_to_new_noise_within_two_seconds(measure_speech_seconds, signal_name):
    samples = np.concatenate([STATIONARY_SIGNALS["faint noise"], STATIONARY_SIGNALS[signal_name]])
    assert measure_speech_seconds(samples) == measure_speech_seconds(samples[: 12 * 16000])


@pytest.mark.parametrize("noise_level", [0, 0.001])
@pytest.mark.parametrize("signal_name", TONES)
def test_vad_rejects_tones(model, measure_speech_seconds, signal_name, noise_level):
    samples = np.tile(0.4 * TONES[signal_name] + noise_level * WHITE_NOISE, 3)
    assert measure_speech_seconds(samples) < 0.3
    with pytest.raises(TooLittleSpeechError):
        model.enroll("Beep", samples, rate=16000)
    decision = model.identify(samples, rate=16000, threshold=-99)
    assert (decision.speaker, decision.narrowband) == (None, False)


def test_vad_accepts_speech_after_loud_tone(model, turn_clips):
    for name, (clip, *_) in turn_clips.items():
        beep = np.append(0.001 * WHITE_NOISE[:4000], 0.9 * generate_sines(1000)[:8000])
        decision = model.identify(np.append(beep, clip / 32768 / 10), rate=16000)
        assert (decision.speaker, decision.narrowband) == (name, False)


def test_vad_accepts_quiet_speech_and_speech_over_hum(measure_speech_seconds, conversation):
    samples = conversation[: len(TIMES)] / 32768
    clean_seconds = measure_speech_seconds(samples)
    assert clean_seconds > 6
    assert measure_speech_seconds(samples / 30) == pytest.approx(clean_seconds, rel=0.1)
    assert (
        measure_speech_seconds(samples / 2 + STATIONARY_SIGNALS["mains hum"] / 10)
        > 0.6 * clean_seconds
    )


def test_vad_rejects_most_domestic_noise(measure_speech_seconds, shared_directory):
    noises = [
        read_audio(path) for path in (shared_directory / "speech/trials/non-speech").iterdir()
    ]
    assert sum(map(measure_speech_seconds, noises)) < 0.2 * sum(map(len, noises)) / 16000
