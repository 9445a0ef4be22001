"""`train --paper` on real speech."""

import numpy as np
import pytest
import soundfile

import whovox
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.data.recording import group_by_session, group_by_speaker
from whovox_trainer.errors import CorpusError
from whovox_trainer.recipe import Recipe
from whovox_trainer.reproduce.feature_selection.mfcc import compute_mfcc, subtract_means
from whovox_trainer.training import train

RECIPE = Recipe.of("paper", k=20, runs=1, population=3, generations=2)


def find_session_starts(shared_directory, speaker_count, seconds):
    """Return recordings of the first `seconds` of each speaker's longest session."""
    speakers = group_by_speaker(read_corpus(shared_directory / "speech/train/librispeech"))
    session_starts = []
    for recordings in list(speakers.values())[:speaker_count]:
        files = max(group_by_session(recordings).values(), key=len)
        ends = np.cumsum([soundfile.info(recording.path).duration for recording in files])
        session_starts.append(files[: np.searchsorted(ends, seconds) + 1])
    return session_starts


@pytest.mark.slow
def test_paper_method_keeps_feature_scales_and_identifies_speakers(
    shared_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr("whovox_trainer.training_data.SYNTHETIC_NOISE_COUNT", 5)
    sessions = find_session_starts(shared_directory, 32, 65)
    training = train(
        [[recording for session in sessions for recording in session]], RECIPE, cache=tmp_path
    )
    base, selection = training.base, training.selection

    assert len(selection.runs) == 2  # 2U and 3U
    assert all(np.array_equal(run.fitness, run.fitness.round()) for run in selection.runs)
    metadata = base.describe()
    assert (metadata["frames_per_second"], metadata["mean_normalisation"]) == (100, 1)

    clips = [whovox.audio.read_audio(session[0].path) for session in sessions[:12]]
    float_deviations = np.vstack([subtract_means(compute_mfcc(clip)) for clip in clips]).std(axis=0)
    ratios = selection.scales / float_deviations
    assert float_deviations.max() > 30 * float_deviations.min()
    ratios /= ratios[:12].mean()
    assert np.delete(ratios, range(24, 36)) == pytest.approx(1, rel=0.4)
    assert ratios[24:36] == pytest.approx(2.5, rel=0.4)  # A difference is noisier than a slope.

    model = whovox.Model(base)
    for session in sessions[:4]:
        model.enroll(
            session[0].speaker, *(recording.path for recording in session[:-1]), force=True
        )
    for session in sessions[:4]:
        scores = model.identify(session[-1].path).scores
        assert max(scores, key=scores.get) == session[0].speaker


def test_paper_method_rejects_short_recordings(shared_directory, tmp_path):
    corpus = [
        recording
        for session in find_session_starts(shared_directory, 10, 15)
        for recording in session
    ]
    with pytest.raises(CorpusError, match="20 speakers with 42 s"):
        train([corpus], RECIPE, cache=tmp_path)
