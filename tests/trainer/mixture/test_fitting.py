"""`fit` recovers synthetic mixtures from their sketches."""

import numpy as np
import pytest

from whovox_trainer.mixture import fit
from whovox_trainer.mixture.em import fit_em
from whovox_trainer.sketch import Sketch, SketchError


# Splitting never moves a component between subtrees, so it needs surplus components.
@pytest.mark.parametrize(
    ("method", "component_count", "max_divergence"),
    [("omprc", 4, 0.003), ("ompc", 4, 0.01), ("split", 8, 0.01), ("iht", 4, 1)],
)
def test_fit_recovers_mixture(create_problem, method, component_count, max_divergence):
    divergences = [
        true_mixture.estimate_kl_divergence(fit(sketch, component_count, method=method), 5000)
        for true_mixture, _, sketch in map(create_problem, range(5))
    ]
    assert np.median(divergences) < max_divergence


@pytest.mark.parametrize(("method", "outlier"), [("omprc", -9999), ("split", 1e30)])
def test_fit_is_robust_to_outliers(create_problem, method, outlier):
    true_mixture, points, _ = create_problem(0, component_count=2, point_count=5000)
    points[::1000, 2] = outlier
    sketch = Sketch.create_for_points(points, 200).add_points(points)
    assert true_mixture.estimate_kl_divergence(fit(sketch, 2, method=method), 5000) < 0.02


def test_fit_with_reweighting_approaches_em(create_problem):
    divergences = []
    for true_mixture, points, sketch in map(create_problem, range(5)):
        estimates = fit(sketch, 4, reweight=False), fit(sketch, 4), fit_em(points, 4)
        divergences.append(
            [true_mixture.estimate_kl_divergence(estimate, 20_000) for estimate in estimates]
        )
    unweighted_median, reweighted_median, em_median = np.median(divergences, axis=0)
    assert reweighted_median < min(unweighted_median, 1.5 * em_median)


@pytest.mark.parametrize(
    ("component_count", "expected_message"),
    [(0, "1 to 2,048"), (10**9, "1 to 2,048"), (70, "at least 1,680")],
)
def test_fit_rejects_invalid_component_count(create_problem, component_count, expected_message):
    _, _, sketch = create_problem(0, point_count=100)
    with pytest.raises(SketchError, match=expected_message):
        fit(sketch, component_count)
