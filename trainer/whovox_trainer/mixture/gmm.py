"""A Gaussian mixture model (GMM) with diagonal covariances."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

_CHUNK_SIZE = 1 << 18  # Points times components.


@dataclass(frozen=True, eq=False)
class Mixture:
    """(K,) weights, and (K, n) means and variances. The field names are also JSON keys."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, indices: Any) -> Self:
        return type(self)(self.weights[indices], self.means[indices], self.variances[indices])

    @property
    def theta(self) -> np.ndarray:
        """The paper's parameters of the Gaussians, as (2, K, n): the means, then the variances."""
        return np.array([self.means, self.variances])

    def concatenate(self, other: Self) -> Self:
        """Return these components and those of `other`, without normalising the weights."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def replace_weights(self, weights: np.ndarray) -> Self:
        """Return the same components with `weights`."""
        return replace(self, weights=weights)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the (N,) natural logarithms of the density at the (N, n) `points`."""
        chunks = (log_densities for log_densities, _ in self._evaluate_chunks(points))
        return np.concatenate([np.empty(0), *chunks])

    def compute_posteriors(self, points: np.ndarray) -> np.ndarray:
        """Return the (N, K) probabilities of each component, given each of the `points`."""
        chunks = (posteriors for _, posteriors in self._evaluate_chunks(points))
        return np.concatenate([np.empty((0, len(self))), *chunks])

    def predict_components(self, points: np.ndarray) -> np.ndarray:
        """Return the (N,) indices of the most probable component for each of the `points`."""
        chunks = (posteriors.argmax(axis=1) for _, posteriors in self._evaluate_chunks(points))
        return np.concatenate([np.empty(0, int), *chunks])

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return (`count`, n) independent points, and the component index of each."""
        indices = rng.choice(len(self), count, p=self.weights)
        noise = rng.standard_normal((count, self.means.shape[1]))
        return self.means[indices] + np.sqrt(self.variances)[indices] * noise, indices

    def estimate_kl_divergence(self, other: Self, sample_count: int = 100_000) -> float:
        """Return a seeded Monte Carlo estimate of KL(self || `other`), in nats.

        For the density ratio r = other / self, r - 1 has mean 0 and serves as a control variate.
        It removes nearly all the variance of a small divergence but adds to that of a large one,
        so the estimator with the lower variance is used.
        """
        points, _ = self.sample(sample_count, np.random.default_rng(0))
        log_ratios = other.compute_log_density(points) - self.compute_log_density(points)
        terms = min(-log_ratios, np.expm1(log_ratios.clip(max=30)) - log_ratios, key=np.var)
        return float(terms.mean())

    def describe(self) -> dict[str, Any]:
        """Return the parameters as a JSON object."""
        return {name: values.tolist() for name, values in vars(self).items()}

    def _evaluate_chunks(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the log densities and the posteriors of each chunk of `points`."""
        centre = self.weights @ self.means  # Centring prevents cancellation between the squares.
        means, precisions = self.means - centre, 1 / self.variances
        constants = np.log(np.maximum(self.weights, 1e-300))
        constants -= (np.log(2 * np.pi * self.variances) + means**2 * precisions).sum(axis=1) / 2
        chunk_length = max(_CHUNK_SIZE // len(self), 1)
        for start in range(0, len(points), chunk_length):
            chunk = (points[start : start + chunk_length] - centre).T
            log_joint = (means * precisions) @ chunk - (precisions / 2) @ chunk**2
            log_joint = log_joint + constants[:, None]
            maxima = log_joint.max(axis=0)
            scaled_joint = np.exp(np.maximum(log_joint - maxima, -100))
            totals = scaled_joint.sum(axis=0)
            yield maxima + np.log(totals), (scaled_joint / totals).T


def generate_random_mixture(
    component_count: int, feature_count: int, rng: np.random.Generator
) -> Mixture:
    """Return a synthetic mixture whose components overlap about equally at every size."""
    weights = rng.uniform(0.5, 1.5, component_count)
    means = rng.normal(0, component_count ** (1 / feature_count), (component_count, feature_count))
    return Mixture(weights / weights.sum(), means, rng.uniform(0.25, 1.75, means.shape))
