"""The formats of a trial list, and its scores against those of `Model.identify`."""

import math
import shutil

import numpy as np
import pytest
import soundfile

import whovox.model
from whovox import Model, TooLittleSpeechError
from whovox_trainer.data.trial_list import read_trial_list
from whovox_trainer.errors import CorpusError
from whovox_trainer.evaluation import score_trials

JOHN, CORI = "John16000/a/0.wav", "Cori16000/a/0.wav"
JOHN_CLIP, CORI_CLIP = "John16000/b/1.wav", "Cori16000/b/1.wav"


@pytest.fixture
def write_trials(tmp_path):
    def write_trials(*lines):
        (tmp_path / "trials").write_bytes("\n".join(lines).encode())
        return tmp_path / "trials"

    return write_trials


def score_with_model(test_path, *enrolment_paths):
    model = Model()
    model.enroll("speaker", *enrolment_paths)
    return model.identify(test_path).scores["speaker"]


def write_kaldi_directory(directory, corpus, **path_by_utterance):
    """Each utterance's speaker is the first four characters of its path."""
    directory.mkdir()
    entries = path_by_utterance.items()
    (directory / "wav.scp").write_text("".join(f"{key} {corpus / path}\n" for key, path in entries))
    (directory / "utt2spk").write_text("".join(f"{key} {path[:4]}\n" for key, path in entries))
    return directory


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("1 1 b\n0 b c\n", [True, False]),
        ("\ufeff1\tb\tTarget \r\n\r\n# a comment\r\nb  c nontarget", [True, False]),
        ("1 b\nb c", None),
    ],
)
def test_read_trial_list_accepts_voxceleb_and_kaldi_formats(write_trials, text, labels):
    trials = read_trial_list(write_trials(text))
    assert trials.names == ["1", "b", "c"]
    assert (trials.enrolment_indices.tolist(), trials.test_indices.tolist()) == ([0, 1], [1, 2])
    assert labels == (None if trials.is_target is None else trials.is_target.tolist())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 a b\n2 a b", "line 2: '2 a b' is not a trial"),
        ("1,a,b", "line 1: .* not a trial"),
        ("1 a b\n1 a", "line 2: only some lines"),
        ("a b\n1 a b", "line 2: only some lines"),
        ("1 a b\n1 a b\0\0", "line 2: this has a zero byte"),
        ("\n", "has no trials"),
    ],
)
def test_read_trial_list_reports_invalid_line(write_trials, text, message):
    with pytest.raises(CorpusError, match=message):
        read_trial_list(write_trials(text))


def test_score_trials_matches_identify_in_list_order(corpus, write_trials):
    pairs = [
        (JOHN, CORI_CLIP),
        (CORI, JOHN_CLIP),
        (CORI, CORI_CLIP),
        (JOHN, JOHN_CLIP),
        (JOHN, CORI),
    ]
    lines = (f"{int(enrolment[0] == test[0])} {enrolment} {test}" for enrolment, test in pairs)
    result = score_trials(write_trials(*lines), corpus)
    assert list(result) == [
        (enrolment, test, score_with_model(corpus / test, corpus / enrolment))
        for enrolment, test in pairs
    ]
    assert (result.detection.eer.value, result.detection.min_dcf(0.01)) == (0, 0)


def test_score_trials_accepts_enrolment_below_minimum(corpus, write_trials, monkeypatch):
    monkeypatch.setattr(whovox.model, "MIN_SPEECH_SECONDS", 4)  # The clip has 2 s.
    result = score_trials(write_trials(f"{JOHN_CLIP} {JOHN}"), corpus)
    with pytest.raises(TooLittleSpeechError):
        score_with_model(corpus / JOHN, corpus / JOHN_CLIP)
    monkeypatch.setattr(whovox.model, "MIN_SPEECH_SECONDS", 0)
    assert result.scores.tolist() == [score_with_model(corpus / JOHN, corpus / JOHN_CLIP)]
    assert result.detection is None


def test_score_trials_rejects_silence_and_excludes_unreadable_file(corpus, write_trials, tmp_path):
    for name, path in {"j": JOHN, "j1": JOHN_CLIP, "c1": CORI_CLIP}.items():
        shutil.copy(corpus / path, tmp_path / name)
    soundfile.write(tmp_path / "silent.wav", np.zeros(16000), 16000)
    lines = "1 j j1", "0 j c1", "1 j silent.wav", "1 silent.wav j", "1 j missing", "0 missing c1"
    result = score_trials(write_trials(*lines), tmp_path)
    assert np.isfinite(result.scores[:2]).all()
    np.testing.assert_array_equal(result.scores[2:], [-math.inf, -math.inf, math.nan, math.nan])
    assert [error.partition(":")[0] for error in result.unreadable] == [f"{tmp_path}/missing"]
    assert (result.detection.target_counts.sum(), result.detection.impostor_counts.sum()) == (3, 1)


def test_score_trials_enrolls_kaldi_speaker_from_untested_audio(corpus, write_trials, tmp_path):
    second_clip = "John16000/b/2.wav"
    directory = write_kaldi_directory(
        tmp_path / "dev", corpus, j0=JOHN, j1=JOHN_CLIP, j2=second_clip, c1=CORI_CLIP
    )
    result = score_trials(write_trials("John j1 target", "j0 c1 nontarget"), directory)
    assert result.scores.tolist() == [
        score_with_model(corpus / JOHN_CLIP, corpus / JOHN, corpus / second_clip),
        score_with_model(corpus / CORI_CLIP, corpus / JOHN),
    ]
    with pytest.raises(CorpusError, match="'Cori', which is not an utterance"):
        score_trials(write_trials("Cori c1 target"), directory)


def test_score_trials_reads_separate_enrolment_corpus(corpus, write_trials, tmp_path):
    enrolment_corpus = write_kaldi_directory(tmp_path / "enrolment", corpus, u=JOHN)
    test_corpus = write_kaldi_directory(tmp_path / "test", corpus, u=JOHN_CLIP)
    trials_path = write_trials("John u target")
    result = score_trials(trials_path, test_corpus, enrolment_corpus=enrolment_corpus)
    assert result.scores.tolist() == [score_with_model(corpus / JOHN_CLIP, corpus / JOHN)]


def test_score_trials_raises_one_error_for_wrong_directory(write_trials, tmp_path):
    with pytest.raises(CorpusError, match="has none of them"):
        score_trials(write_trials("1 a.wav b.wav"), tmp_path)
