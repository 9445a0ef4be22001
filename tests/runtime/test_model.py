"""Enrolment, removal, identification and verification of speakers."""

import numpy as np
import pytest

import whovox
from whovox import Enrolment, Model
from whovox.audio import read_audio


@pytest.mark.parametrize("name", ["Linda", "John", "Cori"])
def test_identify_accepts_target_on_unseen_speech(model, turn_clips, name):
    for clip in turn_clips[name]:
        decision = model.identify(clip, rate=16000)
        assert decision.speaker == name
        assert next(iter(decision.scores)) == name
        assert decision.scores.keys() == model.speakers.keys()


@pytest.mark.parametrize("name", ["Linda", "John", "Cori"])
def test_identify_rejects_impostor(model, turn_clips, name):
    model.forget(name)
    assert {model.identify(clip, rate=16000).speaker for clip in turn_clips[name]} == {None}


@pytest.mark.parametrize("length", [0, 100, 48000])
def test_identify_and_verify_give_no_scores_without_speech(model, length):
    silence, reason = np.zeros(length, np.int16), "insufficient_speech"
    assert model.identify(silence, rate=16000) == whovox.Decision(None, {}, reason=reason)
    assert model.verify("John", silence, rate=16000) == whovox.Verdict(False, None, reason=reason)


def test_identify_threshold_overrides_default(model, turn_clips):
    def identify_speaker(threshold):
        return model.identify(clip, rate=16000, threshold=threshold).speaker

    clip = turn_clips["John"][0]
    target_score = model.identify(clip, rate=16000).scores["John"]
    thresholds = [None, target_score - 0.01, target_score + 0.01]
    assert list(map(identify_speaker, thresholds)) == ["John", "John", None]
    model.forget("John")
    model.forget("Linda")
    impostor_score = model.identify(clip, rate=16000).scores["Cori"]
    thresholds = [None, impostor_score - 0.01, impostor_score + 0.01]
    assert list(map(identify_speaker, thresholds)) == [None, "Cori", None]
    with pytest.raises(whovox.WhovoxError, match="not a score"):
        identify_speaker(float("nan"))


def test_verify_accepts_only_claimed_speaker(model, turn_clips):
    verdicts = {
        name: model.verify(name, turn_clips["Cori"][0], rate=16000) for name in model.speakers
    }
    assert [name for name, verdict in verdicts.items() if verdict.accepted] == ["Cori"]


def test_enroll_reports_duplicate_and_identify_rejects_tie(model, demo_directory, turn_clips):
    assert model.enroll("Duplicate", demo_directory / "John.opus").close_to == "John"
    decision = model.identify(turn_clips["John"][0], rate=16000)
    assert decision.speaker is None
    assert decision.scores["Duplicate"] == decision.scores["John"]


def test_enroll_incrementally_equals_enroll_at_once(model, demo_directory, turn_clips, tmp_path):
    model.save(tmp_path / "model.wvx")
    reloaded_model = Model.load(tmp_path / "model.wvx")
    report = reloaded_model.enroll("John", turn_clips["John"][0], rate=16000)
    assert not report.someone_else
    assert report.total_seconds == pytest.approx(model.speakers["John"] + report.seconds)
    model.enroll(
        "John",
        read_audio(demo_directory / "John.opus"),
        turn_clips["John"][0],
        rate=16000,
        replace=True,
    )
    assert reloaded_model.enrolled_set.templates.tobytes() == model.enrolled_set.templates.tobytes()


def test_enroll_accepts_one_sentence(model, turn_clips):
    report = model.enroll("John", turn_clips["John"][0][:40000], rate=16000, replace=True)
    assert 1.5 <= report.total_seconds <= 2.5
    assert next(iter(model.identify(turn_clips["John"][1], rate=16000).scores)) == "John"


def test_enroll_ranges_equal_cropped_recordings(model, conversation):
    expected = Model.from_enrolled_set(model.enrolled_set)
    expected.enroll("New", conversation[88000:160000], conversation[256000:336000], rate=16000)
    model.enroll("New", conversation, rate=16000, ranges=[(16, 21), (5.5, 9), (8, 10)])
    assert model.enrolled_set.to_bytes() == expected.enrolled_set.to_bytes()


@pytest.mark.parametrize(
    ("ranges", "message"), [([(5, 9), (99, None)], "ends at 31"), ([(9, 5)], "a later end")]
)
def test_enroll_rejects_invalid_range(model, conversation, ranges, message):
    with pytest.raises(whovox.AudioError, match=message):
        model.enroll("New", conversation, rate=16000, ranges=ranges)
    assert "New" not in model.speakers


def test_rename_keeps_order_and_scores(model, turn_clips):
    expected_score = model.identify(turn_clips["John"][0], rate=16000).scores["John"]
    assert model.rename(" John", "Zoe\u0308") == ("John", "Zo\xeb")
    assert list(model.speakers) == ["Linda", "Zo\xeb", "Cori"]
    assert model.identify(turn_clips["John"][0], rate=16000).scores["Zo\xeb"] == expected_score
    for names in (("Linda", "Cori"), ("John", "Jack"), ("Linda", " ")):
        with pytest.raises(whovox.SpeakerError):
            model.rename(*names)
    assert list(model.speakers) == ["Linda", "Zo\xeb", "Cori"]


def test_embed_gives_unit_vectors_nearest_to_same_speaker(model, turn_clips):
    first, second = (
        np.array([model.embed(clips[index], rate=16000) for clips in turn_clips.values()])
        for index in (0, 1)
    )
    assert first.dtype == np.float32
    assert np.linalg.norm(first, axis=1) == pytest.approx(1, abs=1e-5)
    assert (first @ second.T).argmax(axis=1).tolist() == [0, 1, 2]
    with pytest.raises(whovox.TooLittleSpeechError):
        model.embed(np.zeros(16000), rate=16000)


def test_enroll_with_too_little_speech_changes_nothing(model, turn_clips):
    original_set = model.enrolled_set
    for name, replace in (("New", False), ("John", True)):
        with pytest.raises(whovox.TooLittleSpeechError, match=r"at least 1\.5 s"):
            model.enroll(name, turn_clips["John"][0][:20000], rate=16000, replace=replace)
    assert model.enrolled_set is original_set


def test_add_reports_duration_below_minimum(model):
    enrolment = Enrolment(model.base)
    enrolment.stats.frame_count = round(1 / model.base.frame_seconds) - 1
    with pytest.raises(whovox.TooLittleSpeechError, match=r" 0\.9\d s .* expected at least 1 s"):
        model.add("John", enrolment)


def test_enrolment_add_is_atomic_on_audio_error(model, conversation):
    invalid_samples = np.append(np.tile(conversation / 32768, 4), np.nan)
    enrolment = Enrolment(model.base)
    with pytest.raises(whovox.AudioError):
        enrolment.add(invalid_samples, rate=16000)
    assert enrolment.seconds == 0


def test_add_rejects_enrolment_of_other_base(model, demo_directory):
    enrolment = Enrolment(whovox.Base.load("selected"))
    enrolment.add(demo_directory / "John.opus")
    with pytest.raises(whovox.ModelError, match="another base"):
        model.add("New", enrolment)


def test_identify_rejects_empty_model(turn_clips):
    with pytest.raises(whovox.SpeakerError, match="no enrolled speakers"):
        Model().identify(turn_clips["John"][0], rate=16000)
