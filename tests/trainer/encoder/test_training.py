"""A short encoder training run, with checkpoints."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the learn extra")

from whovox import Base, Model
from whovox.audio import SAMPLE_RATE, read_audio
from whovox.storage.model_file import decode_parameters
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.recipe import Recipe
from whovox_trainer.training import train
from whovox_trainer.workers import Workers

SPEAKERS = ("Linda", "John", "Cori")
STEP_COUNT = 60


@pytest.mark.slow
def test_train_encoder_resumes_to_same_base(
    shared_directory, demo_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr("whovox_trainer.encoder.training_loop.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("whovox_trainer.encoder.dataset.SYNTHETIC_NOISE_COUNT", 10)
    corpus = read_corpus(shared_directory / "speech/train/librispeech-short")[:16]
    recipe, steps = Recipe.of("encoder", steps=STEP_COUNT), []

    def train_base(interrupt_step=None):
        def record_step(stage, step, _step_count):
            if stage == "Training the encoder":
                steps.append(step)
                if step == interrupt_step:
                    raise KeyboardInterrupt

        with Workers(1) as workers:
            return train(
                [corpus], recipe, workers=workers, cache=tmp_path, progress=record_step
            ).base

    with pytest.raises(KeyboardInterrupt):
        train_base(interrupt_step=5)
    resumed_bytes = train_base().to_bytes()
    assert steps == list(range(1, STEP_COUNT + 1))
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*") if path.is_file())
    next(tmp_path.rglob("*-checkpoint.npy")).unlink()
    assert train_base().to_bytes() == resumed_bytes

    model, test_clips = Model(Base(decode_parameters(resumed_bytes))), []
    for name in SPEAKERS:
        enrolment, clip = np.array_split(read_audio(demo_directory / f"{name}.opus"), 2)
        model.enroll(name, enrolment, rate=SAMPLE_RATE, force=True)
        test_clips.append(clip)
    all_scores = [model.identify(clip, rate=SAMPLE_RATE).scores for clip in test_clips]
    assert tuple(max(scores, key=scores.get) for scores in all_scores) == SPEAKERS
