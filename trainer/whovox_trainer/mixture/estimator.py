"""Compressive GMM estimation as a scikit-learn estimator. Needs the `report` extra."""

import operator
import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from whovox_trainer.mixture.fitting import Method, fit
from whovox_trainer.mixture.gmm import Mixture
from whovox_trainer.sketch import Sketch, load
from whovox_trainer.sketch.frequencies import Distribution
from whovox_trainer.sketch.sketch import MIN_DEFAULT_SIZE

DEFAULT_FREQUENCIES_PER_COORDINATE = 10  # The ratio m / (K n).


class CompressiveGaussianMixture(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A GMM with diagonal covariances that reads its data once, and keeps only a sketch of it.

    Parameters
    ----------
    n_components : the number of Gaussians, K.
    sketch_size : the number of frequencies, m. For n features, the default is max(1000, 10 K n).
    method : "omprc", "ompc", "split" or "iht". "auto" is OMPRC up to K = 32, and then splitting.
    distribution : the frequency distribution, "adapted" or "gaussian".
    n_init : the number of random starts. The one with the least residual energy is kept.
    random_state : seeds the frequencies, the starts and `sample`.

    Attributes
    ----------
    weights_, means_, covariances_ : (K,), (K, n) and (K, n), as for `covariance_type="diag"`.
    sketch_ : the `Sketch` of all the data so far.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        sketch_size: int | None = None,
        method: Method = "auto",
        distribution: Distribution = "adapted",
        n_init: int = 1,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.sketch_size = sketch_size
        self.method = method
        self.distribution = distribution
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Sketch the (N, n) points `X`, and fit the mixture to that sketch."""
        points = validate_data(self, X, ensure_min_samples=2)
        size = self.sketch_size
        if size is None:
            coordinate_count = self.n_components * points.shape[1]
            size = max(MIN_DEFAULT_SIZE, DEFAULT_FREQUENCIES_PER_COORDINATE * coordinate_count)
        empty = Sketch.create_for_points(
            points, size, distribution=self.distribution, seed=self._create_rng()
        )
        return self._fit_mixture(empty.add_points(points))

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Add `X` to the sketch, and refit from scratch. The first call sets the scale."""
        if not hasattr(self, "sketch_"):
            return self.fit(X)
        return self._fit_mixture(self.sketch_.add_points(validate_data(self, X, reset=False)))

    def fit_sketch(self, sketch: Sketch | str | os.PathLike[str]) -> Self:
        """Fit the mixture to `sketch`, which may be the path of a `.wvs` file."""
        self._fit_mixture(sketch if isinstance(sketch, Sketch) else load(sketch))
        self.n_features_in_ = self.sketch_.frequencies.feature_count
        self.__dict__.pop("feature_names_in_", None)
        return self

    def fit_predict(self, X: Any, y: None = None) -> np.ndarray:
        """Call `fit`, then `predict`, on `X`."""
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the (N,) indices of the most probable component for each row of `X`."""
        return self._get_mixture().predict_components(validate_data(self, X, reset=False))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the (N, K) posterior probabilities of the components for each row of `X`."""
        return self._get_mixture().compute_posteriors(validate_data(self, X, reset=False))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the (N,) natural logarithms of the density at each row of `X`."""
        return self._get_mixture().compute_log_density(validate_data(self, X, reset=False))

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean log-likelihood of the rows of `X`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return (`n_samples`, n) random points, and the component index of each."""
        if n_samples < 1:
            raise ValueError(f"n_samples is {n_samples}, expected at least 1")
        return self._get_mixture().sample(n_samples, self._create_rng())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "sketch_")

    def _fit_mixture(self, sketch: Sketch) -> Self:
        component_count = operator.index(self.n_components)
        mixture = fit(
            sketch,
            component_count,
            method=self.method,
            start_count=self.n_init,
            seed=self._create_rng(),
        )
        self.weights_, self.means_ = mixture.weights, mixture.means
        self.covariances_ = mixture.variances
        self.sketch_: Sketch = sketch
        return self

    def _get_mixture(self) -> Mixture:
        check_is_fitted(self)
        return Mixture(self.weights_, self.means_, self.covariances_)

    def _create_rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))
