"""The training front end, against the runtime's."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the learn extra")

import torch

from whovox_trainer.encoder.band_powers import CODES_PER_OCTAVE, UNIT_POWER_CODE, FrontEndTables
from whovox_trainer.encoder.batch_frontend import BatchFrontEnd
from whovox_trainer.recipe import Recipe

FRAME_COUNT = 40


@pytest.mark.parametrize("settings", [{}, {"bands": 24, "hop": 160, "mean_normalisation": 1}])
def test_batch_features_match_runtime_features(conversation, settings, monkeypatch):
    front_end = Recipe.of("encoder", **settings).front_end
    # Near-silence sets the noise floor, so that both detectors pass every frame of the speech.
    rng = np.random.default_rng(0)
    speech = conversation[24_000:38_000] + rng.normal(0, 200, 14_000)
    samples = np.concatenate([rng.normal(0, 2, 6400), speech]).astype(np.int16)
    expected = front_end.compute_features(samples)[:FRAME_COUNT] / 256

    monkeypatch.setattr(torch, "rand_like", torch.zeros_like)  # The clip starts a stream.
    tables = FrontEndTables.from_parameters(front_end.create_parameters())
    batch_front_end = BatchFrontEnd(tables, FRAME_COUNT)
    octaves = (tables.compute_codes(samples) - np.float32(UNIT_POWER_CODE)) / CODES_PER_OCTAVE
    actual = batch_front_end.compute_features(torch.from_numpy(2**octaves)[None])[0].numpy()
    assert np.abs(actual - expected).mean() < 0.03 * expected.std()
