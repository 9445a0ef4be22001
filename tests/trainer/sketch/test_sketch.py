"""A sketch equals the paper's definition, for any order and chunking of its data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whovox import Base
from whovox_trainer.sketch import Sketch, SketchError

POINTS = np.random.default_rng(0).normal([5, -2, 100], [1, 0.01, 30], (700, 3))


@settings(max_examples=25)
@given(st.integers(1, 9), st.integers(1, 11), st.integers(2, 600))
def test_values_equal_empirical_characteristic_function(feature_count, size, point_count):
    points = np.random.default_rng(point_count).normal(3, 2, (point_count, feature_count))
    sketch = Sketch.create_for_points(points, size).add_points(points)
    expected = np.exp(-1j * points @ sketch.frequencies.omega.T).mean(axis=0)
    assert sketch.values == pytest.approx(expected, abs=2e-5)


@settings(max_examples=25)
@given(st.lists(st.integers(0, len(POINTS)), max_size=5), st.integers(0, 99))
def test_addition_is_invariant_to_order_and_chunking(split_indices, seed):
    total = empty = Sketch.create_for_points(POINTS, 50)
    for chunk in np.split(np.random.default_rng(seed).permutation(POINTS), sorted(split_indices)):
        total += empty.add_points(chunk)
    assert total.point_count == len(POINTS)
    assert total.values == pytest.approx(empty.add_points(POINTS).values, abs=1e-6)


@pytest.mark.parametrize(
    ("points", "design", "expected_message"),
    [
        (POINTS, {"size": 51}, "50 and 51 frequencies"),
        (POINTS[:, :2], {"size": 50}, "3 and 2 features"),
        (POINTS, {"size": 50, "distribution": "gaussian"}, "adapted and gaussian"),
        (POINTS[:99], {"size": 50}, "scales were estimated from different samples"),
    ],
)
def test_addition_rejects_different_frequencies(points, design, expected_message):
    with pytest.raises(SketchError, match=expected_message):
        Sketch.create_for_points(POINTS, 50) + Sketch.create_for_points(points, **design)


def test_addition_rejects_speech_with_arrays():
    speech_sketch = Sketch.create_for_points(POINTS, 50, base=Base.load("compact"))
    with pytest.raises(SketchError, match="one is of speech"):
        Sketch.create_for_points(POINTS, 50) + speech_sketch


@pytest.mark.parametrize(
    ("points", "size", "expected_message"),
    [
        (POINTS * [1, np.nan, 1], 10, "NaN"),
        (POINTS[:, 0], 10, r"\(points, features\)"),
        (POINTS * 1j, 10, "real numbers"),
        (POINTS[:1], 10, "from 1 point"),
        (POINTS, 10**12, "1 to 500,000 frequencies"),
        (np.ones((2, 5000)), 10, "1 to 1,024 features"),
    ],
)
def test_create_for_points_rejects_invalid_input(points, size, expected_message):
    with pytest.raises(SketchError, match=expected_message):
        Sketch.create_for_points(points, size)
