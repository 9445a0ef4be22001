"""The baseline that reads all the data: expectation-maximisation (EM). Needs the `report` extra."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from whovox_trainer.mixture.gmm import Mixture


def fit_em(
    points: np.ndarray, component_count: int, *, seed: int = 0, tolerance: float = 1e-3
) -> Mixture:
    """Fit (N, n) `points` with scikit-learn's EM, from one k-means initialisation.

    EM stops after 1,000 iterations, or when one gains under `tolerance` nats per point. The default
    `tolerance` is scikit-learn's.
    """
    model = GaussianMixture(
        component_count,
        covariance_type="diag",
        tol=tolerance,
        max_iter=1000,
        random_state=seed % 2**32,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(np.asarray(points, np.float64))
    return Mixture(model.weights_, model.means_, model.covariances_)
