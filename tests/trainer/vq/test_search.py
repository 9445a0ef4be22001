"""The SIMD nearest-centroid search, against SciPy's distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from whovox_trainer.vq.search import find_nearest_codewords


def assert_matches_reference(points, centroids):
    expected_codewords = cdist(points, centroids, "sqeuclidean").argmin(axis=1)
    assert find_nearest_codewords(points, centroids).tolist() == expected_codewords.tolist()


@given(
    point_count=st.integers(0, 70),
    dimension_count=st.integers(1, 40),
    max_value=st.sampled_from([1, 20, 255]),  # A small range gives many ties.
    seed=st.integers(0, 2**32),
)
def test_search_matches_reference_at_any_size(point_count, dimension_count, max_value, seed):
    shape = 256 + point_count, dimension_count
    values = np.random.default_rng(seed).integers(-max_value, max_value + 1, shape, np.int16)
    assert_matches_reference(values[256:], values[:256])


@pytest.mark.parametrize("sign", [1, -1])
def test_search_does_not_overflow_at_maximum_distance(sign):
    centroids = np.full((256, 40), 255 * sign, np.int16)
    centroids[200, 0] = 254 * sign
    points = np.repeat([[-255 * sign], [255 * sign]], 40, axis=1).astype(np.int16)
    assert find_nearest_codewords(points, centroids).tolist() == [200, 0]


def test_search_accepts_strided_views():
    values = np.random.default_rng(0).integers(-255, 256, (600, 20), np.int16)
    assert_matches_reference(values[::2, ::2], values[:256, 1::2])
