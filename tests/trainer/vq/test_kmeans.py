"""Integer mini-batch k-means."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from whovox_trainer.vq.kmeans import fit_kmeans


def compute_distortion(points, centroids):
    return cdist(points, centroids, "sqeuclidean").min(axis=1).mean()


@pytest.fixture(scope="module")
def points():
    """Overlapping clusters, whose deviation decreases with the dimension, as in a cepstrum."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 19))[rng.integers(40, size=20_000)]
    values += rng.normal(size=values.shape)
    return np.rint(values * np.linspace(30, 8, 19)).clip(-255, 255).astype(np.int16)


def test_kmeans_distortion_is_within_one_percent_of_lloyd(points):
    float_points = points.astype(float)
    lloyd = KMeans(256, init=float_points[:256], n_init=1, max_iter=15, tol=0).fit(float_points)
    assert compute_distortion(points, fit_kmeans(points)) <= 1.01 * lloyd.inertia_ / len(points)


def test_kmeans_distortion_decreases_with_pass_count(points):
    distortions = [
        compute_distortion(points, fit_kmeans(points, pass_count=pass_count))
        for pass_count in (1, 2.25, 8)
    ]
    assert distortions[0] > distortions[1] > distortions[2]


def test_kmeans_finds_means_of_separated_clusters():
    rng = np.random.default_rng(1)
    centres = 400 * ((np.arange(256)[:, None] >> np.arange(8)) & 1) - 200
    points = (centres + rng.integers(-30, 31, (12, 256, 8))).astype(np.int16)
    centroids = fit_kmeans(points.reshape(-1, 8))
    assert np.abs(centroids - points.mean(axis=0)).max() <= 0.501


@settings(max_examples=30)
@given(
    point_count=st.integers(256, 900),
    dimension_count=st.integers(1, 40),
    values=st.sampled_from([[7], [-255, 255], range(-255, 256)]),
    seed=st.integers(0, 2**32),
)
def test_kmeans_is_deterministic_and_stays_in_range(point_count, dimension_count, values, seed):
    rng = np.random.default_rng(seed)
    points = rng.choice(values, (point_count, dimension_count)).astype(np.int16)
    original_points = points.copy()
    centroids = fit_kmeans(points)
    assert (centroids.shape, centroids.dtype) == ((256, dimension_count), np.int16)
    assert min(values) <= centroids.min() <= centroids.max() <= max(values)
    assert np.array_equal(centroids, fit_kmeans(points))
    assert np.array_equal(points, original_points)


@pytest.mark.parametrize("point_count", [1, 160, 255])
def test_kmeans_is_exact_with_fewer_points_than_centroids(points, point_count):
    centroids = fit_kmeans(points[:point_count])
    assert (len(centroids), compute_distortion(points[:point_count], centroids)) == (256, 0)
