"""The quality penalty's regression, on impostor scores with a known shift."""

import numpy as np
import pytest

from whovox_trainer.calibration.quality import fit_penalty


def test_fit_penalty_recovers_shift_of_one_channel():
    rng = np.random.default_rng(0)
    is_shifted = np.arange(2000) % 4 == 0
    embeddings = rng.normal(0, 0.02, (len(is_shifted), 8))
    embeddings[:, 3] += 0.5 * is_shifted
    # Calibrated scores exceed s bits with probability 2^-s. The others start a bit lower.
    scores = rng.exponential(1 / np.log(2), (len(is_shifted), 100)) + 5 * is_shifted[:, None] - 1
    weights, offset = fit_penalty(embeddings, list(scores), 1e-5)
    penalties = np.maximum(embeddings @ weights + offset, 0)
    assert penalties[is_shifted].mean() == pytest.approx(4, abs=0.5)
    assert penalties[~is_shifted].mean() < 0.05
