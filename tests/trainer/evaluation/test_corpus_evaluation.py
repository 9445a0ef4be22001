"""The metrics of `evaluate`, against the results of `Model.identify` on the same files."""

import shutil
from collections import Counter
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import soundfile

from whovox import Base, Model
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import CorpusError
from whovox_trainer.evaluation import Protocol, corpus_evaluation, evaluate
from whovox_trainer.workers import Workers


def identify_clips(corpus, enrolled_names, test_names, threshold=None):
    """Return (true speaker, decision) for each clip of `test_names`, among `enrolled_names`."""
    model = Model()
    for name in enrolled_names:
        model.enroll(name, corpus / name / "a/0.wav")
    clips = [(name, path) for name in test_names for path in (corpus / name / "b").iterdir()]
    return [(name, model.identify(path, threshold=threshold)) for name, path in clips]


def test_evaluate_matches_identify_scores_and_errors(corpus, evaluation):
    names = [directory.name for directory in corpus.iterdir()]
    trials = [(name, decision.scores) for name, decision in identify_clips(corpus, names, names)]
    condition = evaluation.conditions["other_session"]
    detection = condition.detection
    target_scores = [scores[name] for name, scores in trials]
    impostor_scores = [scores[other] for name, scores in trials for other in names if other != name]
    for counts, expected in (
        (detection.target_counts, target_scores),
        (detection.impostor_counts, impostor_scores),
    ):
        assert np.repeat(detection.thresholds, counts) == pytest.approx(sorted(expected), abs=1e-4)
    expected_error = np.mean(
        [sum(score >= scores[name] for score in scores.values()) > 1 for name, scores in trials]
    )
    assert condition.identification_error.value == pytest.approx(expected_error)
    assert condition.error_by_enrolment_seconds[8].value == pytest.approx(expected_error)
    assert condition.error_by_clip_seconds[4].value < condition.error_by_clip_seconds[0.5].value
    clip_counts = {name: row.total() for name, row in condition.confusion.items()}
    assert clip_counts == Counter(name for name, _ in trials)


def test_chosen_threshold_reproduces_its_rates_in_models(corpus, protocol, evaluation):
    names = np.array(sorted(directory.name for directory in corpus.iterdir()))
    names = names[np.random.default_rng(protocol.seed).permutation(9)].tolist()

    def measure_rates(half, enrolled_sets, threshold):
        """Return the FAR and the rate of correct identification."""
        false_accepts, correct_results = [], []
        for indices in enrolled_sets:
            enrolled_names = [half[index] for index in indices]
            for name, decision in identify_clips(corpus, enrolled_names, half, threshold):
                if name in enrolled_names:
                    correct_results.append(decision.speaker == name)
                else:
                    false_accepts.append(decision.speaker is not None)
        return np.mean(false_accepts), np.mean(correct_results)

    chosen, tuning_half = evaluation.chosen, (names[:5], [(0, 1), (2, 3), (4, 0)])
    assert measure_rates(*tuning_half, chosen.threshold)[0] <= 0.2
    assert measure_rates(*tuning_half, chosen.threshold - 0.01)[0] > 0.2
    expected = measure_rates(names[5:], [(0, 1), (2, 3)], chosen.threshold)
    actual = chosen.strangers_named.value, chosen.correct_rates["other_session"].value
    assert actual == pytest.approx(expected)
    assert (chosen.speaker_count, chosen.set_size) == (4, 2)


def test_safer_threshold_is_set_only_if_chosen_exceeds_target_far(corpus, protocol, monkeypatch):
    # The seed only shuffles the speakers, so each is prepared once for all seeds.
    prepare_once = cache(partial(corpus_evaluation.prepare_speaker, ([Base.load()], protocol)))
    monkeypatch.setattr(
        corpus_evaluation, "prepare_speaker", lambda _, recordings: prepare_once(tuple(recordings))
    )
    protocols = [replace(protocol, enrolled=1, seed=seed) for seed in range(8)]
    results = [evaluate(corpus, protocol=seeded_protocol) for seeded_protocol in protocols]
    exceeds_target = [result.chosen.strangers_named.value > 0.2 for result in results]
    assert set(exceeds_target) == {True, False}
    assert [result.safer_threshold is not None for result in results] == exceeds_target
    for result in results:
        assert result.safer_threshold is None or result.safer_threshold > result.chosen.threshold


def test_default_threshold_equals_that_of_model_of_same_size(corpus, evaluation):
    model = Model()
    for name in ("John16000", "Cori16000"):
        model.enroll(name, corpus / name / "a/0.wav")
    assert evaluation.default.threshold == model.threshold


def test_evaluate_chooses_no_threshold_for_unmeasurable_far(corpus, protocol):
    result = evaluate(corpus, protocol=replace(protocol, false_accept=1e-4, enrolled=50))
    assert result.chosen is None
    assert result.default.set_size == 3
    assert "needs 10,000 impostor trials" in " ".join(result.notes)
    assert "set of 50 needs 102 speakers" in " ".join(result.notes)


def test_evaluate_never_tests_enrolled_audio_of_single_session(corpus, tmp_path):
    # Each file is speech and then silence, so a test clip with speech would overlap the enrolment.
    recordings = []
    for name in ("John16000", "Cori16000"):
        speech = soundfile.read(corpus / name / "a/0.wav", dtype="int16")[0]
        soundfile.write(tmp_path / f"{name}.wav", np.concatenate([speech, 0 * speech]), 16000)
        recordings.append(Recording(tmp_path / f"{name}.wav", name))
    result = evaluate(recordings, protocol=Protocol(enrolment_seconds=8))
    assert list(result.conditions) == ["same_session"]
    condition = result.conditions["same_session"]
    assert (condition.clip_count, condition.silent_clip_count) == (4, 4)
    assert condition.identification_error.value == 1
    assert "cannot be split by session" in result.notes[0]


def test_evaluate_notes_unreadable_second_session(corpus, tmp_path):
    recordings = [
        replace(recording, session="")
        for recording in read_corpus(corpus)
        if recording.speaker.endswith("16000")
    ]
    recordings.append(replace(recordings[0], path=tmp_path / "missing.wav", session="second"))
    assert evaluate(recordings).notes[0].startswith("No speaker has enough readable audio in two")


def test_evaluate_skips_unreadable_file_and_short_speaker(corpus, protocol, evaluation, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "copy")
    (corrupt_path := copy / "John16000/b/0.wav").write_text("not audio")
    (copy / "Short").mkdir()
    soundfile.write(
        copy / "Short/1.wav", soundfile.read(copy / "John16000/b/1.wav", 16000)[0], 16000
    )
    result = evaluate(copy, protocol=protocol)
    assert [error.partition(":")[0] for error in result.unreadable] == [str(corrupt_path)]
    assert list(result.exclusions) == ["Short"]
    actual, expected = result.conditions["other_session"], evaluation.conditions["other_session"]
    assert actual.clip_count == expected.clip_count
    assert actual.detection.eer.value == pytest.approx(expected.detection.eer.value)


def test_evaluate_rejects_single_speaker(corpus):
    with pytest.raises(CorpusError, match="has 1 of the 2 speakers"):
        evaluate([Recording(path, "John") for path in sorted(corpus.glob("John16000/*/*"))])


def test_evaluate_is_independent_of_thread_count(corpus, protocol, evaluation):
    with Workers(3) as workers:
        result = evaluate(corpus, protocol=protocol, workers=workers)
    assert result.describe() == evaluation.describe()


def test_evaluate_keeps_every_clip_across_cohorts(corpus, protocol, evaluation, monkeypatch):
    monkeypatch.setattr(corpus_evaluation, "COHORT_SIZE", 4)
    split = evaluate(corpus, protocol=replace(protocol, enrolled=1)).conditions["other_session"]
    actual, expected = split.detection, evaluation.conditions["other_session"].detection
    np.testing.assert_array_equal(
        np.repeat(actual.thresholds, actual.target_counts),
        np.repeat(expected.thresholds, expected.target_counts),
    )
    assert split.speaker_count == 9
    assert 3 * split.clip_count < actual.impostor_counts.sum() < 4 * split.clip_count
