"""The scikit-learn interface."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from whovox_trainer.mixture import CompressiveGaussianMixture
from whovox_trainer.sketch import save


@parametrize_with_checks([CompressiveGaussianMixture(sketch_size=100)])
def test_estimator_passes_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check is skipped.
    check(estimator)


def test_fit_sketch_matches_partial_fit(create_problem, tmp_path):
    true_mixture, points, _ = create_problem(1)
    incremental = CompressiveGaussianMixture(4, random_state=0)
    for batch in np.split(points, 3):
        incremental.partial_fit(batch)
    save(incremental.sketch_, tmp_path / "a.wvs")
    restored = CompressiveGaussianMixture(4, random_state=0).fit_sketch(tmp_path / "a.wvs")
    assert restored.sketch_.point_count == len(points)
    expected_score = true_mixture.compute_log_density(points).mean()
    assert restored.score(points) == pytest.approx(expected_score, abs=0.005)
    assert np.array_equal(restored.predict(points), incremental.predict(points))
    assert restored.sample(20_000)[0].mean(axis=0) == pytest.approx(points.mean(axis=0), abs=0.06)
