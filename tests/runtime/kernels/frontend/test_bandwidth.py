"""Detection of missing bands, and the score penalty that keeps impostors rejected with them."""

import dataclasses

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

from whovox import Base, Model
from whovox.audio import read_audio


def make_resampling_channel(rate):
    return lambda samples: soxr.resample(soxr.resample(samples, 16000, rate), rate, 16000)


def make_butterworth_filter(cutoff_hz, filter_type):
    return lambda samples: signal.sosfilt(
        signal.butter(8, cutoff_hz, filter_type, fs=16000, output="sos"), samples
    )


def simulate_telephone(samples):
    """Apply a 300 to 3,400 Hz band-pass filter and 8-bit mu-law coding at 8 kHz."""
    narrowband = soxr.resample(
        make_butterworth_filter((300, 3400), "bandpass")(samples), 16000, 8000
    )
    codes = np.rint(127 * np.log1p(255 * abs(narrowband)) / np.log(256))
    return soxr.resample(np.sign(narrowband) * (256 ** (codes / 127) - 1) / 255, 8000, 16000)


# Each channel, with a codebook's penalty in bits at 128 frames, from docs/how-it-works.md.
CHANNELS = {
    "wideband": (lambda samples: samples, 0),
    "telephone": (simulate_telephone, 13.75),
    "11,025 Hz": (make_resampling_channel(11025), 8.25),
    "low-pass at 7 kHz": (make_resampling_channel(14000), 8.25),
    "high-pass": (make_butterworth_filter(300, "highpass"), 0),
}


@pytest.mark.parametrize("channel_name", CHANNELS)
def test_bandwidth_penalty_has_documented_value(demo_directory, turn_clips, channel_name):
    (apply_channel, expected_bits), model = CHANNELS[channel_name], Model("compact")
    model.enroll("John", demo_directory / "John.opus")
    parameters = model.base.parameters.copy()
    parameters.bandwidth_penalty_q8 = 0
    reference_model = Model.from_enrolled_set(
        dataclasses.replace(model.enrolled_set, base=Base(parameters))
    )
    clip = apply_channel(turn_clips["John"][0][:52000] / 32768)
    reference_scores = reference_model.identify(clip, rate=16000).scores
    scores = model.identify(clip, rate=16000).scores
    assert reference_scores["John"] - scores["John"] == pytest.approx(expected_bits, rel=0.05)


@pytest.fixture(scope="module")
def librispeech_clips(shared_directory):
    """The first 18 s of each of 65 speakers."""
    directories = sorted((shared_directory / "speech/train/librispeech").iterdir())
    path_lists = (sorted(directory.rglob("*.opus"))[:4] for directory in directories)
    return [np.concatenate([*map(read_audio, paths)])[:288_000] / 32768 for paths in path_lists]


@pytest.mark.parametrize("channel_name", CHANNELS)
@pytest.mark.slow
def test_bandwidth_penalty_limits_false_acceptance_rate(
    enrolled_model, librispeech_clips, channel_name, request
):
    if (enrolled_model.base.backend, channel_name) == ("encoder", "telephone"):
        reason = "the quality penalty of `robust` leaves a FAR of 9.7% on this channel"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    clips = [*map(CHANNELS[channel_name][0], librispeech_clips)]
    is_accepted = []
    for first in range(0, len(clips), 5):
        model = Model(enrolled_model.base)
        for index in range(first, first + 5):
            model.enroll(str(index), clips[index], rate=16000, force=True)
        impostor_clips = clips[:first] + clips[first + 5 :]
        is_accepted += [
            model.identify(samples[:56800], rate=16000).speaker is not None
            for samples in impostor_clips
        ]
    # The VQ backend has no penalty for a high-pass filter alone; see docs/accuracy.md.
    assert np.mean(is_accepted) < (
        0.08 if channel_name != "high-pass" or enrolled_model.base.backend == "encoder" else 0.12
    )


def test_narrowband_is_detected_within_one_second(model, turn_clips):
    for clip, *_ in turn_clips.values():
        assert model.identify(simulate_telephone(clip[:16000] / 32768), rate=16000).narrowband
        assert not model.identify(clip[:16000], rate=16000).narrowband


@pytest.mark.parametrize("order", [1, -1])
def test_timeline_detects_narrowband_per_turn(model, turn_clips, order):
    telephone_samples = np.tile(simulate_telephone(turn_clips["John"][0] / 32768), 5)
    clips = [turn_clips["Cori"][0] / 32768, telephone_samples][::order]
    wideband_turn, *_, telephone_turn = model.timeline(np.concatenate(clips), rate=16000)[::order]
    assert (wideband_turn.speaker, wideband_turn.narrowband, telephone_turn.narrowband) == (
        "Cori",
        False,
        True,
    )


def test_narrowband_is_false_without_speech(model):
    times = np.arange(80_000) / 16000
    hum = np.sin(2 * np.pi * 100 * times) * (times % 0.5 < 0.3)
    noise = make_resampling_channel(8000)(np.random.default_rng(0).normal(0, 0.1, len(times)))
    for samples in (0 * times, 0.3 * hum, noise):
        stream = model.stream()
        stream.push(samples)
        assert not model.identify(samples, rate=16000).narrowband
        assert not stream.narrowband


def test_identify_ranks_telephone_speech_with_mismatched_enrolment(model, turn_clips):
    for name, (clip, *_) in turn_clips.items():
        assert not model.identify(clip, rate=16000).narrowband
        decision = model.identify(soxr.resample(clip, 16000, 8000), rate=8000)
        assert decision.narrowband
        assert next(iter(decision.scores)) == name
        if model.base.backend == "vq":  # An encoder is trained across channels, and may accept it.
            assert (decision.speaker, decision.reason) == (None, "below_threshold")


def test_identify_accepts_telephone_speech_with_matched_enrolment(
    model, turn_clips, demo_directory
):
    clips = {name: soxr.resample(clip, 16000, 8000) for name, (clip, *_) in turn_clips.items()}
    for name in clips:
        samples = soundfile.read(demo_directory / f"{name}.opus")[0]
        model.enroll(name, soxr.resample(samples, 16000, 8000), rate=8000, replace=True)
    for name, clip in clips.items():
        decision = model.identify(clip, rate=8000)
        assert next(iter(decision.scores)) == name
        assert decision.scores[name] >= model.threshold
        # The VQ backend scores Cori within its margin of Linda on this channel.
        is_ambiguous = (model.base.backend, name) == ("vq", "Linda")
        expected = (None, "ambiguous") if is_ambiguous else (name, None)
        assert (decision.speaker, decision.reason) == expected
    # Without the bandwidth penalty, the shared channel alone would get an impostor accepted.
    model.forget("Cori")
    assert model.identify(clips["Cori"], rate=8000).speaker is None
    assert {turn.speaker for turn in model.timeline(clips["Cori"], rate=8000)} == {None}
