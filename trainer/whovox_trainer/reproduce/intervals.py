"""95% confidence intervals of means."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    """A mean, and the bounds of its 95% confidence interval."""

    mean: float
    low: float
    high: float


def estimate_mean(values: np.ndarray) -> Estimate:
    """Return Student's t interval for independent `values`. For one value, the bounds are NaN."""
    variance = _compute_clustered_variance(values, np.arange(values.size))
    return _make_estimate(values.mean(), variance, values.size)


def estimate_clustered_mean(values: np.ndarray, speaker_indices: np.ndarray) -> Estimate:
    """Return the interval for `values` of overlapping groups, with two-way clustered variance.

    Both arrays have the shape (groups, group size). Values are correlated within a speaker and
    within a group, so the variance is the sum of the two clustered variances minus the unclustered
    one, but at least as large as either. The smaller cluster count sets the degrees of freedom.
    """
    speaker_variance = _compute_clustered_variance(values, speaker_indices)
    group_variance = _compute_clustered_variance(values, np.indices(values.shape)[0])
    unclustered_variance = _compute_clustered_variance(values, np.arange(values.size))
    two_way_variance = speaker_variance + group_variance - unclustered_variance
    cluster_count = min(len(values), len(np.unique(speaker_indices)))
    variance = max(two_way_variance, speaker_variance, group_variance)
    return _make_estimate(values.mean(), variance, cluster_count)


def _compute_clustered_variance(values: np.ndarray, cluster_indices: np.ndarray) -> float:
    """Return the cluster-robust variance of the mean of `values`."""
    residual_sums = np.bincount(cluster_indices.ravel(), (values - values.mean()).ravel())
    cluster_count = len(np.unique(cluster_indices))
    variance = np.square(residual_sums).sum() / values.size**2
    return float(variance * cluster_count / max(cluster_count - 1, 1))


def _make_estimate(mean: float, variance: float, cluster_count: int) -> Estimate:
    half_width = float(stats.t.ppf(0.975, cluster_count - 1) * np.sqrt(variance))
    return Estimate(float(mean), float(mean) - half_width, float(mean) + half_width)
