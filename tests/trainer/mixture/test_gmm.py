"""Densities and divergences against their closed forms."""

import numpy as np
import pytest
from scipy import special, stats

from whovox_trainer.mixture import Mixture


def test_log_density_matches_scipy(create_problem):
    mixture, points, _ = create_problem(0, point_count=50)
    components = stats.norm(mixture.means, np.sqrt(mixture.variances))
    expected = special.logsumexp(components.logpdf(points[:, None]).sum(axis=2), 1, mixture.weights)
    assert mixture.compute_log_density(points) == pytest.approx(expected)


def test_kl_divergence_matches_closed_form():
    first = Mixture(np.ones(1), np.array([[0]]), np.array([[1]]))
    second = Mixture(np.ones(1), np.array([[1]]), np.array([[2]]))
    assert first.estimate_kl_divergence(second) == pytest.approx(np.log(2) / 2, abs=0.005)
