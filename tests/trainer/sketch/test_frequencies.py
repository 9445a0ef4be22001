"""The distribution of the frequencies, and the estimate of their scale."""

import numpy as np
import pytest
from scipy import integrate, stats

from whovox_trainer.mixture import Mixture
from whovox_trainer.sketch import Frequencies, Sketch


def draw_radii(distribution):
    rng = np.random.default_rng(0)
    frequencies = Frequencies.draw(5000, np.zeros(6), np.ones(6), rng, distribution)
    return np.linalg.norm(frequencies.omega, axis=1)


def test_adapted_radii_follow_adapted_density():
    grid = np.linspace(0, 10, 5000)
    density = np.sqrt(grid**2 + grid**4 / 4) * np.exp(-(grid**2) / 2)
    cdf = integrate.cumulative_simpson(density, x=grid, initial=0)
    result = stats.kstest(draw_radii("adapted"), lambda r: np.interp(r, grid, cdf / cdf[-1]))
    assert result.pvalue > 0.01


def test_gaussian_radii_follow_chi_distribution():
    assert stats.kstest(draw_radii("gaussian"), stats.chi(6).cdf).pvalue > 0.01


@pytest.mark.parametrize("deviation", [1e-4, 1, 1e5])
def test_scales_estimate_within_component_deviation(deviation):
    rng = np.random.default_rng(1)
    mixture = Mixture(np.full(4, 1 / 4), rng.normal(0, 4, (4, 6)), np.ones((4, 6)))
    scales = Sketch.create_for_points(deviation * mixture.sample(5000, rng)[0]).frequencies.scales
    assert np.sqrt(np.mean(scales**2)) == pytest.approx(deviation, rel=0.3)
