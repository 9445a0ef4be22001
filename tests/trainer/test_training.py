"""`train`: its checks of the corpora, and its threshold on a small corpus of real speech."""

import numpy as np
import pytest

from whovox import Model
from whovox.audio import SAMPLE_RATE, read_audio
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.errors import CorpusError
from whovox_trainer.recipe import Recipe
from whovox_trainer.training import train


def test_train_rejects_recording_in_two_corpora(tmp_path):
    (tmp_path / "ada").mkdir()
    (tmp_path / "ada/1.wav").touch()
    (tmp_path / "list.csv").write_text("ada/../ada/1.wav,Ada")
    with pytest.raises(CorpusError, match=r"1\.wav is in corpus 1 and in corpus 2"):
        train([tmp_path, tmp_path / "list.csv"])


def test_train_treats_string_as_one_corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CorpusError, match=r"^recordings cannot be read"):
        train("recordings")


@pytest.mark.parametrize("speaker_count", [8, 14])
def test_train_on_small_corpus_gives_usable_threshold(speaker_count, shared_directory, monkeypatch):
    monkeypatch.setattr("whovox_trainer.training_data.SYNTHETIC_NOISE_COUNT", 30)
    recordings = read_corpus(shared_directory / "speech/train/librispeech-short")
    recordings = {recording.speaker: recording for recording in recordings[:90]}.values()
    speakers = [(recording, read_audio(recording.path)) for recording in recordings]
    speakers = [item for item in speakers if len(item[1]) >= 14 * SAMPLE_RATE]
    corpus = [recording for recording, _ in speakers[:speaker_count]]
    base = train([corpus], Recipe.of(k=12, runs=1, generations=1, population=2)).base

    test_speech = [samples for _, samples in speakers[-25:]]
    targets, impostors = [], []
    for first_index in range(0, len(test_speech), 5):
        model = Model(base)
        for index in range(first_index, first_index + 5):
            model.enroll(
                str(index), test_speech[index][: 10 * SAMPLE_RATE], rate=SAMPLE_RATE, force=True
            )
        for index, samples in enumerate(test_speech):
            clip = samples[10 * SAMPLE_RATE : 14 * SAMPLE_RATE]
            name = model.identify(clip, rate=SAMPLE_RATE).speaker
            if str(index) in model.speakers:
                targets.append(name == str(index))
            else:
                impostors.append(name is not None)
    assert np.mean(targets) >= 0.5
    assert np.mean(impostors) <= 0.08  # The nominal 3% plus three standard errors of 100 trials.
