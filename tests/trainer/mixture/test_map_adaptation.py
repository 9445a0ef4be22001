"""MAP adaptation, and its log-likelihood ratios against those of the full densities."""

import numpy as np
import pytest

from whovox_trainer.mixture import Mixture
from whovox_trainer.mixture.map_adaptation import adapt_means, compute_log_likelihood_ratios


def test_adapt_means_interpolates_by_relevance_factor():
    ubm = Mixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)))
    assert adapt_means(ubm, np.full((48, 1), 2.0)).means.item() == pytest.approx(2 * 48 / (48 + 16))


def test_log_likelihood_ratios_match_log_densities(create_problem):
    ubm, points, _ = create_problem(2, point_count=300)
    speakers = [adapt_means(ubm, points + shift) for shift in (0.5, -1)]
    log_densities = np.array([speaker.compute_log_density(points) for speaker in speakers])
    expected_bits = (log_densities - ubm.compute_log_density(points)).mean(axis=1) / np.log(2)
    speaker_means = np.array([speaker.means for speaker in speakers])
    actual_bits = compute_log_likelihood_ratios(ubm, speaker_means, points)
    assert actual_bits == pytest.approx(expected_bits, abs=1e-4)
